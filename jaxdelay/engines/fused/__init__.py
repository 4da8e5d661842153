"""The engine that runs a block of steps in one generated kernel.

`program/` turns a step into a `Program`, and derives its reverse pass. `codegen/` prints a program
as C++, which `runtime/` compiles into a skeleton from `kernels/` and calls.
"""

from jaxdelay.engines.fused._engine import FusedEngine
from jaxdelay.engines.fused._errors import UnavailableError

__all__ = ["FusedEngine", "UnavailableError"]

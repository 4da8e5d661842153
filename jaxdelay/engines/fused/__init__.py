"""The engine that runs a block of steps in one generated kernel.

`_forward` turns a step into a `Program` for one node, and `_reverse` derives another from it.
`_source` prints a program as C++, which `_cpu` or `_gpu` compiles into a skeleton from `kernels/`.
"""

from jaxdelay.engines.fused._engine import FusedEngine
from jaxdelay.engines.fused._errors import UnavailableError

__all__ = ["FusedEngine", "UnavailableError"]

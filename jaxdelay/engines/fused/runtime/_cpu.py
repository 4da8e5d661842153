"""Kernels for the CPU. The members of a batch share XLA's threads."""

from typing import final

import numpy as np

from jaxdelay.engines.fused.codegen._source import print_program, print_real, skeleton
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._wiring import Wiring
from jaxdelay.engines.fused.runtime._backend import Kernel, Launch
from jaxdelay.engines.fused.runtime._registry import load_cpu_kernel

_MACHINE = "cpu/crew cpu/nodes cpu/lines cpu/spikes cpu/machine"


@final
class CpuBackend:
    """See `Backend`. The sizes of a network are no part of the code, so kernels are reused."""

    def machine(self, program: Program, wiring: Wiring) -> Kernel:
        return self._compile(print_program(program).source + skeleton(_MACHINE))

    def lagged_dots(self, dtype: np.dtype) -> Kernel:
        return self._compile(print_real(dtype) + skeleton("common/call common/dots"))

    def _compile(self, source: str) -> Kernel:
        """The kernel that calls `run_member` of `source` for each member of a batch."""
        return Kernel(Launch(load_cpu_kernel(source)))

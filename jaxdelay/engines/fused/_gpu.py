"""Kernels for NVIDIA GPUs. Each member of a batch runs in one block of threads."""

from typing import final

import numpy as np

from jaxdelay.engines.fused._backend import Kernel
from jaxdelay.engines.fused._compiler import find_compiler, register_handler
from jaxdelay.engines.fused._cuda import find_gpu, load_kernel
from jaxdelay.engines.fused._gpu_layout import Layout, choose_layout
from jaxdelay.engines.fused._program import Program
from jaxdelay.engines.fused._source import print_constants, print_program, print_real, skeleton
from jaxdelay.engines.fused._wiring import Wiring


def print_machine(program: Program, layout: Layout) -> str:
    """The CUDA source of a program's kernel."""
    skeletons = skeleton("gpu_copier.h", "gpu_lines.h", "gpu_steppers.h", "gpu_machine.h")
    return print_constants(layout.constants) + print_program(program) + skeletons


@final
class GpuBackend:
    """See `Backend`."""

    def __init__(self) -> None:
        self._gpu = find_gpu()
        handler = skeleton("call.h", "frame.h", "gpu_handler.h")
        self._target = register_handler(find_compiler(), handler, "CUDA")

    def machine(self, program: Program, wiring: Wiring) -> Kernel:
        gpu = self._gpu
        constants, scratch = layout = choose_layout(program, wiring, gpu.shared_bytes)
        threads, shared = constants["THREADS"], constants["SHARED_BYTES"]
        resident = max(min(gpu.shared_bytes // (shared + 1024), 512 // threads), 1)
        blocks = max(min(resident * gpu.processors, gpu.memory_bytes // 8 // scratch), 1)
        function = load_kernel(print_machine(program, layout), shared)
        return Kernel(self._target, (function, threads, shared, scratch, blocks))

    def lagged_dots(self, dtype: np.dtype) -> Kernel:
        function = load_kernel(print_real(dtype) + skeleton("call.h", "dots.h"), 0)
        return Kernel(self._target, (function, 256, 0, 0, 8 * self._gpu.processors))

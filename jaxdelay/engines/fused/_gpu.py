"""Kernels for NVIDIA GPUs."""

from typing import final

import numpy as np

from jaxdelay.engines.fused._backend import Kernel
from jaxdelay.engines.fused._compiler import find_compiler, register_handler
from jaxdelay.engines.fused._cuda import find_gpu, load_kernel
from jaxdelay.engines.fused._gpu_layout import Layout, choose_layout
from jaxdelay.engines.fused._program import Program
from jaxdelay.engines.fused._source import (
    count_slots,
    print_constants,
    print_program,
    print_real,
    skeleton,
)
from jaxdelay.engines.fused._wiring import Wiring

# A further block of a team pays for its part in the meetings once it has this many synapses.
_EDGES_PER_BLOCK = 100_000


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
        return Kernel(self._target, (function, threads, shared, scratch, blocks, 1))

    def spike_machine(self, program: Program, source: str, nodes: int, edges: int) -> Kernel:
        gpu = self._gpu
        team = min(max(-(-nodes // 1024), edges // _EDGES_PER_BLOCK), gpu.processors, nodes)
        threads = 1024 if team > 1 else min(-(-nodes // 32) * 32, 1024)
        node_bytes = (count_slots(source) + program.lines) * program.dtype.itemsize
        # What is left of shared memory is the cache through which edges stream.
        shared = min(nodes * node_bytes, gpu.shared_bytes * 3 // 4)
        scratch = -(-((nodes + team) * node_bytes + 128) // 128) * 128
        resident = 1 if team > 1 else min(gpu.shared_bytes // (shared + 4096), 2048 // threads, 32)
        constants = print_constants({"NODES": nodes, "THREADS": threads, "SHARED_BYTES": shared})
        function = load_kernel(constants + source + skeleton("gpu_spikes.h"), shared)
        return Kernel(
            self._target, (function, threads, shared, scratch, resident * gpu.processors, team)
        )

    def lagged_dots(self, dtype: np.dtype) -> Kernel:
        function = load_kernel(print_real(dtype) + skeleton("call.h", "dots.h"), 0)
        return Kernel(self._target, (function, 256, 0, 0, 8 * self._gpu.processors, 1))

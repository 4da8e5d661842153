"""Kernels for NVIDIA GPUs."""

from typing import final

import numpy as np

from jaxdelay.engines.fused._backend import Kernel, Launch
from jaxdelay.engines.fused._compiler import find_compiler, register_handler
from jaxdelay.engines.fused._cuda import find_gpu, load_kernel
from jaxdelay.engines.fused._gpu_layout import Layout, choose_layout, most_for_wide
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
_MACHINE = ("team", "copier", "lines", "team_lines", "steppers", "machine")


def print_machine(source: str, layout: Layout) -> str:
    """The CUDA source of the usual kernel, for a program that has been printed as `source`."""
    skeletons = skeleton(*(f"gpu_{name}.h" for name in _MACHINE))
    return print_constants(layout.constants) + source + skeletons


@final
class GpuBackend:
    """See `Backend`."""

    def __init__(self) -> None:
        self._gpu = find_gpu()
        handler = skeleton("call.h", "frame.h", "gpu_handler.h")
        self._target = register_handler(find_compiler(), handler, "CUDA")

    def machine(self, program: Program, wiring: Wiring) -> Kernel:
        gpu, source = self._gpu, print_program(program)
        constants, scratch, team = layout = choose_layout(program, wiring, gpu.shared_bytes)
        threads, shared = constants["THREADS"], constants["SHARED_BYTES"]
        resident = max(min(gpu.shared_bytes // (shared + 1024), 512 // threads), 1)
        blocks = max(min(resident * gpu.processors, gpu.memory_bytes // 8 // scratch), 1)
        function = load_kernel(print_machine(source, layout), shared)
        launch = Launch(function, threads, shared, scratch, blocks, min(team, gpu.processors))
        few = min(most_for_wide(program, wiring, constants["WINDOW"]), gpu.processors // 4)
        if not few:
            return Kernel(self._target, launch)

        width = program.lines * program.channels
        ring = (wiring.depth + 5) * wiring.nodes * width * program.dtype.itemsize
        lanes = 32 if len(wiring) > 100 * wiring.rows else 8
        source = print_constants({"DEPTH": wiring.depth, "LANES": lanes}) + source
        wide = self._team_launch(program, source, "gpu_wide.h", wiring.nodes, gpu.processors, width)
        wide = wide._replace(scratch_bytes=wide.scratch_bytes + _aligned(ring), most_members=few)
        return Kernel(self._target, launch, wide)

    def spike_machine(self, program: Program, source: str, nodes: int, edges: int) -> Kernel:
        team = min(max(-(-nodes // 1024), edges // _EDGES_PER_BLOCK), self._gpu.processors, nodes)
        launch = self._team_launch(program, source, "gpu_spikes.h", nodes, team, program.lines)
        return Kernel(self._target, launch)

    def lagged_dots(self, dtype: np.dtype) -> Kernel:
        function = load_kernel(print_real(dtype) + skeleton("call.h", "dots.h"), 0)
        return Kernel(self._target, Launch(function, 256, most_blocks=8 * self._gpu.processors))

    def _team_launch(
        self, program: Program, source: str, machine: str, nodes: int, team: int, spare: int
    ) -> Launch:
        """The launch of a `machine` that is built on `kernels/gpu_nodes.h`."""
        gpu = self._gpu
        threads = 1024 if team > 1 else min(-(-nodes // 32) * 32, 1024)
        node_bytes = (count_slots(source) + spare) * program.dtype.itemsize
        # What is left of shared memory is the cache through which edges stream.
        shared = min(nodes * node_bytes, gpu.shared_bytes // 2)
        resident = 1 if team > 1 else min(gpu.shared_bytes // (shared + 4096), 2048 // threads, 32)
        sizes = {"NODES": nodes, "THREADS": threads, "SHARED_BYTES": shared, "SPARE_SLOTS": spare}
        source = print_constants(sizes) + source + skeleton("gpu_team.h", "gpu_nodes.h", machine)
        scratch = _aligned((nodes + team) * node_bytes)
        return Launch(
            load_kernel(source, shared), threads, shared, scratch, resident * gpu.processors, team
        )


def _aligned(size: int) -> int:
    """`size` in bytes, with room for a counter and for aligning the pieces within it."""
    return (size // 128 + 4) * 128

"""Kernels for NVIDIA GPUs."""

import functools
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import final

import numpy as np

from jaxdelay.engines.fused.codegen._source import (
    Printed,
    print_constants,
    print_program,
    print_real,
    skeleton,
)
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._wiring import Wiring
from jaxdelay.engines.fused.runtime._backend import Kernel, Launch
from jaxdelay.engines.fused.runtime._cuda import find_gpu, load_kernel
from jaxdelay.engines.fused.runtime._gpu_layout import (
    RESERVED_BYTES,
    Layout,
    choose_layout,
    most_for_wide,
    paired_layout,
)

# A further block of a team pays for its part in the meetings once it has this many synapses.
_SYNAPSES_PER_BLOCK = 100_000
# A continuous edge is read in every step, and so counts as this many synapses.
_EDGE_COST = 30
# A smaller team loses more in its meetings than it gains.
_LEAST_TEAM = 4
_MACHINE = "gpu/common gpu/team gpu/copier gpu/lines gpu/team_lines gpu/steppers gpu/machine"
_WIDE = "gpu/common gpu/team gpu/nodes gpu/spikes gpu/wide"


@final
class GpuBackend:
    """See `Backend`."""

    def __init__(self) -> None:
        self._gpu = find_gpu()

    def machine(self, program: Program, wiring: Wiring) -> Kernel:
        gpu, printed = self._gpu, print_program(program)
        wide = functools.partial(self._wide, program, printed, wiring)
        if program.queues or not program.fractions:
            edges = wiring.synapses + _EDGE_COST * len(wiring)
            team = max(-(-wiring.nodes // 1024), edges // _SYNAPSES_PER_BLOCK)
            return Kernel(wide(min(team, wiring.nodes))._replace(least_team=_LEAST_TEAM))
        layout = choose_layout(program, wiring, gpu.shared_bytes)
        usual = functools.partial(self._usual, printed, layout)
        if few := most_for_wide(program, wiring, layout, gpu.processors):
            launches = usual, functools.partial(wide, gpu.processors)
        elif paired := paired_layout(program, wiring, gpu.shared_bytes, layout):
            few, launches = gpu.processors, (functools.partial(self._usual, printed, paired), usual)
        else:
            return Kernel(usual())
        # Each takes seconds to compile.
        with ThreadPoolExecutor() as pool:
            for_many, for_few = pool.map(operator.call, launches)
        return Kernel(for_many, for_few._replace(most_members=few))

    def lagged_dots(self, dtype: np.dtype) -> Kernel:
        function = load_kernel(print_real(dtype) + skeleton("common/call common/dots"), 0)
        return Kernel(Launch(function, 256, most_blocks=8 * self._gpu.processors))

    def _usual(self, printed: Printed, layout: Layout) -> Launch:
        """The launch of `kernels/gpu/machine.h`."""
        gpu, (constants, scratch, team) = self._gpu, layout
        threads, shared = constants["THREADS"], constants["SHARED_BYTES"]
        room = (gpu.shared_bytes + RESERVED_BYTES) // (shared + RESERVED_BYTES)
        blocks = min(room, constants["BLOCKS"]) * gpu.processors
        blocks = max(min(blocks, gpu.memory_bytes // 8 // scratch), 1)
        source = print_constants(constants) + printed.source + skeleton(_MACHINE)
        teams = _LEAST_TEAM, min(team, gpu.processors)
        return Launch(load_kernel(source, shared), threads, shared, scratch, blocks, *teams)

    def _wide(self, program: Program, printed: Printed, wiring: Wiring, team: int) -> Launch:
        """The launch of `kernels/gpu/wide.h`, with up to `team` blocks for each simulation."""
        gpu, nodes, real = self._gpu, wiring.nodes, program.dtype.itemsize
        team, width = min(team, gpu.processors), program.lines * program.channels
        lanes = 32 if len(wiring) > 100 * wiring.rows else 8
        busy = nodes * max(program.lines * lanes, 1)
        threads = 1024 if team > 1 else min(-(-busy // 32) * 32, 1024)
        spare = width + len(program.queues)
        node_bytes = (printed.slots + spare) * real
        # What is left of shared memory is the cache through which edges stream.
        shared = min(nodes * node_bytes, gpu.shared_bytes // 2)
        resident = 1 if team > 1 else min(gpu.shared_bytes // (shared + 4096), 2048 // threads, 32)
        sizes = {"NODES": nodes, "DEPTH": wiring.depth, "LANES": lanes, "THREADS": threads}
        sizes |= {"SHARED_BYTES": shared, "SPARE_SLOTS": spare}
        source = print_constants(sizes) + printed.source + skeleton(_WIDE)
        sent = width + len(program.pair_terms) * program.pair_channels
        ring = (wiring.depth + 5 + len(program.fractions)) * nodes * sent * real
        instant = 2 * real * len(wiring) + 4 * wiring.rows
        scratch = sum(map(_aligned, ((nodes + team) * node_bytes, ring, instant)))
        blocks = max(min(resident * gpu.processors, gpu.memory_bytes // 8 // scratch * team), team)
        return Launch(load_kernel(source, shared), threads, shared, scratch, blocks, team=team)


def _aligned(size: int) -> int:
    """`size` in bytes, with room for a counter and for aligning the pieces within it."""
    return (size // 128 + 4) * 128

"""What the spike queues of `kernels/gpu/spikes.h` need of the wide machine."""

from collections.abc import Callable
from typing import NamedTuple

from jaxdelay.engines.fused.program._program import Program

SPIKE_FILES = "common/queue gpu/spikes"
# A further block of a team pays for its part in the meetings once it has this many synapses.
_SYNAPSES_PER_BLOCK = 100_000


class SpikeNeeds(NamedTuple):
    """The needs of one simulation.

    Attributes:
        blocks: How many blocks its spikes can keep busy.
        block_bytes: Given a team's size, the bytes of each `take_for_block` over all its blocks.
        team_bytes: What it takes of the team's `device` memory, with each piece aligned.
        constants: Those that the kernel is compiled with.
    """

    blocks: float
    block_bytes: Callable[[int], list[int]]
    team_bytes: int
    constants: dict[str, int]


def spike_needs(program: Program) -> SpikeNeeds:
    """Those of the queues of `program`, which may have none."""
    sources = [program.groups[queue.source].nodes for queue in program.queues]
    return SpikeNeeds(
        blocks=sum(queue.synapses for queue in program.queues) / _SYNAPSES_PER_BLOCK,
        block_bytes=lambda team: [4 * sum(nodes + team - 1 for nodes in sources)],
        team_bytes=0,
        constants={},
    )

"""The parts of a system that one device runs."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, final

from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay._base import replace
from jaxdelay.engines import EngineBlocks, Feeds, Records, add_fields
from jaxdelay.lowering import Plan
from jaxdelay.network import Cadence, State
from jaxdelay.partition._crossing import Rows
from jaxdelay.partition._part import Part, Shares, tap

LONGEST_WINDOW = 4096


class Windows(NamedTuple):
    """How the parts of a run take turns.

    Attributes:
        steps: The most steps between exchanges.
        varied: The links for spikes whose delays are differentiated.
    """

    steps: int
    is_differentiated: bool = False
    varied: Collection[str] = ()


@final
class Host:
    """The `Blocks` of parts that take turns, a window each. Its memory is a state for each part."""

    def __init__(
        self, parts: list[Part], shares: Shares, key: PRNGKeyArray | None, windows: Windows
    ) -> None:
        self._parts, self._windows, self._blocks = parts, windows, []
        self.cadences: dict[str, Cadence] = {}
        for part, state, feeds in zip(parts, *shares, strict=True):
            engine, other = part.engines
            engine = other if other and windows.is_differentiated else engine
            memory = {owner: x for owner, x in state.memory.items() if owner not in part.graded}
            example = replace(state, key=key, memory=memory), part.with_blank_inputs(feeds)
            self._blocks.append(EngineBlocks(part.plan, engine, *example))
            watches = part.plan.watches.items()
            self.cadences |= {n: w.cadence for n, w in watches if n != tap(w.owner)}

    def block_length(self, steps: int, stretch: int) -> int:
        own = (blocks.longest(steps) for blocks in self._blocks)
        return int(min(self._windows.steps, stretch, min(own, default=math.inf)))

    def edit(self, states: list[State], change: Callable[[Plan, State], State]) -> list[State]:
        return [change(part.plan, state) for part, state in zip(self._parts, states, strict=True)]

    def advance(
        self, states: list[State], step: Array, feeds: list[Feeds], length: int
    ) -> tuple[list[State], Records]:
        return self.advance_and_send(states, step, feeds, length)[:2]

    def advance_and_send(
        self, states: list[State], step: Array, feeds: list[Feeds], length: int
    ) -> tuple[list[State], Records, dict[str, Rows]]:
        """`advance`, and what the wired ports showed meanwhile. Its own parts have heard that."""
        after: list[State] = []
        records: Records = {}
        sent: dict[str, Rows] = {}
        for part, blocks, state, own in zip(self._parts, self._blocks, states, feeds, strict=True):
            memory: PyTree = state.memory
            for name, inlet in part.graded.items():
                heard = {
                    inlet.route.target: {inlet.route.feeds[0]: inlet.inputs(memory[name], length)}
                }
                own = own._replace(inputs=add_fields(own.inputs, heard))
            state, recorded = blocks.advance(state, step, own, length)
            for name, outlet in part.outlets.items():
                if outlet.route.is_spiking:
                    sent[name] = recorded[tap(outlet.route.source)][:, outlet.wired]
                else:
                    sent[name] = outlet.shown(part.plan, state, length)
            after.append(state)
            records |= {name: rows for name, rows in recorded.items() if name in self.cadences}
        return self.receive(after, sent), records, sent

    def receive(self, states: list[State], sent: Mapping[str, Rows]) -> list[State]:
        """The states once they have heard what was `sent` to them in the last window."""
        after = []
        for part, state in zip(self._parts, states, strict=True):
            memory: PyTree = dict(state.memory)
            for name in sorted(part.inlets.keys() & sent.keys()):
                is_varied = name in self._windows.varied
                memory[name] = part.inlets[name].received(memory[name], sent[name], is_varied)
            after.append(replace(state, memory=memory))
        return after

"""The parts of a system that one device runs."""

from collections.abc import Callable, Mapping
from typing import Any, final

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._choice import EngineName
from jaxdelay.modules._crossing import Rows
from jaxdelay.modules._part import Memory, Part, Whole, blank_feeds, joined
from jaxdelay.network import State

# The modules of each part.
Groups = tuple[tuple[str, ...], ...]


@final
class Host:
    """Parts that take turns. It is the `Team` of a system that is not placed."""

    def __init__(self, whole: Whole, groups: Groups, engine: EngineName, platform: str) -> None:
        self._whole = whole
        self._parts = [Part(whole, modules, engine, platform) for modules in groups]
        self._incoming = {c.name: c for part in self._parts for c in part.incoming}
        self.engines = {part.engine.name for part in self._parts}

    def start(self, state: State) -> Memory:
        return joined(part.memory(state) for part in self._parts)

    def edit(self, memory: Memory, change: Callable[[Memory], Memory]) -> Memory:
        return change(memory)

    def take_window(
        self, memory: Memory, step: Array, feeds: Feeds, length: int
    ) -> tuple[Memory, dict[str, Array]]:
        advance = jax.checkpoint(self.advance, static_argnums=3, prevent_cse=False)
        return advance(memory, step, feeds, length)[:2]

    def finish(self, memory: Memory, records: dict[str, Array]) -> tuple[Memory, dict[str, Array]]:
        return memory, records

    def record_shapes(self) -> dict[str, Any]:
        state, feeds = self._whole.state, blank_feeds(self._whole.feeds, 1)
        return jax.eval_shape(lambda: self.advance(self.start(state), state.step, feeds, 1)[1])

    def advance(
        self, memory: Memory, step: Array, feeds: Feeds, length: int
    ) -> tuple[Memory, dict[str, Array], dict[str, Rows]]:
        """As `Part.advance`. What its parts send to each other is delivered."""
        records: dict[str, Array] = {}
        sent: dict[str, Rows] = {}
        for part in self._parts:
            memory, recorded, shown = part.advance(memory, step, feeds, length)
            records, sent = records | recorded, sent | shown
        local = {name: sent.pop(name) for name in self._incoming if name in sent}
        return self.receive(memory, local), records, sent

    def receive(self, memory: Memory, values: Mapping[str, Rows]) -> Memory:
        """The memory once the last window's `values` of some links are in."""
        heard, queues = dict(memory["heard"]), dict(memory["_queues"])
        for name, rows in values.items():
            if name in heard:
                heard[name] = jnp.concatenate([heard[name][len(rows) :], rows])
            else:
                queues[name] = self._incoming[name].queued(queues[name], rows)
        return memory | {"heard": heard, "_queues": queues}

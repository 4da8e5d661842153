"""Runs the parts of a system in windows, after each of which they exchange what they showed."""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import check_fits, replace
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._run import Span
from jaxdelay.modules._part import FIELDS, Memory, Whole
from jaxdelay.monitors import pools_after_transient
from jaxdelay.network import State, record_needs, state_needs

LONGEST_WINDOW = 4096
_KEPT_BYTES = 64 * 2**20


class Team(Protocol):
    """All parts of a system. It keeps their memory in a form of its own."""

    engines: set[str]

    def start(self, state: State) -> Any:
        """The memory that `state` stands for."""

    def edit(self, memory: Any, change: Callable[[Memory], Memory]) -> Any:
        """The memory after a change that treats each entry by itself."""

    def take_window(
        self, memory: Any, step: Array, feeds: Feeds, length: int
    ) -> tuple[Any, dict[str, Array]]:
        """The memory `length` steps and one exchange later, and the records."""

    def finish(self, memory: Any, records: dict[str, Array]) -> tuple[Memory, dict[str, Array]]:
        """The memory and the records of all parts."""

    def record_shapes(self) -> dict[str, Any]:
        """The type of each monitor's records in a window of one step."""


def run_windows(
    team: Team, whole: Whole, spans: tuple[Span, Span], window: int
) -> tuple[State, dict[str, Array]]:
    """The final state and the records, with at most `window` steps between exchanges."""
    (net, _, _, state, feeds), (transient, span) = whole, spans
    check_fits([*state_needs(net), *record_needs(net, span.records)])
    window = window if span.horizon is None else _divisor(span.horizon, window)
    every = {name: watch.record_steps for name, watch in net._watches().items()}
    memory = team.start(state)
    if transient.steps:
        before = jax.tree.map(lambda rows: rows[: transient.steps], feeds)
        memory, _ = _run_span(team, every, memory, state.step, before, transient, window)
        memory = team.edit(
            memory, lambda m: m | {"_pools": pools_after_transient(net.monitors, m["_pools"])}
        )
        feeds = jax.tree.map(lambda rows: rows[transient.steps :], feeds)
    start = state.step + transient.steps
    memory, records = team.finish(*_run_span(team, every, memory, start, feeds, span, window))
    fields = {field: memory[field] for field in FIELDS}
    return replace(state, step=start + span.steps, **fields), records


def engine_name(engines: set[str]) -> str:
    """What `Run.engine` says."""
    return "+".join(sorted(engines))


def _run_span(
    team: Team,
    every: dict[str, int],
    memory: Any,
    first: Array,
    feeds: Feeds,
    span: Span,
    window: int,
) -> tuple[Any, dict[str, Array]]:
    """The memory after `span`, and the records, which each monitor makes `every` so many steps."""

    def take_window(length: int, loop: Any, feeds: Feeds) -> tuple[Any, None]:
        memory, step, buffers = loop
        if span.horizon is not None:
            is_cut = (step > first) & ((step - first) % span.horizon == 0)
            memory = team.edit(memory, functools.partial(_cut, is_cut))
        memory, records = team.take_window(memory, step, feeds, length)
        for name, buffer in buffers.items():
            row = step // every[name] - first // every[name]
            buffers[name] = lax.dynamic_update_slice_in_dim(buffer, records[name], row, 0)
        return (memory, step + length, buffers), None

    # One spare row takes the last record of a window when it means nothing.
    shapes = team.record_shapes() if span.records else {}
    buffers = {
        name: jnp.zeros((records + 1, *shapes[name].shape[1:]), shapes[name].dtype)
        for name, records in span.records.items()
    }
    loop: Any = memory, first, buffers
    count, rest = divmod(span.steps, window)
    if count:
        rows = jax.tree.map(lambda x: x[: count * window].reshape(count, window, -1), feeds)
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(memory))
        loop = _scan(functools.partial(take_window, window), loop, rows, count, size)
    if rest:
        loop, _ = take_window(rest, loop, jax.tree.map(lambda x: x[-rest:], feeds))
    return loop[0], {name: buffer[:-1] for name, buffer in loop[2].items()}


def _scan(body: Callable[..., Any], loop: Any, rows: Any, count: int, size: int) -> Any:
    """A gradient keeps `size` bytes for each turn. If that is much, turns are redone in groups."""
    inner = _divisor(count, 2 * math.isqrt(count)) if count * size > _KEPT_BYTES else 1
    if inner == 1:
        return lax.scan(body, loop, rows, count)[0]
    group = jax.checkpoint(lambda loop, rows: lax.scan(body, loop, rows, inner), prevent_cse=False)
    rows = jax.tree.map(lambda x: x.reshape(-1, inner, *x.shape[1:]), rows)
    return lax.scan(group, loop, rows, count // inner)[0]


def _divisor(number: int, most: int) -> int:
    return next(divisor for divisor in range(min(most, number), 0, -1) if number % divisor == 0)


def _cut(now: Array, memory: Memory) -> Memory:
    dynamics = {field: memory[field] for field in ("variables", "past", "_queues", "heard")}
    return memory | jax.tree.map(lambda x: jnp.where(now, lax.stop_gradient(x), x), dynamics)

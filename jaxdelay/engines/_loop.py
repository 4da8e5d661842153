"""The one loop of a run: a `lax.scan` over blocks, which bounds the memory of its gradient."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import replace
from jaxdelay.lowering import Plan
from jaxdelay.network import Cadence, MonitorMemory, State

Records = dict[str, Array]

# A gradient keeps the memory at the start of each block. Beyond this it keeps only some of them.
_MOST_KEPT_BYTES = 256 * 2**20


class Span(NamedTuple):
    """The static shape of a run, in steps.

    Attributes:
        transient: The steps that come first, and are not recorded.
        records: How many records each monitor makes in the `steps` after those.
        horizon: The spacing of the cuts in the backward path, if any.
    """

    transient: int
    steps: int
    records: dict[str, int]
    horizon: int | None


class Blocks(Protocol):
    """Takes the blocks of a run, on one engine or on several. Its memory can be any pytree.

    Attributes:
        cadences: When each array of records gets a row.
    """

    @property
    def cadences(self) -> Mapping[str, Cadence]: ...

    def block_length(self, steps: int, stretch: int) -> int:
        """The steps of a block within a `stretch` of a run of `steps`. It changes no value."""

    def advance(
        self, memory: PyTree, step: Array, feeds: PyTree, length: int
    ) -> tuple[PyTree, Records]:
        """The memory `length` steps after `step`, and as many records as so many can hold."""

    def edit(self, memory: PyTree, change: Callable[[Plan, State], State]) -> PyTree:
        """The memory after a `change` to each state within it."""


def run_span(
    blocks: Blocks, memory: PyTree, start: Array, feeds: PyTree, span: Span
) -> tuple[PyTree, Records]:
    """The memory after `span` from step `start`, and the records. `feeds` has a row a step."""
    loop = _Loop(blocks, span.horizon)
    if span.transient:
        memory, _ = loop.run(memory, start, rows_of(feeds, 0, span.transient), span.transient, {})
        memory = blocks.edit(memory, after_transient)
        if span.horizon and span.transient + span.steps > span.horizon:
            memory = blocks.edit(memory, functools.partial(_cut, True))
    feeds = rows_of(feeds, span.transient, span.steps)
    return loop.run(memory, start + span.transient, feeds, span.steps, span.records)


def after_transient(plan: Plan, state: State) -> State:
    """`state` with what its pools keep of a transient."""
    memory = dict(state.memory)
    for name, pool in plan.pools.items():
        before: PyTree = memory[owner := MonitorMemory.owner(name)]
        memory[owner] = replace(before, pool=pool.after_transient(before.pool))
    return replace(state, memory=memory)


def rows_of(feeds: PyTree, first: int, count: int) -> PyTree:
    """The user's data for `count` steps."""
    return jax.tree.map(lambda rows: rows[first : first + count], feeds)


def even_length(steps: int, most: int) -> int:
    """A length of up to `most` that divides `steps` if one comes close, which compiles once."""
    fewest = -(-steps // most)
    return next((steps // count for count in range(fewest, 2 * fewest) if not steps % count), most)


class _Progress(NamedTuple):
    memory: PyTree
    step: Array
    buffers: Records


Take = Callable[[int, _Progress, PyTree], _Progress]


class _Loop:
    def __init__(self, blocks: Blocks, horizon: int | None) -> None:
        self._blocks, self._horizon = blocks, horizon
        self._advance = jax.checkpoint(blocks.advance, static_argnums=3, prevent_cse=False)

    def run(
        self, memory: PyTree, first: Array, feeds: PyTree, steps: int, counts: Mapping[str, int]
    ) -> tuple[PyTree, Records]:
        stretch = min(self._horizon or steps, steps)
        length = self._blocks.block_length(steps, stretch) if steps else 1
        if length == steps:
            memory, records = self._blocks.advance(memory, first, feeds, steps)
            return memory, {name: records[name][:count] for name, count in counts.items()}

        blank = jax.tree.map(lambda x: jax.ShapeDtypeStruct((length, *x.shape[1:]), x.dtype), feeds)
        shapes = jax.eval_shape(lambda *args: self._advance(*args, length), memory, first, blank)[1]
        # Two spare rows take the last records of a block when they mean nothing.
        buffers = {
            name: jnp.zeros((count + 2, *shapes[name].shape[1:]), shapes[name].dtype)
            for name, count in counts.items()
        }
        progress = _Progress(memory, first, buffers)
        take_blocks = functools.partial(_repeat, functools.partial(self._block, first), length)

        def take_stretch(steps: int, progress: _Progress, feeds: PyTree) -> _Progress:
            cut = functools.partial(_cut, progress.step > first)
            memory = self._blocks.edit(progress.memory, cut)
            return take_blocks(steps, progress._replace(memory=memory), feeds)

        if stretch < steps:
            progress = _repeat(take_stretch, stretch, steps, progress, feeds)
        else:
            progress = take_blocks(steps, progress, feeds)
        return progress.memory, {name: buffer[:-2] for name, buffer in progress.buffers.items()}

    def _block(self, first: Array, length: int, progress: _Progress, feeds: PyTree) -> _Progress:
        memory, step, buffers = progress
        memory, records = self._advance(memory, step, feeds, length)
        filled = {}
        for name, buffer in buffers.items():
            cadence = self._blocks.cadences[name]
            row = cadence.count(step) - cadence.count(first)
            filled[name] = lax.dynamic_update_slice_in_dim(buffer, records[name], row, 0)
        return _Progress(memory, step + length, filled)


def _repeat(take: Take, length: int, steps: int, start: _Progress, feeds: PyTree) -> _Progress:
    """Scans over as many runs of `length` as fit in `steps`, and then takes what is left."""
    count, rest = divmod(steps, length)
    size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(start.memory))
    inner = 1
    if count * size > _MOST_KEPT_BYTES:
        inner = next(n for n in range(2 * math.isqrt(count), 0, -1) if not count % n)
    progress, whole = start, rows_of(feeds, 0, count * length)
    if 1 < inner < count:
        group = functools.partial(_scan, functools.partial(take, length), inner)
        progress = _scan(jax.checkpoint(group, prevent_cse=False), count // inner, progress, whole)
    elif count:
        progress = _scan(functools.partial(take, length), count, progress, whole)
    return take(rest, progress, rows_of(feeds, count * length, rest)) if rest else progress


def _scan(
    take: Callable[[_Progress, PyTree], _Progress], count: int, start: _Progress, feeds: PyTree
) -> _Progress:
    pieces = jax.tree.map(lambda x: x.reshape(count, len(x) // count, *x.shape[1:]), feeds)
    return lax.scan(lambda progress, rows: (take(progress, rows), None), start, pieces, count)[0]


def _cut(now: Array | bool, plan: Plan, state: State) -> State:
    """Stops the gradient through the dynamics. Monitors only filter, so theirs may pass."""

    def stop(values: Array) -> Array:
        return jnp.where(now, lax.stop_gradient(values), values)

    variables, past = jax.tree.map(stop, (state.variables, state.past))
    memory = {owner: memory.cut(stop) for owner, memory in state.memory.items()}
    return replace(state, variables=variables, past=past, memory=memory)

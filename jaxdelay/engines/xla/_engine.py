"""Runs a block as a `lax.scan` over its turns."""

import functools
from typing import Any, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.engines._block import REPLAYED, Block, past_depth
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Carry, Feeds, Signals, Taken, send, step
from jaxdelay.engines.xla._lines import PairwiseLine, Ring, SplitLine
from jaxdelay.noise._draws import normal


@final
class XlaEngine:
    """See `Engine`."""

    name = "xla"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.lines: dict[str, SplitLine | PairwiseLine] = {
            name: (PairwiseLine if link.pairwise else SplitLine)(plan, name)
            for name, link in plan.links.items()
        }

    def bytes_per_step(self) -> int:
        edges = sum(
            len(link.topology) * link.channels * (8 if link.pairwise else 2)
            for link in self.plan.links.values()
        )
        return 4 * (edges + 40 * sum(map(self.plan.size, self.plan.parts.models)))

    def run(self, carry: Carry, block: Block) -> tuple[Carry, Taken]:
        plan, depth = self.plan, past_depth(block.past)

        def take_turn(carry: Carry, rings: Any, turn: Any) -> tuple[Carry, Any, Taken]:
            now, index, flags, past_row, feed_row = turn
            feeds = self._with_draws(_read(block.feeds, feed_row), block, index)
            wires = _Wires(self, dict(rings), now)
            past = _read(block.past, past_row)
            carry, taken = step(plan, plan.parts, carry, past, feeds, flags, wires)
            return carry, wires.rings, taken

        def body(loop: Any, scanned: Any) -> tuple[Any, None]:
            (carry, rings, buffers), (turn, rows) = loop, scanned
            carry, rings, taken = take_turn(carry, rings, turn)
            return (carry, rings, jax.tree.map(_write, rows, buffers, taken)), None

        rings = self._rings(block, depth + REPLAYED)
        now = (depth - REPLAYED + jnp.arange(len(block.steps), dtype=jnp.int32)) % (
            depth + REPLAYED
        )
        turns = now, block.steps, block.flags, block.past_rows, block.feed_rows
        counts = Taken(block.kept, dict(block.slots))  # type: ignore[arg-type]
        rows = Taken(block.kept_rows, block.sample_rows)  # type: ignore[arg-type]
        *_, shapes = jax.eval_shape(take_turn, carry, rings, _read(turns, 0))
        # Turns that take nothing write to one spare row.
        buffers = _for_groups(
            lambda count, leaf: jnp.zeros((count + 1, *leaf.shape)), counts, shapes
        )
        (carry, _, buffers), _ = lax.scan(body, (carry, rings, buffers), (turns, rows))
        return carry, jax.tree.map(lambda buffer: buffer[:-1], buffers)

    def _rings(self, block: Block, length: int) -> dict[str, Ring]:
        plan, rings = self.plan, {}
        if plan.links:
            older = jax.tree.map(lambda rows: rows[:-REPLAYED], block.past)
            for name, sent in jax.vmap(functools.partial(send, plan, plan.parts))(older).items():
                link = plan.links[name]
                spare = jnp.broadcast_to(sent[-1:] if len(sent) else 1.0, (1, *sent.shape[1:]))
                padded = jnp.concatenate([sent, jnp.repeat(spare, length - len(sent), axis=0)])
                rings[name] = Ring(padded, jnp.zeros((plan.size(link.route.target), link.channels)))
        return rings

    def _with_draws(self, feeds: Feeds, block: Block, index: Array) -> Feeds:
        draws = {owner: dict(values) for owner, values in feeds.draws.items()}
        for owner, keys in block.keys.items():
            nodes = jnp.arange(self.plan.size(owner), dtype=jnp.int32)
            draws.setdefault(owner, {}).update(
                {v: normal(k, index, nodes) for v, k in keys.items()}
            )
        return feeds._replace(draws=draws)


@final
class _Wires:
    def __init__(self, engine: XlaEngine, rings: dict[str, Ring], now: Array) -> None:
        self._engine, self.rings, self._now = engine, rings, now
        self._delayed: Signals = {}

    def exchange(self, stage: int, sent: Signals, own: Signals) -> Signals:
        heard, fraction = {}, self._engine.plan.exchanges[stage]
        for name, line in self._engine.lines.items():
            ring = self.rings[name]
            if stage == 0:
                ring = ring._replace(sent=_write(self._now, ring.sent, sent[name]))
            if isinstance(line, PairwiseLine):
                heard[name] = line.total(ring, self._now, fraction, sent[name], own[name])
            else:
                heard[name] = line.instant(sent[name])
                if stage == 0:
                    self._delayed[name], ring = line.delayed(ring, self._now)
            self.rings[name] = ring
        return heard

    def delayed(self) -> Signals:
        return self._delayed


def _read(tree: PyTree, row: Array | int) -> PyTree:
    return jax.tree.map(lambda rows: lax.dynamic_index_in_dim(rows, row, keepdims=False), tree)


def _write(row: Array, buffers: PyTree, values: PyTree) -> PyTree:
    return jax.tree.map(
        lambda buffer, value: lax.dynamic_update_index_in_dim(buffer, value, row, 0),
        buffers,
        values,
    )


def _for_groups(function: Any, groups: PyTree, tree: PyTree) -> PyTree:
    """`function(group, leaf)` for each leaf of `tree`, of which `groups` is a prefix."""
    return jax.tree.map(lambda g, part: jax.tree.map(lambda x: function(g, x), part), groups, tree)

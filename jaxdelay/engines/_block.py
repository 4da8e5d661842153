"""A block of steps, as the turns of an engine's loop.

A block of T steps takes T + 3 turns of `step`. Two come first and replay the end of the past,
which works out the delayed sums in the very order of an unbroken run. One comes last and shows the
final state to the monitors. So a run can be cut into blocks anywhere without changing a bit.
"""

from collections.abc import Callable
from typing import Protocol, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

from jaxdelay.engines._carry import Carry, Feeds, Flags, Taken, Transit
from jaxdelay.engines._fields import Fields
from jaxdelay.engines._plan import Plan

REPLAYED = 2
NoiseKeys = dict[str, dict[str, UInt32[Array, "2"]]]


@final
class Block(eqx.Module):
    """What each turn does, and which rows it reads and writes. Row -1 means none.

    Attributes:
        past: [time, node] for each variable that has a past, all of one length.
        feeds: [step, node] for everything that comes from outside.
        keys: The key of each noise whose draws are not among the feeds.
        steps: The absolute step of each turn.
        kept: How many rows of variables are taken, to become the past.
        slots: How many rows each monitor's samples have. The last may stay unwritten.
    """

    past: Fields
    feeds: Feeds
    keys: NoiseKeys
    steps: Int[Array, " turn"]
    flags: Flags
    past_rows: Int[Array, " turn"]
    feed_rows: Int[Array, " turn"]
    kept_rows: Int[Array, " turn"]
    sample_rows: dict[str, Int[Array, " turn"]]
    kept: int = eqx.field(static=True)
    slots: tuple[tuple[str, int], ...] = eqx.field(static=True)

    @property
    def length(self) -> int:
        """The steps that it advances."""
        return len(self.steps) - REPLAYED - 1

    @classmethod
    def of(
        cls, plan: Plan, start: Array, length: int, past: Fields, feeds: Feeds, keys: NoiseKeys
    ) -> "Block":
        """The block of `length` steps from step `start`."""
        depth = past_depth(past)
        past = jax.tree.map(lambda rows: _pad_past(rows, depth), past)
        # What is known on the host is worked out there, since XLA would compile a kernel for each.
        turn = np.arange(-REPLAYED, length + 1, dtype=np.int32)
        steps, observing, advancing = (
            start + jnp.asarray(turn),
            turn > 0,
            (turn >= 0) & (turn < length),
        )
        emitting, sample_rows, slots = {}, {}, {}
        for name, watch in plan.watches.items():
            every = watch.sample_steps
            emitting[name] = observing & (steps % watch.emit_steps == 0)
            rows = steps // every - start // every - 1
            sample_rows[name] = jnp.where(observing & (steps % every == 0), rows, -1)
            slots[name] = -(-length // every)
        kept = min(length, depth)
        return cls(
            past=past,
            feeds=feeds,
            keys=keys,
            steps=steps,
            flags=jax.tree.map(jnp.asarray, Flags(turn < 0, observing, emitting, advancing)),
            past_rows=jnp.asarray(np.where(turn < 0, depth + turn, -1)),
            feed_rows=jnp.asarray(np.where(advancing, turn, -1)),
            kept_rows=jnp.asarray(np.where(advancing, np.maximum(turn - (length - kept), -1), -1)),
            sample_rows=sample_rows,
            kept=kept,
            slots=tuple(slots.items()),
        )


def past_depth(past: Fields) -> int:
    """The number of rows that the engines give every past."""
    return max([REPLAYED, *(len(rows) for rows in jax.tree.leaves(past))])


def _pad_past(rows: Array, depth: int) -> Array:
    """No edge gives weight to the padding, which only has to be safe to send."""
    mode = "edge" if len(rows) else "constant"
    return rows if len(rows) == depth else jnp.pad(rows, ((depth - len(rows), 0), (0, 0)), mode)


RunBlock = Callable[[Carry, Transit, Block], tuple[Carry, Transit, Taken]]


class Engine(Protocol):
    """Runs blocks of the plan that it was made for.

    Attributes:
        twin: The engine that runs in its place under differentiation, if it has no derivative.
    """

    name: str
    twin: "Engine | None"

    def bytes_per_step(self) -> int:
        """Roughly the memory that each step of a block takes, with what a gradient keeps."""

    def prepare(self, plan: Plan) -> RunBlock:
        """What runs a block with the arrays of `plan`, and gives the rows taken on the way."""

"""Arranges synapses by source, so that a spike finds its own in one stretch of memory."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._base import is_traced
from jaxdelay.delays._lags import in_steps

_CHUNK = 2**20


class Groups(NamedTuple):
    """Group g has the `edges` from `starts[g]` up to `starts[g + 1]`."""

    starts: Any
    edges: Any

    @classmethod
    def of(cls, keys: Any, count: int) -> "Groups":
        """The edges by their `keys`, which lie below `count`."""
        edges = (jnp if is_traced(keys) else np).argsort(keys, stable=True).astype(np.int32)
        return cls.of_sorted(keys[edges], count)._replace(edges=edges)

    @classmethod
    def of_sorted(cls, keys: Any, count: int) -> "Groups":
        """The groups of edges that stand in the order of their `keys`, and so need no list."""
        xp: Any = jnp if is_traced(keys) else np
        starts = xp.searchsorted(keys, xp.arange(count + 1, dtype=np.int32))
        return cls(starts.astype(np.int32), None)


class Events(NamedTuple):
    """What a spike adds to a [slot, column] queue, with the edges sorted by source.

    Attributes:
        starts: Where each source's edges start.
        places: `delay in steps * columns + column`.
        amounts: What is added there.
        delays: The delays in steps before rounding, if they are traced.
        groups: For synapses that read their weight on arrival, the edges by
            `source * slots + delay in steps`, and by target.
    """

    starts: Any
    places: Any
    amounts: Any
    delays: Any
    groups: tuple[Groups, Groups] | None = None


def round_delays(delays: Any, dt: float) -> Any:
    """Delays in whole steps, ties upward, still as floats."""
    exact = in_steps(delays, dt)
    if exact.dtype != np.float64:
        exact = exact * (1 + 4 * jnp.finfo(exact.dtype).eps)
    return (jnp if is_traced(exact) else np).floor(exact + 0.5)


def lag_slopes(slots: int, first_slot: int, width: Array) -> Float[Array, "slot lag"]:
    """Weights that give the slope of a line fitted to values at the slots around each lag."""
    slot = jnp.arange(slots, dtype=float)[:, None]
    closeness = jnp.exp(-(((slot - slot.T) / jnp.maximum(width, 1)) ** 2)) * (slot >= first_slot)
    centred = slot - (closeness * slot).sum(0, keepdims=True) / closeness.sum(0, keepdims=True)
    return closeness * centred / (closeness * centred**2).sum(0, keepdims=True)


def chunks(count: int) -> list[slice]:
    """Stretches of `count` edges, small enough that temporary arrays do not matter."""
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


def exactly_summable(weights: Any, targets: np.ndarray, size: int) -> Any:
    """`weights`, rounded so that every sum of them into one target is exact.

    The order of the additions then changes no bit, even with atomics on a GPU. Each weight moves
    by at most 2^-23 of its target's summed absolute weight in float32, and the gradient passes.
    """
    if is_traced(weights):
        targets = lax.optimization_barrier(targets)
        totals = jnp.zeros(size).at[targets].add(abs(lax.stop_gradient(weights)))
        return on_grid(weights, quanta(totals)[targets])
    dtype, sums = jnp.result_type(float), np.zeros(size)
    for part in chunks(len(weights)):
        sums += np.bincount(targets[part], abs(weights[part]), size)
    grid, rounded = quanta(sums).astype(dtype), np.empty(len(weights), dtype)
    for part in chunks(len(weights)):
        quantum = grid[targets[part]]
        rounded[part] = np.rint(np.asarray(weights[part], dtype) / quantum) * quantum
    return rounded


def quanta(totals: Any) -> Any:
    """The finest powers of two whose multiples add up exactly, as long as they stay in `totals`."""
    xp: Any = np if isinstance(totals, np.ndarray) else jnp
    digits = jnp.finfo(jnp.result_type(float)).nmant
    return xp.ldexp(1.0, xp.maximum(xp.frexp(totals)[1] - digits, -120))


def on_grid(values: Array, quantum: Array) -> Array:
    """The nearest multiples of `quantum`. The gradient passes."""
    plain = lax.stop_gradient(values)
    return jnp.rint(plain / quantum) * quantum + (values - plain)

"""The spike queue of one projection, as a ring of slots."""

import functools
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, PyTree

from jaxdelay.engines.xla._loops import at_once, over_ranges
from jaxdelay.lowering import Events, lag_slopes

Ring = Float[Array, "slot column"]
_MOST_MATRIX_ENTRIES = 2**26


@final
class Queue:
    """Delivery follows the spikes. Its derivative is dense, since silent neurons have one too.

    Args:
        shape: The [slot, column] shape of the ring.
        is_early: Whether every delay is at least a step.
    """

    def __init__(self, events: Events, shape: tuple[int, ...], is_early: bool) -> None:
        self._events, (slots, columns) = events, shape
        count, size = len(events.places), len(events.starts) - 1
        sources = jnp.repeat(jnp.arange(size), jnp.diff(events.starts), total_repeat_length=count)
        lags, targets = jnp.divmod(events.places, columns)
        whole, spread = events.amounts, None
        if events.delays is not None:
            moved = (events.delays - lax.stop_gradient(events.delays)) * lax.stop_gradient(whole)
            spread = (
                lag_slopes(slots, int(is_early), lax.stop_gradient(events.width))[:, lags]
                * moved[None]
            )
        # Only a derivative reads these. XLA drops them from a plain run.
        self._linear: dict[str, PyTree] = {
            "whole": whole,
            "spread": spread,
            "at": (lags, targets, sources),
        }
        if columns * size <= 16 * count and slots * columns * size <= _MOST_MATRIX_ENTRIES:
            matrix = jnp.zeros((slots, columns, size)).at[lags, targets, sources].add(whole)
            self._linear = {
                "matrix": matrix if spread is None else matrix.at[:, targets, sources].add(spread),
                "plain": lax.stop_gradient(matrix),
            }

    def push(self, ring: Ring, now: Array, spikes: Array) -> Ring:
        """`ring` with the `spikes` of step `now` added."""
        if not len(self._events.places):
            return ring
        events = lax.stop_gradient(self._events._replace(delays=None, arrivals=None))
        return _push(ring, spikes, self._linear, now % len(ring), events)

    @staticmethod
    def pop(ring: Ring, now: Array) -> tuple[Ring, Array]:
        """`ring` without what is due at step `now`, and that. At step -1 nothing is."""
        slot = now % len(ring)
        row = functools.partial(lax.dynamic_index_in_dim, ring, slot, keepdims=False)
        # XLA copies the whole ring, unless the read is a step of its own that the write waits for.
        due = lax.cond(now >= 0, row, lambda: jnp.zeros(ring.shape[1]))
        return lax.dynamic_update_index_in_dim(ring, row() - due, slot, 0), due


@jax.custom_jvp
def _push(ring: Ring, spikes: Array, linear: PyTree, slot: Array, events: Events) -> Ring:
    starts, places, amounts = events.starts, events.places, events.amounts
    slots, count = map(np.int32, ring.shape)
    width = min(max(len(places) // len(spikes) // 4, 4), 128)

    def add(sources: Array, edges: Array, is_real: Array, ring: Ring) -> Ring:
        lags, columns = lax.div(places[edges], count), lax.rem(places[edges], count)
        rows = jnp.where(is_real, lax.rem(lags + slot, slots), slots)
        added = amounts[edges] * spikes[sources][:, None]
        return ring.at[rows, columns].add(added, mode="drop", wrap_negative_indices=False)

    ends = jnp.where(spikes != 0, starts[1:], starts[:-1])
    shape = at_once(len(places)) // width, width
    return over_ranges(starts[:-1], ends, shape, add, ring)


@jax.custom_jvp
def _push_densely(ring: Ring, spikes: Array, linear: PyTree, slot: Array, events: Events) -> Ring:
    """The same bits, since the weights sum exactly. It batches better than a loop over events."""
    sent = jnp.einsum("lts,s->lt", linear["plain"], spikes, precision="highest")
    return ring + jnp.roll(sent, slot, axis=0)


def _push_jvp(primals: PyTree, tangents: PyTree) -> tuple[Ring, Ring]:
    (ring, spikes, linear, slot, _), (d_ring, d_spikes, d_linear, *_) = primals, tangents

    def is_live(tangent: PyTree) -> bool:
        return tangent is not None and not isinstance(tangent, SymbolicZero)

    added = jnp.zeros_like(ring)
    name = "matrix" if "matrix" in linear else "whole"
    for table, fired in ((linear[name], d_spikes), (d_linear[name], spikes)):
        if is_live(table) and is_live(fired):
            if name == "matrix":
                added = added + jnp.einsum("lts,s->lt", table, fired, precision="highest")
            else:
                lags, targets, sources = linear["at"]
                added = added.at[lags, targets].add(table * fired[sources])
    if is_live(d_linear.get("spread")):
        _, targets, sources = linear["at"]
        added = added.at[:, targets].add(d_linear["spread"] * spikes[sources][None])
    added = jnp.roll(added, slot, axis=0)
    after = (_push_densely if name == "matrix" else _push)(*primals)
    return after, added + d_ring if is_live(d_ring) else added


_push.defjvp(_push_jvp, symbolic_zeros=True)
_push_densely.defjvp(_push_jvp, symbolic_zeros=True)

"""The spike queue of one projection, as a ring of slots."""

from typing import Any, final

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from jaxdelay.delays._events import Events

Ring = Float[Array, "slot column"]
_MOST_MATRIX_ENTRIES = 2**26


@final
class Queue:
    """Delivery follows the spikes. Its derivative is dense, since silent neurons have one too.

    Args:
        shape: The [slot, column] shape of the ring.
        first_slot: The fewest steps that a delay may have.
        width: Over how many steps the gradient for a delay looks.
    """

    def __init__(
        self, events: Events, shape: tuple[int, ...], first_slot: int, width: Array
    ) -> None:
        self._events, (slots, columns) = events, shape
        count, size = len(events.places), len(events.starts) - 1
        sources = jnp.repeat(jnp.arange(size), jnp.diff(events.starts), total_repeat_length=count)
        lags, targets = jnp.divmod(events.places, columns)
        whole, spread = events.amounts, None
        if events.delays is not None:
            moved = (events.delays - lax.stop_gradient(events.delays)) * lax.stop_gradient(whole)
            spread = _slopes(slots, first_slot, lax.stop_gradient(width))[:, lags] * moved[None]
        # Only a derivative reads these. XLA drops them from a plain run.
        self._linear: dict[str, Any] = {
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
        events = lax.stop_gradient(self._events._replace(delays=None))
        return _push(ring, spikes, self._linear, now % len(ring), events)

    @staticmethod
    def pop(ring: Ring, now: Array, really: Array) -> tuple[Ring, Array]:
        """`ring` without what is due at step `now`, and that."""
        due = lax.dynamic_index_in_dim(ring, now % len(ring), keepdims=False)
        return lax.dynamic_update_index_in_dim(
            ring, jnp.where(really, 0, due), now % len(ring), 0
        ), due


def _slopes(slots: int, first_slot: int, width: Array) -> Float[Array, "slot lag"]:
    """Weights that give the slope of a line fitted to values at the slots around each lag."""
    slot = jnp.arange(slots, dtype=float)[:, None]
    closeness = jnp.exp(-(((slot - slot.T) / jnp.maximum(width, 1)) ** 2)) * (slot >= first_slot)
    centred = slot - (closeness * slot).sum(0, keepdims=True) / closeness.sum(0, keepdims=True)
    return closeness * centred / (closeness * centred**2).sum(0, keepdims=True)


@jax.custom_jvp
def _push(ring: Ring, spikes: Array, linear: Any, slot: Array, events: Events) -> Ring:
    """Cuts the edges of the sources that fired into equal pieces, and adds some at a time."""
    starts, places, amounts = events[:3]
    piece = min(max(len(places) // len(spikes) // 4, 4), 128)
    at_once = min(max(len(places) // 1024, 256), 32768) // piece
    pieces = jnp.where(spikes != 0, -(-jnp.diff(starts) // piece), 0)
    ends = jnp.cumsum(pieces)

    def add_some(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        done, flat = loop
        items = done + jnp.arange(at_once, dtype=jnp.int32)
        method = "compare_all" if len(spikes) <= 1024 else "scan_unrolled"
        source = jnp.searchsorted(ends, items, side="right", method=method)
        first = starts[source] + (items - (ends - pieces)[source]) * piece
        edges = first[:, None] + jnp.arange(piece, dtype=jnp.int32)[None]
        is_real = (items < ends[-1])[:, None] & (edges < starts[source + 1][:, None])
        at = places[edges] + slot * ring.shape[1]
        at = jnp.where(is_real, jnp.where(at < flat.size, at, at - flat.size), flat.size)
        return done + at_once, flat.at[at].add(
            amounts[edges] * spikes[source][:, None], mode="drop"
        )

    start = jnp.int32(0), ring.ravel()
    return lax.while_loop(lambda loop: loop[0] < ends[-1], add_some, start)[1].reshape(ring.shape)


@jax.custom_jvp
def _push_densely(ring: Ring, spikes: Array, linear: Any, slot: Array, events: Events) -> Ring:
    """The same bits, since the weights sum exactly. It batches better than a loop over events."""
    sent = jnp.einsum("lts,s->lt", linear["plain"], spikes, precision="highest")
    return ring + jnp.roll(sent, slot, axis=0)


def _push_jvp(primals: Any, tangents: Any) -> tuple[Ring, Ring]:
    (ring, spikes, linear, slot, _), (d_ring, d_spikes, d_linear, *_) = primals, tangents

    def is_live(tangent: Any) -> bool:
        return tangent is not None and not isinstance(tangent, SymbolicZero)

    added = jnp.zeros_like(ring)
    name = "matrix" if "matrix" in linear else "whole"
    for table, fired in ((linear[name], d_spikes), (d_linear[name], spikes)):
        if is_live(table) and is_live(fired):
            if name == "matrix":
                added = added + jnp.einsum("lts,s->lt", table, fired)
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

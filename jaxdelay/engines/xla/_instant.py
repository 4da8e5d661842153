"""The sum over the edges of a projection that are shorter than a step."""

from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxdelay.engines.xla._rows import take, unrolled_sum
from jaxdelay.lowering import Incoming, SortedEdges

Values = Float[Array, "node channel"]

# A list has room for this share of a target's edges, and is made only from so many edges on.
_LISTED_SHARE = 1 / 16
_LEAST_TO_LIST = 1024


@final
class Instant:
    """Which edges these are is traced, so that other delays need no other program.

    They are usually few. A CPU then reads a short list of them, and passes over all edges only if
    the list overflows. On a GPU that choice would cost more than the pass.
    """

    def __init__(
        self,
        incoming: Incoming,
        edges: SortedEdges,
        shape: tuple[int, int],
        is_instant: Bool[Array, " edge"],
        weights: Float[Array, " edge"],
    ) -> None:
        self._incoming, weights = incoming, jnp.where(is_instant, weights, 0)
        # Other edges read a row of zeros after the last node, since a weight of 0 lets NaN pass.
        self._sources = incoming.arrange(jnp.where(is_instant, edges.sources, shape[1]))
        self._weights = incoming.arrange(weights, pad_with_zeros=True)
        self._matrix = self._lists = None
        if shape[0] * shape[1] <= 8 * len(weights):
            at = lax.optimization_barrier((edges.targets, edges.sources))
            is_joined = jnp.zeros(shape, bool).at[at].max(is_instant)
            self._matrix = jnp.zeros(shape).at[at].add(weights), is_joined
        if len(weights) >= _LEAST_TO_LIST:
            marks = incoming.arrange(is_instant.astype(jnp.float32), pad_with_zeros=True)
            self._lists = list(map(_listed, marks, self._sources, self._weights))
            self._fits = jnp.stack([(mark.sum(1) <= _room(mark)).all() for mark in marks]).all()

    def __call__(self, sent: Values) -> Values:
        if self._lists is None:
            return self._of_all(sent)
        return lax.platform_dependent(sent, cpu=self._of_either, default=self._of_all)

    def _of_either(self, sent: Values) -> Values:
        # Without the barrier, XLA works `sent` out once for each branch.
        return lax.cond(self._fits, self._of_listed, self._of_all, lax.optimization_barrier(sent))

    def _of_all(self, sent: Values) -> Values:
        def channel(values: Array) -> Array:
            if self._matrix is None:
                values = _with_zeros(values)
                pairs = zip(self._weights, self._sources, strict=True)
                return self._incoming.sum([weights * take(values, at) for weights, at in pairs])
            weights, is_joined = self._matrix
            return (weights * jnp.where(is_joined, values[None], 0)).sum(1)

        return jnp.stack([channel(values) for values in sent.T], 1)

    def _of_listed(self, sent: Values) -> Values:
        sent = _with_zeros(sent)
        return self._incoming.join([unrolled_sum(sent, *table) for table in self._lists or ()])


def _with_zeros(values: Array) -> Array:
    return jnp.concatenate([values, jnp.zeros_like(values[:1])])


def _room(table: Array) -> int:
    return min(table.shape[1], max(2, int(table.shape[1] * _LISTED_SHARE)))


def _listed(marks: Array, sources: Array, weights: Array) -> tuple[Array, Array]:
    """The [place, target] sources and weights of the marked edges, and of others to fill up."""
    _, columns = lax.top_k(marks, _room(marks))
    return jnp.take_along_axis(sources, columns, 1).T, jnp.take_along_axis(weights, columns, 1).T

"""Reads rows of an array, and weighted sums of them in the form that a CPU runs fastest."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_MOST_UNROLLED = 20


def take(values: Array, rows: Array) -> Array:
    """`values[rows]`, for rows that are known to exist."""
    return values.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def unrolled_sum(
    values: Float[Array, "row channel"],
    rows: Int[Array, "edge target"],
    weights: Float[Array, "edge target"],
) -> Float[Array, "target channel"]:
    """The sum over the edges of `weights * values[rows]`, with a term written out for each edge.

    XLA makes one vector loop of such terms. For a `sum` it would first copy all the rows.
    """

    def add(total: Array, part: Sequence[Array]) -> tuple[Array, None]:
        for at, weight in zip(*part, strict=True):
            total = total + weight[:, None] * take(values, at)
        return total, None

    edges, targets = rows.shape
    total, count = jnp.zeros((targets, values.shape[1])), -(-edges // _MOST_UNROLLED)
    if count <= 1:
        return add(total, (rows, weights))[0]
    # Padding repeats a target's own edge, so that NaN reaches no unconnected node.
    spare = (0, -edges % count), (0, 0)
    tables = jnp.pad(rows, spare, "edge"), jnp.pad(weights, spare)
    return lax.scan(add, total, [table.reshape(count, -1, targets) for table in tables])[0]

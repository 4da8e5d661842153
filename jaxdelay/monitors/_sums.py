"""Sums over nodes that give the same bits in any order.

A GPU orders a sum by the shape of its array, so by how many records a block has. With a plain sum,
splitting a run would change the last bit of a record.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def steady_sum(terms: Float[Array, "... node"]) -> Float[Array, "..."]:
    """The sum over the last axis, from an exact sum for each group of the terms' digits."""
    plain, kind = lax.stop_gradient(terms), jnp.finfo(terms.dtype)
    digits = max(kind.nmant - terms.shape[-1].bit_length(), 1)
    exponent = jnp.frexp(abs(plain).max(-1, keepdims=True))[1]
    quantum = jnp.ldexp(1.0, jnp.maximum(exponent - digits, kind.minexp + digits))
    rest, total = plain / quantum, jnp.zeros(terms.shape[:-1])
    for shift in range(0, kind.nmant + 3, digits):
        group = jnp.rint(rest)
        rest, total = (rest - group) * 2.0**digits, total + group.sum(-1) * 2.0**-shift
    return total * quantum[..., 0] + (terms - plain).sum(-1)


def steady_mean(terms: Float[Array, " node"]) -> Float[Array, ""]:
    """The mean, by `steady_sum`."""
    return steady_sum(terms) / len(terms)

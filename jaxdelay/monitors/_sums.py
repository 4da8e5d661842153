"""Sums over time that keep their rounding error, and sums over nodes that ignore their order.

A GPU orders a sum by the shape of its array, so by how many records a block has. With a plain sum,
splitting a run would change the last bit of a record.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdelay._base import add_compensated


class Sum(NamedTuple):
    """A running sum with what rounding has added to it, without which float32 loses late terms."""

    total: Array | float = 0.0
    excess: Array | float = 0.0

    def add(self, value: Array | float) -> "Sum":
        total, error = add_compensated(self.total, -self.excess, value)  # type: ignore[arg-type]
        return Sum(total, -error)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def steady_sum(terms: Float[Array, "... node"], is_within_one: bool = False) -> Float[Array, "..."]:
    """The sum over the last axis, from an exact sum for each group of the terms' digits."""
    kind, scale = jnp.finfo(terms.dtype), jnp.ones(())
    if not is_within_one:
        exponent = jnp.frexp(abs(terms).max(-1))[1]
        scale = jnp.ldexp(1.0, exponent.clip(kind.minexp, -kind.minexp - 1))
        terms = terms / scale[..., None]
    digits = max(kind.nmant - 3 - terms.shape[-1].bit_length(), 1)
    # A group is the difference between the terms rounded to two grids, of which the first is 0.
    shifts = np.arange(digits, kind.nmant + 3 + digits, digits)
    finer = np.exp2(shifts).reshape(-1, *[1] * terms.ndim)
    coarser = np.concatenate([np.zeros_like(finer[:1]), finer[:-1]])
    groups = jnp.rint(terms[None] * finer) - jnp.rint(terms[None] * coarser) * 2.0**digits
    return scale * sum(x * 2.0 ** -int(k) for x, k in zip(groups.sum(-1), shifts, strict=True))


@steady_sum.defjvp
def _plain_slope(is_within_one: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    return steady_sum(*primals, is_within_one), tangents[0].sum(-1)

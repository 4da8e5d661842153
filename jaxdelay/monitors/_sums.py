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

# A product adds up so many nodes at a time, for which whole numbers leave room in a float.
_CHUNK_BITS = 8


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
    digits = max(jnp.finfo(terms.dtype).nmant - 3 - terms.shape[-1].bit_length(), 1)
    scale, groups = _in_groups(terms, digits, is_within_one)
    return scale * sum(x * 2.0 ** (-k * digits) for k, x in enumerate(groups.sum(-1), 1))


@steady_sum.defjvp
def _plain_slope(is_within_one: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple:
    return steady_sum(*primals, is_within_one), tangents[0].sum(-1)


@jax.custom_jvp
def steady_product(matrix: Float[Array, "row node"], vector: Float[Array, " node"]) -> Array:
    """`matrix @ vector`, from exact products of groups of digits (Ozaki et al. 2012).

    Under `vmap` those are matrix products, which are far faster than a `steady_sum` of the terms.
    """
    digits = (jnp.finfo(vector.dtype).nmant + 1 - _CHUNK_BITS) // 2
    size = min(len(vector), 2**_CHUNK_BITS)

    def in_chunks(values: Array) -> tuple[Array, Array]:
        padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -len(vector) % size)])
        return _in_groups(padded.reshape(*values.shape[:-1], -1, size), digits)

    (row_scales, rows), (scales, columns) = in_chunks(matrix), in_chunks(vector)
    chunks = sum(
        jnp.einsum("rcn,cn->rc", rows[k], columns[order - k], precision="highest")
        * 2.0 ** (-(order + 2) * digits)
        for order in reversed(range(len(rows)))
        for k in range(order + 1)
    )
    return steady_sum(chunks * row_scales * scales[None])


@steady_product.defjvp
def _plain_product(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    times = functools.partial(jnp.matmul, precision="highest")
    return steady_product(*primals), times(tangents[0], primals[1]) + times(primals[0], tangents[1])


def _in_groups(terms: Array, digits: int, is_within_one: bool = False) -> tuple[Array, Array]:
    """A power of 2 above the terms along the last axis, and their digits as [group, ...].

    A group is a whole number of so many binary `digits`, and the highest comes first.
    """
    kind, scale = jnp.finfo(terms.dtype), jnp.ones(())
    if not is_within_one:
        exponent = jnp.frexp(abs(terms).max(-1))[1]
        scale = jnp.ldexp(1.0, exponent.clip(kind.minexp, -kind.minexp - 1))
        terms = terms / scale[..., None]
    # A group is the difference between the terms rounded to two grids, of which the first is 0.
    shifts = np.arange(digits, kind.nmant + 3 + digits, digits)
    finer = np.exp2(shifts).reshape(-1, *[1] * terms.ndim)
    coarser = np.concatenate([np.zeros_like(finer[:1]), finer[:-1]])
    return scale, jnp.rint(terms[None] * finer) - jnp.rint(terms[None] * coarser) * 2.0**digits

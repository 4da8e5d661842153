"""Times as whole steps and a small rest, which stay exact long after a float32 time has blurred."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

_MOST_STEPS = 2**31 - 1024
_DIGIT = 2**15
# The share of a step by which a time with all its digits may miss the grid and still be on it.
_ON_GRID = 1e-3


class Split(NamedTuple):
    """The number `whole + rest`. The rest stays small, and carries the gradient."""

    whole: Int[Array, ""]
    rest: Float[Array, ""]

    def plus(self, other: "Split") -> "Split":
        """The sum with a number of 0 or more, which stops at the end of the clock."""
        room = _MOST_STEPS - jnp.maximum(self.whole, 0)
        return Split(self.whole + jnp.minimum(other.whole, room), self.rest + other.rest)

    def times(self, count: Array) -> "Split":
        """The product with a count, by long multiplication in int32, so that the rest is exact."""
        fixed = jnp.round(self.rest * _DIGIT**2)
        (a, b), (c, d) = divmod(count, _DIGIT), divmod(fixed.astype(jnp.int32), _DIGIT)
        (e, f), (g, h) = divmod(a * d, _DIGIT), divmod(b * c, _DIGIT)
        carry, i = divmod(f + h, _DIGIT)
        rest = (i * _DIGIT + b * d).astype(float) / _DIGIT**2
        rest += count.astype(float) * (self.rest - fixed / _DIGIT**2)
        return Split(count * self.whole + a * c + e + g + carry, rest)


def exact_product(value: ArrayLike, extra: ArrayLike, factor: float) -> Split:
    """`(value + extra) * factor` to twice the digits of float32. It must fit an int32."""
    value = jnp.asarray(value, float)
    fixed = lax.stop_gradient(value)
    # Pieces of 12 bits multiply without rounding.
    bits = lax.bitcast_convert_type(fixed.astype(jnp.float32), jnp.uint32) & np.uint32(0xFFFFF000)
    head = lax.bitcast_convert_type(bits, jnp.float32).astype(float)
    terms = jnp.stack([part * piece for piece in _pieces(factor) for part in (head, fixed - head)])
    wholes = jnp.round(terms)
    rest = (terms - wholes).sum() + extra * factor
    whole = wholes.astype(jnp.int32).sum(dtype=jnp.int32) + jnp.round(rest).astype(jnp.int32)
    return Split(whole, rest - jnp.round(rest) + (value - fixed) * factor)


def _pieces(number: float) -> list[float]:
    pieces = []
    for _ in range(3):
        mantissa, exponent = math.frexp(number)
        pieces.append(math.ldexp(math.trunc(mantissa * 2**12), exponent - 12))
        number -= pieces[-1]
    return [*pieces, number]


def in_steps(time: ArrayLike, left_out: tuple[Array, Array], dt: float) -> Split:
    """`time / dt`, which is whole if only the rounding of `time` keeps it off the grid."""
    time, limit, (extra, is_known) = jnp.asarray(time, float), _MOST_STEPS * dt, left_out
    extra = jnp.where(jnp.abs(time) < limit, extra, 0.0)
    whole, rest = exact_product(jnp.clip(time, -limit, limit), extra, 1 / dt)
    blur = 2 * jnp.finfo(rest.dtype).eps * jnp.abs(whole).astype(float)
    is_on_grid = jnp.abs(rest) <= jnp.where(is_known, jnp.minimum(blur, _ON_GRID), blur)
    return Split(whole, rest - lax.stop_gradient(jnp.where(is_on_grid, rest, 0.0)))


def next_tick(first: Split, spacing: Split | None, index: Array) -> tuple[Array, Array]:
    """How many ticks lie before step `index`, and how many steps remain until the next one.

    The ticks are at `first`, `first + spacing` and so on. Without a spacing there is only one.
    """
    if spacing is None:
        gap = (first.whole - index).astype(float) + first.rest
        return (gap < 0).astype(jnp.int32), jnp.where(gap < 0, float(_MOST_STEPS), gap)

    def gap_to(tick: Array) -> Array:
        whole, rest = spacing.times(tick)
        return (first.whole - index + whole).astype(float) + (first.rest + rest)

    length, tick = spacing.whole.astype(float) + spacing.rest, jnp.zeros_like(index)
    # The first guess of the nearest tick has the digits of a float; the second is right.
    for _ in range(2):
        tick = jnp.maximum(tick - jnp.round(gap_to(tick) / length).astype(jnp.int32), 0)
    gap = gap_to(tick)
    return tick + (gap < 0).astype(jnp.int32), jnp.where(gap < 0, gap + length, gap)


def is_now(gap: Array, index: Array) -> Array:
    """Whether a tick `gap` steps away falls on the start of step `index`, up to rounding."""
    return gap <= jnp.minimum(2 * jnp.finfo(gap.dtype).eps * index.astype(float), 0.01)

"""Sums over edges that are exact, so that no bit depends on the order of their terms.

A target's terms lie on a grid of 2^-44 of a bound on their sum. That is fine enough to keep all the
digits of a float32 weight among a million, and coarse enough for a double, or a pair of floats, to
hold every sum. JAX may have no doubles, so there a term is split into *limbs*: floats on a coarse
grid and on finer ones, each of which adds up exactly by itself.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._base import Numbers, array_module, chunks, is_traced
from jaxdelay.network import sum_exactly

# The digits below the bound. Those that are left above it are for sources that fire several times.
_DIGITS = {"float32": 44, "float64": 50}
_FIRST_LIMB_DIGITS = 20
# A further limb of this many digits adds up exactly over 2 ** (25 - digits) terms.
_LIMB_DIGITS = 12, 8, 4, 1
# Sums are often powers of two. The margin keeps their rounding from deciding which bound they get.
_MARGIN = 1.06


class Grids(NamedTuple):
    """How to add up the terms of each target.

    Attributes:
        bounds: For each target, a power of two above the sum of its absolute terms.
        spacings: The grid of each limb but the last, as a share of the bound.
    """

    bounds: Numbers
    spacings: Numbers

    def rounded(self, terms: Numbers, targets: Numbers | slice) -> Numbers:
        """`terms` on the finest grid of their `targets`. The gradient passes."""
        return _on_grid(terms, self.bounds[targets] * 2.0 ** -_digits())

    def limbs(self, terms: Numbers, targets: Numbers | slice) -> Float[Array, "... limb"]:
        """The limbs of `rounded` terms. The first has their gradient."""
        limbs, bounds, terms = [], jnp.asarray(self.bounds)[targets], jnp.asarray(terms)
        for spacing in self.spacings:
            limbs.append(_on_grid(terms, bounds * spacing))
            terms = lax.stop_gradient(terms - limbs[-1])
        return jnp.stack([*limbs, terms], axis=-1)


def bounds_above(totals: Numbers) -> Numbers:
    """The `Grids.bounds` for sums of absolute terms."""
    xp, dtype = array_module(totals), jnp.result_type(float)
    # The grid itself must remain a normal float.
    limits = jnp.finfo(dtype).minexp + _digits() + 2, jnp.finfo(dtype).maxexp - 2
    exponents = xp.where(totals > 0, xp.frexp(totals * _MARGIN)[1], limits[0])
    return xp.ldexp(1.0, xp.clip(exponents, *limits)).astype(dtype)


def spacings_for(fan_in: int) -> np.ndarray:
    """The `Grids.spacings` for up to `fan_in` terms. Few networks differ in their number."""
    if (dtype := jnp.result_type(float)) == np.float64:
        return np.zeros(0)
    step = next((digits for digits in _LIMB_DIGITS if fan_in <= 2 ** (25 - digits)), 1)
    return (0.5 ** np.arange(_FIRST_LIMB_DIGITS, _digits(), step)).astype(dtype)


def fan_in(targets: Numbers, size: int) -> int:
    """The most edges that any of `size` targets has, or could have if they are traced."""
    if is_traced(targets):
        return len(targets)
    targets = np.asarray(targets)
    return int(np.max(sum(np.bincount(targets[x], minlength=size) for x in chunks(len(targets)))))


def summable(weights: Numbers, targets: Numbers, size: int) -> tuple[Numbers, Numbers]:
    """`weights` on the grids of their `size` targets, and the bounds of those grids."""
    if is_traced(weights):
        targets = lax.optimization_barrier(targets)
        bounds = bounds_above(jnp.zeros(size).at[targets].add(abs(lax.stop_gradient(weights))))
        return Grids(bounds, np.zeros(0)).rounded(weights, targets), bounds
    dtype, totals = jnp.result_type(float), np.zeros(size)
    for part in chunks(len(weights)):
        totals += np.bincount(targets[part], np.abs(weights[part]), size)
    grids, rounded = Grids(bounds_above(totals), np.zeros(0)), np.empty(len(weights), dtype)
    for part in chunks(len(weights)):
        rounded[part] = grids.rounded(np.asarray(weights[part], dtype), targets[part])
    return rounded, grids.bounds


def summed_weights(weights: Numbers, targets: Numbers, size: int) -> Numbers:
    """The sum of the weights into each of `size` targets."""
    if not is_traced(weights):
        return np.bincount(np.asarray(targets), np.asarray(weights), size)
    weights, bounds = summable(weights, targets, size)
    grids = Grids(bounds, spacings_for(fan_in(targets, size)))
    targets = lax.optimization_barrier(targets)
    limbs = grids.limbs(weights, targets)
    return total_of(jnp.zeros((size, limbs.shape[1])).at[targets].add(limbs))


def total_of(limbs: Float[Array, "... limb"]) -> Array:
    """The float that is nearest to a sum in limbs."""
    return sum_exactly(jnp.unstack(limbs, axis=-1))[0]


def _digits() -> int:
    return _DIGITS[jnp.result_type(float).name]


def _on_grid(values: Numbers, spacing: Numbers) -> Numbers:
    if array_module(values, spacing) is np:
        return np.rint(values / spacing) * spacing
    plain = lax.stop_gradient(values)
    return jnp.rint(plain / spacing) * spacing + (values - plain)

"""The covariance of a record, with its gradient. The integrals over frequency are the host's."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxdelay._base import compiled, replace
from jaxdelay.linear._matrix import in_numpy
from jaxdelay.linear._quadrature import MOST_PANELS, differentiate, integrate
from jaxdelay.linear._spectra import Path


def covariance(path: Path, tolerance: float) -> Float[Array, "record record"]:
    """The covariance of the record, or NaN if its spectrum cannot be integrated."""
    corner = _corner(path)
    return _completed(path, corner, _integral(replace(path, mixing=None), corner, tolerance))


@compiled
def correlation(covariance: Float[Array, "record record"]) -> Float[Array, "record record"]:
    """A signal without variance has 0 with all others."""
    each = np.arange(len(covariance))
    variances = covariance[each, each]
    is_still = variances <= 1e-20 * variances.max()
    # Dividing by the largest first keeps the gradient within float32 for very weak noise.
    unit = lax.stop_gradient(jnp.where(is_still.all(), 1.0, variances.max()))
    scales = jnp.where(is_still, 0.0, jnp.where(is_still, 1.0, variances / unit) ** -0.5)
    is_diagonal = jnp.eye(len(scales), dtype=bool) & ~jnp.isnan(covariance)
    return jnp.where(is_diagonal, 1.0, covariance / unit * jnp.outer(scales, scales))


@compiled
def _corner(path: Path) -> Float[Array, ""]:
    """A frequency that is typical of the spectrum. As a power of two, it rarely moves the grid."""
    rate = abs(path.matrix.values).sum() / path.matrix.shape[0]
    if path.monitor is not None:
        rate = jnp.minimum(rate, abs(path.monitor.a).sum(axis=-1).mean())
    return 2 ** jnp.floor(jnp.log2(lax.stop_gradient(rate)))


@compiled
def _completed(path: Path, corner: Array, total: Array) -> Array:
    if path.is_rough:
        total = total + _rough_covariance(path, corner)
    total = path.mixed(path.mixed(total).T)
    return (total + total.T) / 2


def _rough_covariance(path: Path, corner: Array) -> Array:
    """The part that `integrate` leaves out, in which every variable is its own filtered noise.

    Two entries of the readout that share a variable add exp(-corner |difference of their delays|).
    In the order of their delays, that is a running sum.
    """
    readout, size = path.readout, path.readout.shape[0]
    white = jnp.concatenate([noise.d for noise in path.noise])
    powers = jax.ops.segment_sum(white**2, path.driven, readout.shape[1])
    order = jnp.lexsort((readout.delays, readout.columns))
    rows, columns, delays = readout.rows[order], readout.columns[order], readout.delays[order]
    values, is_same = readout.values[order], jnp.diff(columns, prepend=-1) == 0
    decays = is_same * jnp.exp(-corner * is_same * jnp.diff(delays, prepend=0))

    def add(earlier: Array, entry: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        row, value, decay = entry
        half = (decay * earlier).at[row].add(value / 2)
        return half.at[row].add(value / 2), value * half

    _, products = lax.scan(add, jnp.zeros(size), (rows, values, decays))
    half = jax.ops.segment_sum(products * powers[columns, None], rows, size)
    return (half + half.T) / (2 * corner)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _integral(path: Path, corner: Array, tolerance: float) -> Array:
    return _forward(path, corner, tolerance)[0]


def _forward(
    path: Path, corner: Array, tolerance: float
) -> tuple[Array, tuple[Path, Array, Array]]:
    shapes = [(path.readout.shape[0],) * 2, (MOST_PANELS, 2)]
    total, panels = in_numpy(functools.partial(integrate, tolerance), shapes, path, corner)
    return total, (path, corner, panels)


def _backward(_: float, kept: tuple[Path, Array, Array], cotangent: Array) -> tuple[Path, None]:
    floats, structure = jax.tree.flatten(eqx.filter(kept[0], eqx.is_inexact_array))
    gradients = in_numpy(differentiate, [x.shape for x in floats], *kept, cotangent)
    return jax.tree.unflatten(structure, gradients), None


_integral.defvjp(_forward, _backward)

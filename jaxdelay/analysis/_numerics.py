"""Array helpers whose gradients stay finite where the textbook formula divides by zero.

Each guard tests for the degenerate case and never for its opposite. NaN fails every test, so it
takes the ordinary branch and reaches the result.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact


def safe_sqrt(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The square root, with a gradient of zero at zero."""
    zero = x < jnp.finfo(x.dtype).tiny
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, x)))


def safe_divide(x: Float[Array, "*shape"], y: Float[Array, "*#shape"]) -> Float[Array, "*shape"]:
    """The ratio to a non-negative `y`, or zero where `y` is too small to differentiate through."""
    zero = y < jnp.finfo(y.dtype).tiny ** 0.5
    return jnp.where(zero, 0, x / jnp.where(zero, 1, y))


def centre(series: Float[Array, "time *rest"]) -> Float[Array, "time *rest"]:
    """Removes the mean over time, leaving exactly zero of a constant."""
    # The mean of a constant is rounded, and the remainder would pass for a signal.
    shifted = series - jax.lax.stop_gradient(series[:1])
    return shifted - shifted.mean(axis=0, keepdims=True)


def rescale(series: Float[Array, "time *rest"]) -> Float[Array, "time *rest"]:
    """Centres each series and scales it into [-1, 1], so that its squares stay in range.

    The scale carries no gradient, which is exact for the measures that do not depend on it.
    """
    centred = centre(series)
    return safe_divide(centred, jax.lax.stop_gradient(abs(centred).max(axis=0, keepdims=True)))


def gram(columns: Inexact[Array, "row column"]) -> Inexact[Array, "column column"]:
    """The inner products of all pairs of columns."""
    # By default a GPU multiplies float32 matrices to three digits only.
    return jnp.matmul(columns.conj().T, columns, precision="highest")


def upper_triangle(matrix: Float[Array, "size size"]) -> Float[Array, " pair"]:
    """The entries above the diagonal, row by row."""
    return matrix[jnp.triu_indices(len(matrix), k=1)]


def filled_triangle(matrix: Float[Array, "size size"]) -> Float[Array, " pair"]:
    """The entries above the diagonal, or those below it if the others are all 0 or all NaN."""
    upper = upper_triangle(matrix)
    is_blank = (upper == 0).all() | jnp.isnan(upper).all()
    return jnp.where(is_blank, upper_triangle(matrix.T), upper)


def windows(
    series: Float[Array, "time *node"], length: int, stride: int
) -> Float[Array, "window length *node"]:
    """Every stretch of `length` samples that starts at a multiple of `stride`."""
    starts = jnp.arange(0, len(series) - length + 1, stride)
    return jax.vmap(lambda start: jax.lax.dynamic_slice_in_dim(series, start, length))(starts)


def along_time(
    values: Float[Array, " time"], series: Inexact[Array, "time *node"]
) -> Float[Array, "time ..."]:
    """Shapes one value for each sample so that it broadcasts against `series`."""
    return values.reshape(-1, *[1] * (series.ndim - 1))

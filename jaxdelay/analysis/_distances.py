"""Distances between two distributions, such as the entries of two FCD matrices."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxdelay.analysis._checks import as_real, as_square
from jaxdelay.analysis._numerics import filled_triangle


def ks_distance(a: Float[ArrayLike, "..."], b: Float[ArrayLike, "..."]) -> Float[Array, ""]:
    r"""The Kolmogorov-Smirnov distance, the usual score of FC dynamics (Deco et al. 2017).

    $D = \max_x |F_a(x) - F_b(x)|$ for the empirical distribution functions $F$, as
    `scipy.stats.ks_2samp`. It moves in steps, so its gradient is zero: fit `wasserstein_distance`.

    Each argument is a vector of samples, or a square matrix whose entries above the diagonal are
    the samples, or those below it if only they are filled. Their sizes may differ.
    """
    a, b = _sorted_samples(a, "a"), _sorted_samples(b, "b")
    pooled = jnp.concatenate([a, b])

    def distribution(samples: Float[Array, " sample"]) -> Float[Array, " pooled"]:
        return jnp.searchsorted(samples, pooled, side="right").astype(pooled.dtype) / len(samples)

    distance = abs(distribution(a) - distribution(b)).max()
    return jnp.where(jnp.isnan(pooled).any(), jnp.nan, distance)


def wasserstein_distance(
    a: Float[ArrayLike, "..."], b: Float[ArrayLike, "..."]
) -> Float[Array, ""]:
    r"""The earth mover's distance: a counterpart of `ks_distance` that has a gradient.

    $W = \int |F_a(x) - F_b(x)| dx = \int_0^1 |F_a^{-1}(q) - F_b^{-1}(q)| dq$ (Vallender 1974), in
    the units of the samples, as `scipy.stats.wasserstein_distance`. It is continuous in the
    samples, and pulls them together even when the two distributions do not overlap.

    The arguments are those of `ks_distance`.
    """
    a, b = _sorted_samples(a, "a"), _sorted_samples(b, "b")
    # Both quantile functions are steps. In units of 1 / (n m), they jump at whole numbers.
    n, m = len(a), len(b)
    starts = np.union1d(np.arange(n) * m, np.arange(m) * n)
    widths = np.diff(starts, append=n * m) / (n * m)
    gaps = a[starts // m] - b[starts // n]
    # Unlike `abs`, this has a gradient of zero where the distributions already agree.
    return jnp.sum(jnp.asarray(widths, gaps.dtype) * jnp.sign(gaps) * gaps)


def _sorted_samples(values: ArrayLike, name: str) -> Float[Array, " sample"]:
    samples = as_real(values, name)
    if samples.ndim != 1:
        samples = filled_triangle(as_square(samples, name, min_size=2))
    if samples.size == 0:
        raise ValueError(f"`{name}` is empty. Pass at least one sample.")
    return jnp.sort(samples)

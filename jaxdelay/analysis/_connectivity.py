"""Functional connectivity (FC) and its dynamics (FCD)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxdelay._base import Need, check_fits
from jaxdelay.analysis._checks import as_positive, as_series, as_square, check_pairs, count_samples
from jaxdelay.analysis._numerics import (
    filled_triangle,
    gram,
    rescale,
    safe_divide,
    safe_sqrt,
    upper_triangle,
    windows,
)


def functional_connectivity(series: Float[ArrayLike, "time node"]) -> Float[Array, "node node"]:
    r"""The Pearson correlation over time of every pair of nodes (Friston 1994).

    $FC_{ij} = \mathrm{cov}(x_i, x_j) / (\sigma_i \sigma_j)$, as `numpy.corrcoef(series.T)`.
    A constant node has correlation 0 with every other, and the diagonal is always 1.
    """
    series = as_series(series, "series")
    check_pairs(series, "series", 3)
    return _correlate_columns(series)


def fc_correlation(
    a: Float[ArrayLike, "node node"], b: Float[ArrayLike, "node node"]
) -> Float[Array, ""]:
    """The Pearson correlation of two matrices over their entries above the diagonal.

    This is the usual score of a simulated FC against a measured one (Honey et al. 2009). It is 0
    if the entries of either matrix are all equal. A matrix may have only one triangle filled.
    """
    a, b = as_square(a, "a", min_size=3), as_square(b, "b", min_size=3)
    if a.shape != b.shape:
        raise ValueError(
            f"`a` has {len(a)} nodes and `b` has {len(b)}. Select the same regions, in the same "
            "order, from both."
        )
    return _correlate_columns(jnp.stack([filled_triangle(a), filled_triangle(b)], axis=1))[0, 1]


def fc_dynamics(
    series: Float[ArrayLike, "time node"], period: float, *, window: float, stride: float
) -> Float[Array, "window window"]:
    r"""How alike the FC is between every two sliding windows (Hansen et al. 2015).

    $FCD_{ab} = \mathrm{corr}(FC^{(a)}, FC^{(b)})$ over the entries above the diagonal. Compare two
    results with `ks_distance` or `wasserstein_distance`.

    Args:
        series: The signals of three or more nodes.
        period: The time between samples, in ms.
        window: The length of a window in ms, rounded to whole samples.
        stride: The time from one window to the next in ms, rounded to whole samples.
    """
    series = as_series(series, "series")
    if series.shape[1] < 3:
        raise ValueError(
            f"`series` has shape {series.shape}, but FC dynamics needs at least 3 nodes along "
            "the second axis. Record more nodes."
        )
    period = as_positive(period, "period", "ms")
    length = count_samples(window, period, "window", least=2, most=len(series))
    step = count_samples(stride, period, "stride", least=1)
    count = (len(series) - length) // step + 1
    nodes, remedy = series.shape[1], "Lengthen `stride`, and check that time is the first axis."
    size = 3 * series.dtype.itemsize * count * (count + nodes * (nodes + length))
    check_fits([Need(size, f"The FC of {nodes:,} nodes in {count:,} windows", remedy)])
    matrices = jax.vmap(_correlate_columns)(windows(series, length, step))
    return _correlate_columns(jax.vmap(upper_triangle, out_axes=1)(matrices))


def _correlate_columns(columns: Float[Array, "row column"]) -> Float[Array, "column column"]:
    scaled = rescale(columns)
    unit = safe_divide(scaled, safe_sqrt(jnp.sum(scaled**2, axis=0, keepdims=True)))
    return jnp.fill_diagonal(jnp.clip(gram(unit), -1, 1), 1, inplace=False)

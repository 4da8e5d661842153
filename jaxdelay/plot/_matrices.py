"""Figures of region-by-region matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from jaxdelay.analysis import fc_correlation
from jaxdelay.plot._axes import as_floats, axes_or_new, colour_map, label_ticks, literal, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

    from jaxdelay.connectome import Connectome

_QUANTITIES = {"weights": "weight", "lengths": "length (mm)"}
_MOST_CELLS = 500


def connectome(
    connectome: Connectome,
    ax: Axes | None = None,
    *,
    show: Literal["weights", "lengths"] = "weights",
    log: bool = False,
) -> Axes:
    """Draws a connectome as a matrix, with targets down the side and zeros left white.

    Past 500 regions, a cell shows the mean non-zero entry of a block of regions.

    Args:
        connectome: The connectome, dense or sparse.
        ax: The axes to draw on; by default those of a new figure.
        show: Whether to draw the `"weights"` or the `"lengths"`.
        log: Whether the colour scale is logarithmic, which suits weights from tractography.
    """
    if show not in _QUANTITIES:
        raise ValueError(f"`show` must be 'weights' or 'lengths', but is {show!r}.")
    matrix = getattr(connectome, show, None)
    if matrix is None:
        raise ValueError(
            f"This {type(connectome).__name__} has no {show}. Pass a Connectome(weights, lengths)."
        )
    cells, block = _block_means(scipy.sparse.coo_array(matrix, dtype=float))
    signed = bool((cells < 0).any())
    if log and (signed or np.isnan(cells).all()):
        raise ValueError(f"A logarithmic scale needs positive {show}. Pass log=False.")

    ax = axes_or_new(ax, (8.0, 7.2))
    style: dict[str, Any] = {"cmap": colour_map("viridis", "white"), "norm": "log" if log else None}
    if signed:
        limit = np.nanmax(abs(cells))
        style = {"cmap": colour_map("coolwarm", "white"), "vmin": -limit, "vmax": limit}
    image = _draw_matrix(ax, cells, matrix.shape[0], block, **style)
    _add_colour_bar(ax, image, _QUANTITIES[show])
    ax.set(xlabel="source", ylabel="target")
    _label_regions(ax, connectome.labels)
    return ax


def fc_comparison(
    simulated: Float[ArrayLike, "node node"],
    empirical: Float[ArrayLike, "node node"],
    ax: Sequence[Axes] | None = None,
    *,
    labels: Sequence[str] | None = None,
    titles: tuple[str, str] = ("simulated", "empirical"),
) -> tuple[Axes, Axes]:
    """Draws two FC matrices side by side on one colour scale, with their `fc_correlation`.

    The scale is symmetric about zero and spans the entries off the diagonal. NaN is grey.

    Args:
        simulated: The matrix on the left.
        empirical: The matrix on the right.
        ax: A pair of axes to draw on; by default those of a new figure.
        labels: The name of each region.
        titles: The headings of the two panels.
    """
    remedy = "Pass a matrix, such as the functional_connectivity of a recording's `.values`."
    first = as_floats(simulated, "simulated", remedy)
    second = as_floats(empirical, "empirical", remedy)
    if first.ndim != 2 or first.shape != second.shape or len(first) != first.shape[1]:
        raise ValueError(
            f"The matrices have shapes {first.shape} and {second.shape}, but both must be "
            "[node, node]. Pass the functional_connectivity of the same regions."
        )
    size = len(first)
    if labels is not None and len(labels) != size:
        raise ValueError(f"There are {len(labels)} labels for {size} regions. Give one for each.")
    if isinstance(titles, str) or len(titles) != 2:
        raise ValueError(f"`titles` is {titles!r}. Pass a pair of strings, one for each matrix.")
    score = f" (r = {float(fc_correlation(first, second)):.2f})" if size > 2 else ""
    between = np.stack([first, second])[:, ~np.eye(size, dtype=bool)]
    limit = abs(between[np.isfinite(between)]).max(initial=0) or 1

    left, right = _pair_or_new(ax)
    for panel, matrix in ((left, first), (right, second)):
        image = _draw_matrix(
            panel, matrix, size, cmap=colour_map("RdBu_r"), vmin=-limit, vmax=limit
        )
        panel.set(xlabel="region", ylabel="region")
        _label_regions(panel, labels)
    left.set_title(literal(titles[0]) + score)
    right.set_title(literal(titles[1]))
    _add_colour_bar(right, image, "correlation")
    return left, right


def _block_means(matrix: "scipy.sparse.coo_array") -> tuple[Float[np.ndarray, "cell cell"], int]:
    """The mean non-zero entry of each block, or NaN, and the number of regions along a block."""
    block = math.ceil(matrix.shape[0] / _MOST_CELLS)
    sums, counts = np.zeros((2, *[math.ceil(matrix.shape[0] / block)] * 2))
    cells = (matrix.row // block, matrix.col // block)
    np.add.at(sums, cells, matrix.data)
    np.add.at(counts, cells, matrix.data != 0)
    return sums / np.where(counts == 0, np.nan, counts), block


def _draw_matrix(
    ax: Axes, cells: Float[np.ndarray, "cell cell"], size: int, block: int = 1, **style: Any
) -> AxesImage:
    """Draws cells of `block` regions each, on axes that count the `size` regions."""
    end = len(cells) * block - 0.5
    image = ax.imshow(cells, origin="upper", extent=(-0.5, end, end, -0.5), **style)
    ax.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5))
    ax.locator_params(integer=True)
    return image


def _add_colour_bar(ax: Axes, image: AxesImage, label: str) -> None:
    # An inset keeps the bar as tall as the matrix, and two panels the same size.
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label)


def _label_regions(ax: Axes, labels: Sequence[str] | None) -> None:
    # Regions that are only numbered read best with Matplotlib's own round ticks.
    if labels is not None and any(label != str(index) for index, label in enumerate(labels)):
        for axis in (ax.xaxis, ax.yaxis):
            label_ticks(axis, np.arange(len(labels)), labels)


def _pair_or_new(ax: Sequence[Axes] | None) -> tuple[Axes, Axes]:
    if ax is None:
        ax = pyplot().subplots(1, 2, figsize=(12.0, 5.8), layout="compressed")[1]
    if np.shape(np.asarray(ax, object)) != (2,):
        raise ValueError(
            "`ax` must be a pair of axes, one for each matrix. Pass those of plt.subplots(1, 2)."
        )
    return axes_or_new(ax[0]), axes_or_new(ax[1])

"""The figure of a parameter sweep."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxdelay.plot._axes import MISSING_COLOUR, axes_or_new, colour_map, literal, pyplot, with_units

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import DataArray

_MOST_TICKS = 10
_WIDEST_STEP_RATIO = 20


class _Grid(NamedTuple):
    """Where the values of one parameter go along an axis."""

    title: str
    centres: Float[np.ndarray, " point"]
    scale: Literal["linear", "log"] = "linear"
    labels: list[str] | None = None


def sweep_map(
    result: DataArray,
    ax: Axes | None = None,
    *,
    label: str | None = None,
    cmap: str = "viridis",
    limits: tuple[float, float] | None = None,
) -> Axes:
    """Draws a sweep over two parameters as a map, or over one as a line.

    The first parameter runs along x. Repeats are averaged, and a line gets a band of one standard
    deviation. A point is grey if any of its repeats is not finite.

    A log-spaced grid gets a logarithmic axis. One that fits neither scale, such as 0, 0.01, 1, 100,
    gets cells of equal width at 0, 1, 2, ..., labelled with their values.

    Args:
        result: What `sweep` returned.
        ax: The axes to draw on; by default those of a new figure.
        label: What was measured; by default the name and units of `result`.
        cmap: The name of a Matplotlib colour map.
        limits: The lowest and highest value to show; by default those of the data.
    """
    mean, spread = _over_repeats(_as_grid(result))
    title = with_units(result.name or "value", result.attrs.get("units"))
    title = title if label is None else literal(label)
    grids = [_lay_out(mean[dim]) for dim in mean.dims]

    ax = axes_or_new(ax)
    for grid, axis, set_scale in zip(
        grids, (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale), strict=False
    ):
        set_scale(grid.scale)
        axis.set_label_text(grid.title)
        if grid.labels is not None:
            every = math.ceil(len(grid.labels) / _MOST_TICKS)
            axis.set_ticks(grid.centres[::every], grid.labels[::every])

    if len(grids) == 1:
        _draw_line(ax, grids[0], mean.values, spread.values)
        ax.set(ylabel=title, ylim=limits)
    else:
        low, high = (None, None) if limits is None else limits
        edges = [_cell_edges(grid) for grid in grids]
        mesh = ax.pcolormesh(*edges, mean.values.T, cmap=colour_map(cmap), vmin=low, vmax=high)
        ax.figure.colorbar(mesh, ax=ax, label=title)
    if mean.isnull().any():
        key = pyplot().Rectangle((0, 0), 1, 1, color=MISSING_COLOUR)
        ax.legend([key], ["not finite"], loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _as_grid(result: DataArray) -> DataArray:
    """The result over one or two ascending parameters, and any repeats."""
    if not hasattr(result, "dims") or hasattr(result, "data_vars"):
        raise ValueError(
            f"`result` is a {type(result).__name__}, but must be the DataArray of a sweep. "
            "From a Dataset, pick one measure with result[name]."
        )
    swept = [dim for dim in result.dims if dim != "repeat"]
    varied = [dim for dim in swept if result.sizes[dim] > 1] or swept[:1]
    if len(varied) not in (1, 2) or result.size == 0:
        raise ValueError(
            f"A sweep map shows one or two parameters, but the result has {dict(result.sizes)}. "
            "Fix any others with result.sel(...), or average over them with result.mean(...)."
        )
    result = result.squeeze([dim for dim in swept if dim not in varied])
    return result.sortby([dim for dim in varied if result[dim].dtype.kind in "fiu"])


def _over_repeats(result: DataArray) -> tuple[DataArray, DataArray]:
    """The mean and the standard deviation, which are NaN wherever a repeat is not finite."""
    finite = result.astype(float).where(np.isfinite(result))
    if "repeat" not in finite.dims:
        finite = finite.expand_dims("repeat")
    return finite.mean("repeat", skipna=False), finite.std("repeat", skipna=False)


def _lay_out(coordinate: DataArray) -> _Grid:
    title = with_units(coordinate.name, coordinate.attrs.get("units"))
    values, places = coordinate.values, np.arange(coordinate.size, dtype=float)
    if values.dtype.kind not in "fiu":
        return _Grid(title, places, labels=[literal(value) for value in values])

    values = values.astype(float)
    linear = _step_ratio(values)
    logarithmic = _step_ratio(np.log(values)) if values[0] > 0 else math.inf
    if min(linear, logarithmic) > _WIDEST_STEP_RATIO:
        return _Grid(title, places, labels=[f"{value:.3g}" for value in values])
    return _Grid(title, values, "log" if 2 * logarithmic < linear else "linear")


def _step_ratio(values: Float[np.ndarray, " point"]) -> float:
    """The longest step over the shortest: 1 for an even grid."""
    steps = np.diff(values)
    if steps.size == 0 or not np.isfinite(values).all() or steps.min() <= 0:
        return math.inf
    return float(steps.max() / steps.min())


def _cell_edges(grid: _Grid) -> Float[np.ndarray, " point+1"]:
    """Edges halfway between the points, on the scale of the axis."""
    centres = np.log(grid.centres) if grid.scale == "log" else grid.centres
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    edges = (padded[:-1] + padded[1:]) / 2
    return np.exp(edges) if grid.scale == "log" else edges


def _draw_line(
    ax: Axes, grid: _Grid, mean: Float[np.ndarray, " point"], spread: Float[np.ndarray, " point"]
) -> None:
    (line,) = ax.plot(grid.centres, mean, marker=".")
    band = (mean - spread, mean + spread)
    ax.fill_between(grid.centres, *band, color=line.get_color(), alpha=0.25, linewidth=0)
    edges = _cell_edges(grid)
    for point in np.flatnonzero(np.isnan(mean)):
        ax.axvspan(edges[point], edges[point + 1], color=MISSING_COLOUR, linewidth=0)

"""What the figures share: finding Matplotlib, and writing the user's words on axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.colors import Colormap

MISSING_COLOUR = "0.65"
_LINE_SPACING = 1.15
_SMALLEST_FONT = 5.0


def pyplot() -> ModuleType:
    """Imports Matplotlib, or says how to get it."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "jaxdelay.plot needs Matplotlib. Install it with: pip install 'jaxdelay[plot]'"
        ) from error
    return pyplot


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    """The caller's axes, or those of a new figure of `size` inches."""
    if ax is None:
        return pyplot().subplots(figsize=size, layout="compressed")[1]
    if not isinstance(ax, pyplot().Axes):
        raise ValueError(
            f"`ax` must be one Matplotlib Axes, but is a {type(ax).__name__}. "
            "Pass one of the axes from plt.subplots, or leave it out for a new figure."
        )
    return ax


def as_floats(values: object, name: str, remedy: str) -> Float[np.ndarray, "..."]:
    """Brings real numbers to the host, or says what to pass instead."""
    array = np.asarray(values)
    if not np.can_cast(array.dtype, float, "same_kind"):
        found = type(values).__name__ if array.dtype == object else array.dtype
        raise ValueError(f"`{name}` must hold real numbers, but got {found}. {remedy}")
    return array.astype(float)


def colour_map(name: str, missing: str = MISSING_COLOUR) -> Colormap:
    """A Matplotlib colour map that paints masked values in a colour of their own."""
    return pyplot().get_cmap(name).with_extremes(bad=missing)


def literal(text: object) -> str:
    """Escapes the user's text, which Matplotlib would read as mathematics between two `$`."""
    return str(text).replace("$", r"\$") if pyplot().rcParams["text.parse_math"] else str(text)


def legend_entry(text: object) -> str:
    """The user's text for a legend, which leaves out whatever starts with an underscore."""
    entry = literal(text)
    return f" {entry}" if entry.startswith("_") else entry


def with_units(name: object, units: object | None) -> str:
    """An axis title such as `speed (mm/ms)`."""
    return literal(f"{name} ({units})" if units else name)


def span_x(ax: Axes, first: float, last: float) -> None:
    """Keeps a range in view, where Matplotlib would stop at the last finite value."""
    ax.update_datalim([(first, 0), (last, 0)], updatey=False)


def label_ticks(axis: Axis, positions: Float[np.ndarray, " tick"], labels: Sequence[str]) -> None:
    """Writes the labels as large as they fit, and skips some rather than make them illegible."""
    ax = axis.axes
    horizontal = axis is ax.xaxis
    ax.apply_aspect()
    points = (ax.bbox.width if horizontal else ax.bbox.height) * 72 / ax.figure.dpi
    fitting = points / (_LINE_SPACING * len(labels))
    # Atlases often alternate left and right, and an even step would name one hemisphere only.
    every = math.ceil(_SMALLEST_FONT / fitting) | 1
    axis.set_ticks(positions[::every], [literal(label) for label in labels[::every]])
    axis.set_tick_params(
        labelsize=min(max(_SMALLEST_FONT, 0.8 * fitting * every), pyplot().rcParams["font.size"]),
        labelrotation=90 if horizontal else 0,
        length=2,
    )

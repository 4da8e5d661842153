"""The figure of a recording over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from jaxdelay.plot._axes import (
    as_floats,
    axes_or_new,
    label_ticks,
    legend_entry,
    span_x,
    with_units,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxdelay.simulation import Recording

_LONGEST_LEGEND = 10


def time_series(
    recording: Recording,
    ax: Axes | None = None,
    *,
    nodes: Sequence[int | str] | None = None,
    units: str | None = None,
    stacked: bool = True,
) -> Axes:
    """Draws a recording against time in ms.

    Args:
        recording: What one monitor recorded, `run[name]`.
        ax: The axes to draw on; by default those of a new figure.
        nodes: The labels or indices of the nodes to draw; by default all of them.
        units: The units of the recorded values, for the axis title.
        stacked: Whether several traces are drawn one below another, on one scale and each about
            its own mean. Otherwise they are drawn over each other at their true values.
    """
    times, values, labels = _unpack(recording)
    if nodes is not None:
        chosen = _find_nodes(nodes, labels)
        values, labels = values[:, chosen], [labels[node] for node in chosen]

    ax = axes_or_new(ax, (8.0, float(np.clip(0.1 * len(labels), 4.0, 8.0)) if stacked else 4.0))
    title = with_units(recording.name, units)
    if stacked and len(labels) > 1:
        spacing = _draw_stacked(ax, times, values, labels)
        title += f", traces {spacing:g} apart"
    else:
        lines = ax.plot(times, values, linewidth=1.0)
        if len(labels) <= _LONGEST_LEGEND and (len(labels) > 1 or nodes is not None):
            names = [legend_entry(label) for label in labels]
            ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.set(xlabel="time (ms)", ylabel=title)
    span_x(ax, times[0], times[-1])
    ax.margins(x=0)
    return ax


def _unpack(
    recording: Recording,
) -> tuple[Float[np.ndarray, " time"], Float[np.ndarray, "time node"], list[str]]:
    if not all(hasattr(recording, field) for field in ("values", "times", "labels", "name")):
        raise ValueError(
            f"`recording` is a {type(recording).__name__}. Pass what one monitor recorded, "
            "run[name], which carries its times and labels."
        )
    times = np.asarray(recording.times, float)
    values = as_floats(recording.values, "recording", "Record a real quantity.")
    if values.ndim not in (1, 2) or times.shape != values.shape[:1] or values.size == 0:
        raise ValueError(
            f"The recording has values of shape {values.shape} at times of shape {times.shape}, "
            "but must be [time, node] or [time], and not empty. Plot one run of a batch at a time."
        )
    values = values.reshape(len(times), -1)
    labels = range(values.shape[1]) if recording.labels is None else recording.labels
    if len(labels) != values.shape[1]:
        raise ValueError(
            f"The recording has {len(labels)} labels for {values.shape[1]} nodes. "
            "Give one for each, or None."
        )
    return times, values, [str(label) for label in labels]


def _find_nodes(nodes: Sequence[int | str], labels: list[str]) -> list[int]:
    def find(node: int | str) -> int:
        if isinstance(node, str):
            if node in labels:
                return labels.index(node)
        elif np.asarray(node).dtype.kind in "iu" and -len(labels) <= node < len(labels):
            return int(node)
        raise ValueError(
            f"The recording has no node {node!r}. Give an index below {len(labels)}, or one of "
            f"its labels: {', '.join(labels[:8])}{', ...' if len(labels) > 8 else '.'}"
        )

    if isinstance(nodes, str) or np.ndim(nodes) != 1 or len(nodes) == 0:
        raise ValueError(f"`nodes` is {nodes!r}. Pass a list of one or more labels or indices.")
    if np.asarray(nodes).dtype == bool:
        raise ValueError("`nodes` is a mask. Pass its indices, numpy.flatnonzero(mask).")
    return [find(node) for node in nodes]


def _draw_stacked(
    ax: Axes,
    times: Float[np.ndarray, " time"],
    values: Float[np.ndarray, "time node"],
    labels: list[str],
) -> float:
    """Draws the first trace on top, and returns the distance from one baseline to the next."""
    finite = np.ma.masked_invalid(values)
    centred = finite - finite.mean(axis=0)
    ranges = np.ma.ptp(centred, axis=0).filled(0)
    # The median keeps one diverging node from flattening all the others.
    typical = np.median(ranges[ranges > 0]) if ranges.any() else 1.0
    spacing = float(f"{1.2 * typical:.2g}")
    baselines = -spacing * np.arange(len(labels))
    ax.plot(times, centred + baselines, color="C0", linewidth=0.7)
    ax.set_ylim(baselines[-1] - spacing, spacing)
    label_ticks(ax.yaxis, baselines, labels)
    return spacing

"""The figure of a population's spikes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxdelay.analysis import checked, chosen
from jaxdelay.plot._axes import axes_or_new, span_x
from jaxdelay.simulation import SpikeRecording
from jaxdelay.stimuli import Nodes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def raster(spikes: SpikeRecording, ax: Axes | None = None, *, nodes: Nodes | None = None) -> Axes:
    """Draws a tick for each spike, at its time and its neuron's index.

    Args:
        spikes: What a `Spikes` monitor recorded.
        ax: The axes to draw on; by default those of a new figure.
        nodes: The indices or labels of the neurons to show, by default all.
    """
    shown = chosen(checked(spikes), nodes)
    is_shown, low, high = np.isin(spikes.indices, shown), shown.min() - 0.5, shown.max() + 0.5
    ax = axes_or_new(ax, (6.4, 4.0))
    row = ax.bbox.height * 72 / ax.figure.dpi / (high - low)
    ax.plot(
        spikes.times[is_shown],
        spikes.indices[is_shown],
        "|",
        markersize=np.clip(0.8 * row, 1, 12),
        markeredgewidth=0.8,
        rasterized=True,
    )
    span_x(ax, *spikes.span)
    ax.margins(x=0)
    ax.set(xlabel="time (ms)", ylabel="neuron", ylim=(low, high))
    ax.locator_params(axis="y", integer=True)
    return ax

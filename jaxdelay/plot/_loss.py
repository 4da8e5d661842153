"""The figure of a fit's progress."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import ArrayLike, Float

from jaxdelay.plot._axes import as_floats, axes_or_new, legend_entry, span_x

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxdelay.fitting import Fit


def loss_curve(
    fit: Fit | Float[ArrayLike, " step"], ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """Draws the loss at each step of a fit.

    The axis is logarithmic if the losses are positive and span more than a factor of ten. Steps
    whose loss is not finite are marked with crosses along the top.

    Args:
        fit: What `fit` returned, or the losses themselves.
        ax: The axes to draw on; by default those of a new figure.
        label: A name for the legend, to tell several fits apart on the same axes.
    """
    losses = as_floats(getattr(fit, "losses", fit), "fit", "Pass what `fit` returned.")
    if losses.ndim != 1:
        raise ValueError(
            f"The losses must have shape [step], but have shape {losses.shape}. "
            "Pass one fit at a time, with the same `ax` to compare them."
        )

    ax = axes_or_new(ax, (6.4, 4.0))
    (line,) = ax.plot(losses, label=None if label is None else legend_entry(label))
    # Earlier curves count too: a logarithmic axis would hide their negative losses.
    drawn = np.concatenate([np.asarray(curve.get_ydata(), float) for curve in ax.lines])
    drawn = drawn[np.isfinite(drawn)]
    ax.set_yscale("log" if drawn.size and 0 < 10 * drawn.min() < drawn.max() else "linear")
    ax.set(xlabel="step", ylabel="loss")
    ax.locator_params(axis="x", integer=True)

    failed = np.flatnonzero(~np.isfinite(losses))
    if failed.size:
        span_x(ax, 0, len(losses) - 1)
        ax.scatter(
            failed,
            np.full(failed.size, 0.97),
            marker="x",
            color=line.get_color(),
            transform=ax.get_xaxis_transform(),
            label="not finite" if label is None else f"{legend_entry(label)}: not finite",
        )
    if label is not None or failed.size:
        ax.legend(frameon=False)
    return ax

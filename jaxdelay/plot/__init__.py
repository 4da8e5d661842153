"""Figures of connectomes, surfaces, runs, sweeps and fits.

Each function draws on the `ax` it is given, or on a new figure, and returns the Matplotlib axes.
Matplotlib comes with the `plot` extra, and is imported when the first figure is drawn.
"""

from jaxdelay.plot._loss import loss_curve
from jaxdelay.plot._matrices import connectome, fc_comparison
from jaxdelay.plot._raster import raster
from jaxdelay.plot._series import time_series
from jaxdelay.plot._surface import surface
from jaxdelay.plot._sweep import sweep_map

__all__ = [
    "connectome",
    "fc_comparison",
    "loss_curve",
    "raster",
    "surface",
    "sweep_map",
    "time_series",
]

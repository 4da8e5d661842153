"""The one call that runs a network, and what it gives back."""

from jaxdelay.simulation._checks import checked_lags
from jaxdelay.simulation._compiled import as_opaque, run_compiled
from jaxdelay.simulation._events import prepare
from jaxdelay.simulation._results import Recording, Run
from jaxdelay.simulation._simulate import simulate
from jaxdelay.simulation._spikes import SpikeRecording

__all__ = [
    "Recording",
    "Run",
    "SpikeRecording",
    "as_opaque",
    "checked_lags",
    "prepare",
    "run_compiled",
    "simulate",
]

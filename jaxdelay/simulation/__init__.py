"""The one call that runs a network, and what it gives back."""

from jaxdelay.simulation._results import Recording, Run
from jaxdelay.simulation._simulate import simulate
from jaxdelay.simulation._spikes import SpikeRecording
from jaxdelay.simulation._studies import DIVERGED, Study

__all__ = ["DIVERGED", "Recording", "Run", "SpikeRecording", "Study", "simulate"]

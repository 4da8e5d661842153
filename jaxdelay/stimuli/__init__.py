"""Signals from outside the network."""

from jaxdelay.stimuli._base import AbstractStimulus, Step
from jaxdelay.stimuli._function import Function
from jaxdelay.stimuli._nodes import (
    Chosen as Chosen,
    Nodes as Nodes,
    as_nodes as as_nodes,
    node_indices as node_indices,
)
from jaxdelay.stimuli._pulse import Pulse
from jaxdelay.stimuli._sampled import Sampled
from jaxdelay.stimuli._sinusoid import Sinusoid
from jaxdelay.stimuli._tvb_waveform import WAVEFORMS as WAVEFORMS, TvbWaveform as TvbWaveform

__all__ = ["AbstractStimulus", "Function", "Pulse", "Sampled", "Sinusoid", "Step"]

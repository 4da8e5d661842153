"""Signals from outside the network."""

from jaxdelay.stimuli._base import AbstractStimulus, Step
from jaxdelay.stimuli._function import Function
from jaxdelay.stimuli._pulse import Pulse
from jaxdelay.stimuli._sampled import Sampled
from jaxdelay.stimuli._sinusoid import Sinusoid

__all__ = ["AbstractStimulus", "Function", "Pulse", "Sampled", "Sinusoid", "Step"]

"""Signals from outside the network."""

from jaxdelay.stimuli._base import AbstractStimulus, Step

__all__ = ["AbstractStimulus", "Step"]

"""Evaluates a function of a network over many values of its parameters."""

from jaxdelay.sweeping._sweep import sweep

__all__ = ["sweep"]

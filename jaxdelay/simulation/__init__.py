"""The one call that runs a network, and what it gives back."""

from jaxdelay.simulation._results import Recording, Run
from jaxdelay.simulation._simulate import simulate

__all__ = ["Recording", "Run", "simulate"]

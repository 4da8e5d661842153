"""Random forces on the variables."""

from jaxdelay.noise._kinds import AbstractNoise, Additive, Multiplicative, OrnsteinUhlenbeck
from jaxdelay.noise._poisson import Poisson

__all__ = ["AbstractNoise", "Additive", "Multiplicative", "OrnsteinUhlenbeck", "Poisson"]

"""Random forces on the variables."""

from jaxdelay.noise._kinds import AbstractNoise, Additive, Multiplicative, OrnsteinUhlenbeck

__all__ = ["AbstractNoise", "Additive", "Multiplicative", "OrnsteinUhlenbeck"]

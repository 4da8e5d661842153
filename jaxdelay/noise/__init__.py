"""Random forces on the variables."""

from jaxdelay.noise._draws import (
    normal as normal,
    stream_key as stream_key,
    uniform as uniform,
    uniform_array as uniform_array,
)
from jaxdelay.noise._kinds import AbstractNoise, Additive, Multiplicative, OrnsteinUhlenbeck
from jaxdelay.noise._poisson import Poisson

__all__ = ["AbstractNoise", "Additive", "Multiplicative", "OrnsteinUhlenbeck", "Poisson"]

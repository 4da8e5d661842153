"""Random forces on the variables."""

from jaxdelay.noise._draws import (
    normal as normal,
    stream_key as stream_key,
    uniform as uniform,
    uniform_array as uniform_array,
)
from jaxdelay.noise._kinds import AbstractNoise, Additive, Multiplicative, OrnsteinUhlenbeck
from jaxdelay.noise._poisson import Poisson
from jaxdelay.noise._tvb_noise import TvbNoise as TvbNoise

__all__ = ["AbstractNoise", "Additive", "Multiplicative", "OrnsteinUhlenbeck", "Poisson"]

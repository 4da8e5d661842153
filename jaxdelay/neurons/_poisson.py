"""Spikes at random."""

from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import as_numbers
from jaxdelay.models import Values
from jaxdelay.neurons._base import AbstractSource


@final
class Poisson(AbstractSource):
    """Neurons that fire independently at `rate + drive` Hz, or not at all where that is negative.

    Each fires in a step with a probability of its rate times `dt`. Above one spike a step the mean
    rate stays right, but the train becomes regular; `noise.Poisson` stands for many trains at once.
    The gradient of a step's spikes is that of their expected number.

    Attributes:
        rate: The constant part of the rate in Hz. Couplings, stimuli and data add into `drive`.
    """

    rate: float = 0.0

    inputs = ("drive",)
    is_random = True

    def __check_init__(self) -> None:
        as_numbers("rate", self.rate, minimum=0.0)

    def fire(self, inputs: Values, draw: Array, dt: float) -> Array:
        expected = (self.rate + inputs["drive"]) * (dt / 1000)
        expected = jnp.where(expected < 0, 0, expected)
        certain = jnp.floor(expected)
        count = jnp.where(draw < expected - certain, certain + 1, certain)
        return count + (expected - lax.stop_gradient(expected))

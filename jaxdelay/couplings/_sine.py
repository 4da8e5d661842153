"""The coupling of phase oscillators."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.couplings._base import AbstractCoupling


@final
class Sine(AbstractCoupling):
    r"""Pulls each phase towards its delayed sources (Kuramoto 1975).

    $c_i = \text{gain} \sum_j w_{ij} \sin(\theta_j(t - \tau_{ij}) - \theta_i(t))$, in rad/ms.
    There is no division by the number of nodes.
    """

    gain: float

    def send(self, source: Array) -> tuple[Array, Array]:
        # sin(a - b) splits into products, which keeps the sum over edges linear.
        return jnp.sin(source), jnp.cos(source)

    def receive(self, summed: tuple[Array, Array], target: Array) -> Array:
        sines, cosines = summed
        return self.gain * (sines * jnp.cos(target) - cosines * jnp.sin(target))

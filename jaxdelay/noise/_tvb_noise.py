"""The Virtual Brain's coloured and affine noise, for `from_tvb`."""

import math
from typing import final

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import check_between
from jaxdelay.noise._kinds import AbstractNoise


@final
class TvbNoise(AbstractNoise):
    r"""TVB's noise in general, $dx = f\,dt + \sigma (\text{slope}\,x + \text{offset})\,dW$.

    With a `tau`, $\eta\,dt / \sqrt\tau$ takes the place of $dW$. $\eta$ is an Ornstein-Uhlenbeck
    process of unit variance, taken at the end of the step.

    Attributes:
        slope, offset: How the strength depends on the variable.
        tau: The correlation time in ms, or `None` for white noise.
    """

    slope: float = 0.0
    offset: float = 1.0
    tau: float | None = None

    def __check_init__(self) -> None:
        check_between(self, "tau", remedy="Use a time above 0 ms, or None for white noise.")

    def start(self) -> PyTree:
        return () if self.tau is None else 0.0

    def kick(self, memory: PyTree, value: Array, draw: Array, dt: float) -> tuple[PyTree, Array]:
        strength = self.sigma * (self.slope * value + self.offset)
        if self.tau is None:
            return memory, strength * math.sqrt(dt) * draw
        fresh = jnp.sqrt(-jnp.expm1(-2 * dt / self.tau)) * draw
        after = memory + (memory * jnp.expm1(-dt / self.tau) + fresh)
        return after, strength * dt * lax.rsqrt(jnp.asarray(self.tau, float)) * after

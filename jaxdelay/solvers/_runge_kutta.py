"""The classical explicit methods."""

from collections.abc import Sequence
from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.solvers._base import AbstractSolver


class AbstractRungeKutta(AbstractSolver):
    """A method whose change to a variable follows from the slopes alone."""

    def change(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        # Adding to -0.0 changes no number, so a compiler leaves that addition out.
        return self.advance(jnp.asarray(-0.0), slopes, dt, kick)


@final
class Euler(AbstractRungeKutta):
    """The Euler-Maruyama method: first order, and the cheapest step."""

    fractions = (0.0,)

    def advance(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        return start + (dt * slopes[0] + kick)


@final
class Heun(AbstractRungeKutta):
    """Heun's method, the default: second order without noise, if delays are interpolated."""

    fractions = (0.0, 1.0)

    def advance(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        if len(slopes) == 1:
            return start + (dt * slopes[0] + kick)
        return start + (dt / 2 * (slopes[0] + slopes[1]) + kick)


@final
class RK4(AbstractRungeKutta):
    """The classical Runge-Kutta method, with noise added after the last stage.

    It is fourth order in a node's own dynamics and over edges without delay. Delayed edges are
    interpolated linearly, which is second order.
    """

    fractions = (0.0, 0.5, 0.5, 1.0)

    def advance(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        if len(slopes) < 4:
            return start + self.fractions[len(slopes)] * dt * slopes[-1]
        k1, k2, k3, k4 = slopes
        return start + (dt / 6 * (k1 + 2 * (k2 + k3) + k4) + kick)

"""Couplings that level off."""

from typing import final

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay._base import check_between
from jaxdelay.couplings._base import AbstractCoupling

_WIDTH = "Use a width above 0."


@final
class HyperbolicTangent(AbstractCoupling):
    r"""Squashes each delayed source $u_j$ to between 0 and 2, before the sum.

    $c_i = \text{gain} \sum_j w_{ij} (1 + \tanh((\text{scale}\,u_j - \text{midpoint}) / \sigma))$

    The form and the defaults are The Virtual Brain's.
    """

    gain: float
    scale: float = 1.0
    midpoint: float = 0.0
    sigma: float = 1.0

    def __check_init__(self) -> None:
        check_between(self, "sigma", remedy=_WIDTH)

    def send(self, source: Array) -> Array:
        return 1 + jnp.tanh((self.scale * source - self.midpoint) / self.sigma)

    def receive(self, summed: Array, target: Array) -> Array:
        return self.gain * summed


@final
class Sigmoidal(AbstractCoupling):
    r"""Squashes the sum of the delayed sources $u_j$ to between `cmin` and `cmax`.

    $c_i = c_{min} + (c_{max} - c_{min}) / (1 + e^{-v})$, where
    $v = \text{gain} (\sum_j w_{ij} u_j - \text{midpoint}) / \sigma$

    The form and the defaults, the width of 230 among them, are The Virtual Brain's.
    """

    gain: float
    cmin: float = -1.0
    cmax: float = 1.0
    midpoint: float = 0.0
    sigma: float = 230.0

    def __check_init__(self) -> None:
        check_between(self, "sigma", remedy=_WIDTH)

    def send(self, source: Array) -> Array:
        return source

    def receive(self, summed: Array, target: Array) -> Array:
        level = sigmoid(self.gain / self.sigma * (summed - self.midpoint))
        return self.cmin + (self.cmax - self.cmin) * level


@final
class SigmoidalJansenRit(AbstractCoupling):
    r"""Turns each delayed potential $u_j$ into a firing rate, before the sum.

    $c_i = \text{gain} \sum_j w_{ij} (c_{min} + (c_{max} - c_{min}) / (1 + e^{-v_j}))$, where
    $v_j = \text{steepness} (u_j - \text{midpoint})$

    The defaults are the sigmoid of Jansen & Rit 1995, for `models.JansenRit`, which sends
    $y_1 - y_2$. Give `midpoint` that model's `v0` if one sigmoid is meant for both.

    Attributes:
        cmin, cmax: The lowest and the highest rate in kHz.
        midpoint: In mV.
        steepness: In 1/mV.
    """

    gain: float
    cmin: float = 0.0
    cmax: float = 0.005
    midpoint: float = 6.0
    steepness: float = 0.56

    def send(self, source: Array) -> tuple[Array, float]:
        return sigmoid(self.steepness * (source - self.midpoint)), 1.0

    def receive(self, summed: tuple[Array, Array], target: Array) -> Array:
        levels, weights = summed
        return self.gain * (self.cmin * weights + (self.cmax - self.cmin) * levels)

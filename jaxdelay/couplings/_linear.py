"""Couplings that are linear in the source."""

from typing import final

from jaxtyping import Array

from jaxdelay.couplings._base import AbstractCoupling


@final
class Linear(AbstractCoupling):
    r"""Scales the weighted sum of the delayed sources.

    $c_i = \text{gain} \sum_j w_{ij} x_j(t - \tau_{ij}) + \text{offset}$
    """

    gain: float
    offset: float = 0.0

    def send(self, source: Array) -> Array:
        return source

    def receive(self, summed: Array, target: Array) -> Array:
        return self.gain * summed + self.offset


@final
class Difference(AbstractCoupling):
    r"""Pulls each node towards its delayed sources, as diffusion or a gap junction does.

    $c_i = \text{gain} \sum_j w_{ij} (x_j(t - \tau_{ij}) - x_i(t))$
    """

    gain: float

    def send(self, source: Array) -> tuple[Array, float]:
        return source, 1.0

    def receive(self, summed: tuple[Array, Array], target: Array) -> Array:
        sources, weights = summed
        return self.gain * (sources - weights * target)

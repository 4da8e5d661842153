"""The local coupling of a surface that comes from The Virtual Brain."""

import math
from typing import final

import equinox as eqx
from jaxtyping import Array

from jaxdelay.couplings._base import AbstractCoupling, Coupling
from jaxdelay.couplings._linear import Linear
from jaxdelay.models import AbstractModel


@final
class TvbLocal(AbstractCoupling):
    """A `Linear` coupling that is also multiplied by some parameters of its target's model.

    TVB adds the local sum inside a model's equations, so it changes with their rates.

    Attributes:
        factors: The names of those parameters.
    """

    gain: float
    factors: tuple[str, ...] = eqx.field(static=True)

    def send(self, source: Array) -> Array:
        return source

    def receive(self, summed: Array, target: Array) -> Array:
        return self.gain * summed


def acting_on(coupling: Coupling, model: AbstractModel) -> Coupling:
    """`coupling`, with any factors that it takes from the `model` of its target."""
    if not isinstance(coupling, TvbLocal):
        return coupling
    return Linear(coupling.gain * math.prod(getattr(model, name) for name in coupling.factors))

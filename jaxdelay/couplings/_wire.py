"""The coupling of a graded link between modules."""

from typing import final

from jaxtyping import Array

from jaxdelay.couplings._base import AbstractCoupling


@final
class Wire(AbstractCoupling):
    """The weighted sum of the delayed sources at the end of each step, held through that step.

    With a delay of one step, what a source reaches in step n is thus the input of step n + 1.
    """

    def send(self, source: Array) -> Array:
        return source

    def receive(self, summed: Array, target: Array) -> Array:
        return summed

"""What every solver provides."""

import abc
from collections.abc import Sequence

import equinox as eqx
from jaxtyping import Array

from jaxdelay._base import flag_field


class AbstractSolver(eqx.Module):
    """An explicit one-step method with a fixed step.

    Attributes:
        hold_coupling: Evaluate the coupling and the stimuli once, at the start of each step, as
            The Virtual Brain does. Every solver is then first order in a coupled network.
        fractions: How far into the step each stage lies. The first is 0.
    """

    hold_coupling: bool = flag_field("hold_coupling", False)
    fractions: eqx.AbstractClassVar[tuple[float, ...]]

    @abc.abstractmethod
    def advance(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        """A variable at the next stage or, once every stage has a slope, at the step's end.

        Args:
            start: The variable at the start of the step.
            slopes: Its derivative at each stage so far.
            dt: The step in ms.
            kick: What noise adds over the whole step.
        """

    def change(self, start: Array, slopes: Sequence[Array], dt: float, kick: Array) -> Array:
        """What `advance` adds to `start`. Override it to keep the digits that a sum rounds off."""
        return self.advance(start, slopes, dt, kick) - start

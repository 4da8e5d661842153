"""The phase oscillator."""

import math
from typing import final

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractModel, Values


@final
class Kuramoto(AbstractModel):
    r"""A phase oscillator (Kuramoto 1975, Lect. Notes Phys. 39:420).

    $\dot\theta = \omega + \text{drive}$

    Attributes:
        omega: The natural frequency in rad/ms. 40 Hz is `2 * pi * 0.040`. The default is TVB's.
        wrap: Keep `theta` between 0 and 2 pi. Without this, float32 loses the frequency
            within minutes of model time.
    """

    omega: float = 1.0
    wrap: bool = flag_field("Kuramoto.wrap", True)

    variables = ("theta",)
    inputs = ("drive",)
    outputs = ("theta",)
    initial = {"theta": (0.0, 2 * math.pi)}

    @property
    def phases(self) -> tuple[str, ...]:
        return ("theta",) if self.wrap else ()

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"theta": self.omega + inputs["drive"]}

"""The Stuart-Landau oscillator."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values


@final
class SupHopf(AbstractModel):
    r"""The normal form of a supercritical Hopf bifurcation (Deco et al. 2017, Sci. Rep. 7:3095).

    With $z = x + iy$:
    $\dot z = (a + i\omega - \text{cubic}\,|z|^2) z + \text{drive}_x + i\,\text{drive}_y$

    The defaults are TVB's. The paper has `a` near 0, and frequencies of 0.04 to 0.07 Hz.

    Attributes:
        a: The growth rate in 1/ms. Above 0 the node oscillates with radius `sqrt(a / cubic)`.
        omega: The frequency in rad/ms.
        cubic: The strength of the saturation in 1/ms. It is 0.001 for a paper that works in
            seconds and leaves this coefficient out.
    """

    a: float = -0.5
    omega: float = 1.0
    cubic: float = 1.0

    variables = ("x", "y")
    inputs = ("drive_x", "drive_y")
    outputs = ("x", "y")
    initial = {"x": (-0.5, 0.5), "y": (-0.5, 0.5)}

    def drift(self, state: Values, inputs: Values) -> Values:
        x, y = state["x"], state["y"]
        growth = self.a - self.cubic * (x**2 + y**2)
        return {
            "x": growth * x - self.omega * y + inputs["drive_x"],
            "y": growth * y + self.omega * x + inputs["drive_y"],
        }

"""The two-variable Epileptor."""

from typing import final

from jax.nn import sigmoid

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractModel, Values


@final
class Epileptor2(AbstractModel):
    r"""The onset and end of seizures, without their fast discharges.

    Proix et al. 2014, J. Neurosci. 34:15009. `x1` jumps from below -4/3 to above 0 for the length
    of a seizure, and `z` is the slow permittivity. Neither has units.

    $\dot x_1 = tt\,(1 - x_1^3 - 2 x_1^2 - z + I_{ext})$

    $\dot z = tt\,r (h - z - \text{drive})$, where $h = 4 (x_1 - x_0)$

    Seizures spread through `couplings.Difference` with a positive gain. The default `x0` is
    that of `Epileptor`. `Epileptor2D` is TVB's form of this reduction.

    Attributes:
        x0: The excitability. Above about -2.06 a node has seizures on its own.
        Iext: A constant input to `x1`.
        r: The rate of `z`, relative to that of `x1`.
        tt: The overall rate in 1/ms.
        modification: Use $h = x_0 + 3 / (1 + e^{-10 x_1 - 5})$. A node then has seizures on its
            own when `x0` is below about 2.91.
    """

    x0: float = -1.6
    Iext: float = 3.1
    r: float = 0.00035
    tt: float = 1.0
    modification: bool = flag_field("Epileptor2.modification", False)

    variables = ("x1", "z")
    inputs = ("drive",)
    outputs = ("x1",)
    initial = {"x1": (-1.8, -1.4), "z": (3.0, 3.5)}

    def drift(self, state: Values, inputs: Values) -> Values:
        x1, z = state["x1"], state["z"]
        h = self.x0 + 3 * sigmoid(10 * x1 + 5) if self.modification else 4 * (x1 - self.x0)
        return {
            "x1": self.tt * (1 + self.Iext - (x1 + 2) * x1**2 - z),
            "z": self.tt * self.r * (h - z - inputs["drive"]),
        }

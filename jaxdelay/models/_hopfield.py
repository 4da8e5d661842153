"""The graded Hopfield unit."""

from collections.abc import Collection
from typing import final

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractModel, Values


@final
class Hopfield(AbstractModel):
    r"""A leaky potential `x` and a threshold `theta`. The coupling supplies the sigmoid.

    Hopfield 1984, PNAS 81:3088. The threshold and the defaults are TVB's.

    $\tau_x \dot x = \text{drive}_x - x$ and $\tau_T \dot\theta = \text{drive}_\theta - \theta$

    Attributes:
        taux, tauT: The time constants in ms.
        dynamic: Whether `theta` follows its equation. Otherwise it plays no part and, as in TVB,
            has the derivative of `x`.
    """

    taux: float = 1.0
    tauT: float = 5.0
    dynamic: bool = flag_field("Hopfield.dynamic", False)

    variables = ("x", "theta")
    inputs = ("drive_x", "drive_theta")
    outputs = ("x", "theta")
    initial = {"x": (-1.0, 2.0), "theta": (0.0, 1.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        dx = (inputs["drive_x"] - state["x"]) / self.taux
        dtheta = (inputs["drive_theta"] - state["theta"]) / self.tauT
        return {"x": dx, "theta": dtheta if self.dynamic else dx}

    def check_coupling(self, inputs: Collection[str] | None = None) -> None:
        if not self.dynamic and set(inputs or ()) == {"drive_theta"}:
            raise ValueError("`Hopfield` would ignore drive_theta. Pass `dynamic=True`.")

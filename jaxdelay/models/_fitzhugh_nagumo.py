"""The FitzHugh-Nagumo model."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values


@final
class FitzHughNagumo(AbstractModel):
    r"""An excitable voltage `V` with a slow recovery `W`, both without units.

    FitzHugh 1961, Biophys. J. 1:445; Nagumo, Arimoto & Yoshizawa 1962, Proc. IRE 50:2061.

    $\dot V = V - V^3 / 3 - W + I + \text{drive}$, per ms

    $\tau \dot W = V + a - b W$

    `a` and `b` are FitzHugh's. `tau` is the usual 1 / 0.08 of textbooks, where he has $c^2 = 9$.

    Attributes:
        a, b: The offset and the leak of the recovery.
        tau: The time constant of the recovery in ms.
        I: A constant input. With the other defaults, rest is unstable from 0.33 to 1.42.
    """

    a: float = 0.7
    b: float = 0.8
    tau: float = 12.5
    I: float = 0.0  # noqa: E741

    variables = ("V", "W")
    inputs = ("drive",)
    outputs = ("V",)
    initial = {"V": (-2.0, 2.0), "W": (-0.5, 1.5)}

    def drift(self, state: Values, inputs: Values) -> Values:
        V, W = state["V"], state["W"]
        return {
            "V": V - V**3 * (1 / 3) - W + self.I + inputs["drive"],
            "W": (V + self.a - self.b * W) / self.tau,
        }

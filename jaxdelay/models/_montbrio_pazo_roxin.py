"""The exact mean field of quadratic integrate-and-fire neurons."""

from typing import final

from jaxdelay.models._base import AbstractWeightedModel, Values
from jaxdelay.models._quadratic import quadratic_drift


@final
class MontbrioPazoRoxin(AbstractWeightedModel):
    r"""The rate `r` in kHz, at least 0, and the mean voltage `V` of many spiking neurons.

    Montbrió, Pazó & Roxin 2015, Phys. Rev. X 5:021028.

    $\tau \dot r = \Delta / (\pi \tau) + 2 r V$

    $\tau \dot V = V^2 - (\pi \tau r)^2 + \eta + J \tau r + I
    + c_r\,\text{drive}_r + c_v\,\text{drive}_V$

    By default a node has a quiet and an active state. `tau`, `cr` and `cv` have TVB's defaults:
    the paper's time has no units. With a longer `tau`, a `dt` of `tau / 100` is enough.

    Attributes:
        tau: The membrane time constant in ms.
        I: A constant input.
        Delta, eta: The half width and the centre of the neurons' excitabilities.
        J: The strength of the recurrent synapses.
        cr, cv: The weights of the inputs that come from `r` and from `V`.
    """

    tau: float = 1.0
    I: float = 0.0  # noqa: E741
    Delta: float = 1.0
    J: float = 15.0
    eta: float = -5.0
    cr: float = 1.0
    cv: float = 0.0

    variables = ("r", "V")
    inputs = ("drive_r", "drive_V")
    outputs = ("r", "V")
    input_weights = {"drive_r": ("cr",), "drive_V": ("cv",)}
    bounds = {"r": (0.0, None)}
    initial = {"r": (0.0, 1.0), "V": (-2.0, 0.0)}
    default_dt = 0.01

    def drift(self, state: Values, inputs: Values) -> Values:
        r, V = state["r"], state["V"]
        current = self.eta + self.I + self.cr * inputs["drive_r"] + self.cv * inputs["drive_V"]
        dr, dV = quadratic_drift(r, V, current + self.J * self.tau * r, self.Delta, self.tau)
        return {"r": dr, "V": dV}

"""Quadratic integrate-and-fire neurons that adapt."""

import abc
from typing import final

from jaxtyping import Array

from jaxdelay.models._base import AbstractWeightedModel, Values
from jaxdelay.models._quadratic import quadratic_drift


class AbstractAdapting(AbstractWeightedModel):
    """`MontbrioPazoRoxin` with an adaptation `A` that follows the rate through an alpha kernel."""

    tau: float = 1.0
    tau_A: float = 10.0
    I: float = 0.0  # noqa: E741
    Delta: float = 2.0
    J: float = 21.2132
    cr: float = 1.0
    cv: float = 0.0

    variables = ("r", "V", "A", "B")
    inputs = ("drive_r", "drive_V")
    outputs = ("r", "V")
    input_weights = {"drive_r": ("cr",), "drive_V": ("cv",)}
    bounds = {"r": (0.0, None)}
    initial = {"r": (0.0, 1.0), "V": (-2.0, 0.0), "A": (0.0, 0.4)}
    default_dt = 0.01

    def drift(self, state: Values, inputs: Values) -> Values:
        r, V, A, B = (state[name] for name in self.variables)
        outside = self.I + self.cr * inputs["drive_r"] + self.cv * inputs["drive_V"]
        current, target = self._adapted(r, A)
        dr, dV = quadratic_drift(r, V, current + outside, self.Delta, self.tau)
        return {"r": dr, "V": dV, "A": B / self.tau_A, "B": (target - A - 2 * B) / self.tau_A}

    @abc.abstractmethod
    def _adapted(self, r: Array, A: Array) -> tuple[Array, Array]:
        """The population's own current, and the value towards which `A` relaxes."""


@final
class GastSchmidtKnosche_SD(AbstractAdapting):
    r"""The rate `r` in kHz and mean voltage `V` of neurons whose synapses depress.

    Gast, Schmidt & Knösche 2020, Neural Comput. 32:1615, with TVB's defaults.

    $\tau \dot r = \Delta / (\pi \tau) + 2 r V$

    $\tau \dot V = V^2 - (\pi \tau r)^2 + \eta + J \tau r (1 - A) + I
    + c_r\,\text{drive}_r + c_v\,\text{drive}_V$

    $\tau_A \dot A = B$ and $\tau_A \dot B = \alpha r - A - 2 B$

    Attributes:
        tau, I, Delta, eta, J, cr, cv: As in `MontbrioPazoRoxin`.
        tau_A, alpha: The time constant in ms and the strength of the adaptation.
    """

    alpha: float = 0.5
    eta: float = -6.0

    def _adapted(self, r: Array, A: Array) -> tuple[Array, Array]:
        return self.eta + self.J * self.tau * r * (1 - A), self.alpha * r


@final
class GastSchmidtKnosche_SF(AbstractAdapting):
    r"""`GastSchmidtKnosche_SD` with spike-frequency adaptation instead, and TVB's defaults.

    $J \tau r - A$ takes the place of $J \tau r (1 - A)$.
    """

    alpha: float = 10.0
    eta: float = 1.0

    def _adapted(self, r: Array, A: Array) -> tuple[Array, Array]:
        return self.eta + self.J * self.tau * r - A, self.alpha * r

"""The one-population Wong-Wang model."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values
from jaxdelay.models._firing_rate import firing_rate


@final
class ReducedWongWang(AbstractModel):
    r"""The share `S` of open NMDA channels in an excitatory population.

    Wong & Wang 2006, J. Neurosci. 26:1314; Deco et al. 2013, J. Neurosci. 33:11239.

    $\dot S = -S / \tau_s + \gamma (1 - S) H$, with $S$ between 0 and 1

    $H = (a u - b) / (1 - e^{-d (a u - b)})$ and $u = w J_N S + I_o + J_N\,\text{drive}$

    The derived quantities are `current`, $u$ in nA, and `rate`, $H$ in kHz.

    The defaults of `w` and `I_o` are TVB's. Deco et al. have 0.9 and 0.3 nA.

    Attributes:
        a: The slope of the rate in kHz/nA.
        b: Its threshold in kHz.
        d: The sharpness of the threshold in ms.
        gamma: The share of closed channels that a spike opens.
        tau_s: The decay time of the channels in ms.
        w: The strength of the recurrent excitation.
        J_N: The synaptic coupling in nA.
        I_o: The background current in nA.
    """

    a: float = 0.27
    b: float = 0.108
    d: float = 154.0
    gamma: float = 0.641
    tau_s: float = 100.0
    w: float = 0.6
    J_N: float = 0.2609
    I_o: float = 0.33

    variables = ("S",)
    inputs = ("drive",)
    outputs = ("S",)
    bounds = {"S": (0.0, 1.0)}
    initial = {"S": (0.0, 0.2)}

    def drift(self, state: Values, inputs: Values) -> Values:
        S, rate = state["S"], self.derived(state, inputs)["rate"]
        return {"S": self.gamma * (1 - S) * rate - S / self.tau_s}

    def derived(self, state: Values, inputs: Values) -> Values:
        current = self.J_N * (self.w * state["S"] + inputs["drive"]) + self.I_o
        return {"current": current, "rate": firing_rate(current, self.a, self.b, self.d)}

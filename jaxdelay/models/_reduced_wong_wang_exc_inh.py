"""The two-population Wong-Wang model."""

import abc
from typing import final

from jaxdelay.models._base import AbstractModel, Values
from jaxdelay.models._firing_rate import firing_rate


class AbstractExcInh(AbstractModel):
    """The parameters and equations of `ReducedWongWangExcInh`."""

    a_e: float = 310.0
    b_e: float = 125.0
    d_e: float = 0.16
    gamma_e: float = 0.000641
    tau_e: float = 100.0
    W_e: float = 1.0
    w_p: float = 1.4
    J_N: float = 0.15
    J_i: float = 1.0
    a_i: float = 615.0
    b_i: float = 177.0
    d_i: float = 0.087
    gamma_i: float = 0.001
    tau_i: float = 10.0
    W_i: float = 0.7
    I_o: float = 0.382
    I_ext: float = 0.0
    G: float = 2.0
    lamda: float = 0.0

    variables = ("S_e", "S_i")
    inputs = ("drive_e", "drive_i")
    outputs = ("S_e",)
    bounds = {"S_e": (0.0, 1.0), "S_i": (0.0, 1.0)}
    initial = {"S_e": (0.1, 0.2), "S_i": (0.02, 0.06)}

    def drift(self, state: Values, inputs: Values) -> Values:
        S_e, S_i, rates = state["S_e"], state["S_i"], self.derived(state, inputs)
        return {
            "S_e": self.gamma_e * (1 - S_e) * rates["rate_e"] - S_e / self.tau_e,
            "S_i": self.gamma_i * rates["rate_i"] - S_i / self.tau_i,
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        S_e, S_i = state["S_e"], state["S_i"]
        onto_e = self.w_p * S_e + self.G * inputs["drive_e"]
        onto_i = S_e + self.G * (self.lamda * inputs["drive_e"] + inputs["drive_i"])
        current_e = self.W_e * self.I_o + self.I_ext + self.J_N * onto_e - self.J_i * S_i
        current_i = self.W_i * self.I_o + self.J_N * onto_i - S_i
        gain = self._gain()
        return {
            "current_e": current_e,
            "current_i": current_i,
            "rate_e": firing_rate(current_e, gain * self.a_e, gain * self.b_e, self.d_e),
            "rate_i": firing_rate(current_i, gain * self.a_i, gain * self.b_i, self.d_i),
        }

    @abc.abstractmethod
    def _gain(self) -> float:
        """A factor on the slope and the threshold of both rates."""


@final
class ReducedWongWangExcInh(AbstractExcInh):
    r"""The open synaptic channels of an excitatory and an inhibitory pool.

    Deco et al. 2014, J. Neurosci. 34:7886. `S_e` and `S_i` lie between 0 and 1.

    $\dot S_e = -S_e / \tau_e + \gamma_e (1 - S_e) H_e$

    $\dot S_i = -S_i / \tau_i + \gamma_i H_i$

    $H_k = (a_k u_k - b_k) / (1 - e^{-d_k (a_k u_k - b_k)})$

    $u_e = W_e I_o + w_p J_N S_e - J_i S_i + G J_N\,\text{drive}_e + I_{ext}$

    $u_i = W_i I_o + J_N S_e - S_i + G J_N (\lambda\,\text{drive}_e + \text{drive}_i)$

    A projection carries `S_e` to `drive_e`; a second one may end on `drive_i`. The derived
    quantities are `current_e` and `current_i` in nA, and `rate_e` and `rate_i` in Hz.

    The defaults of `G` and `J_i` are TVB's. The paper varies `G`, and for each value tunes `J_i`
    region by region, as `tune_inhibition` does.

    Attributes:
        a_e, a_i: The slopes of the rates in Hz/nA.
        b_e, b_i: Their thresholds in Hz.
        d_e, d_i: The sharpness of the thresholds in s.
        gamma_e, gamma_i: The opening of channels, per ms and Hz.
        tau_e, tau_i: The decay times in ms.
        W_e, W_i: The share of the background current that each pool gets.
        w_p: The strength of the recurrent excitation.
        J_N, J_i: The excitatory and inhibitory couplings in nA.
        I_o, I_ext: The background current, and a further one into the excitatory pool, in nA.
        G: Scales both inputs, on top of the coupling's gain.
        lamda: The share of `drive_e` that also reaches the inhibitory pool.
    """

    def _gain(self) -> float:
        return 1.0

"""An excitatory and an inhibitory population of quadratic integrate-and-fire neurons."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values
from jaxdelay.models._quadratic import quadratic_drift


@final
class DumontGutkin(AbstractModel):
    r"""The rates in kHz, mean voltages and synaptic currents of a circuit for gamma rhythms.

    Dumont & Gutkin 2019, PLoS Comput. Biol. 15:e1007019, with TVB's defaults. For $k = e, i$:

    $\tau_k \dot r_k = \Delta_k / (\pi \tau_k) + 2 r_k V_k$

    $\tau_k \dot V_k = V_k^2 - (\pi \tau_k r_k)^2 + \eta_k + I_k + \tau_k (s_{ke} - s_{ki})$

    $\tau_s \dot s_{kl} = J_{kl} r_l - s_{kl}$, plus drive for $s_{ee}$ and $\Gamma$ drive for
    $s_{ie}$

    Attributes:
        I_e, I_i: Constant inputs.
        Delta_e, Delta_i, eta_e, eta_i: The half widths and centres of the excitabilities.
        tau_e, tau_i, tau_s: The time constants of the membranes and the synapses in ms.
        J_ee, J_ei, J_ie, J_ii: The local weights; `J_ei` is from `i` onto `e`.
        Gamma: How much more of the input reaches the inhibitory population.
    """

    I_e: float = 0.0
    Delta_e: float = 1.0
    eta_e: float = -5.0
    tau_e: float = 10.0
    I_i: float = 0.0
    Delta_i: float = 1.0
    eta_i: float = -5.0
    tau_i: float = 10.0
    tau_s: float = 1.0
    J_ee: float = 0.0
    J_ei: float = 10.0
    J_ie: float = 0.0
    J_ii: float = 15.0
    Gamma: float = 5.0

    variables = ("r_e", "V_e", "s_ee", "s_ei", "r_i", "V_i", "s_ie", "s_ii")
    inputs = ("drive",)
    outputs = ("r_e",)
    bounds = {"r_e": (0.0, None), "r_i": (0.0, None)}
    initial = {"r_e": (0.0, 0.1), "V_e": (-2.0, 0.0), "r_i": (0.0, 0.1), "V_i": (-2.0, 0.0)}
    default_dt = 0.05

    def drift(self, state: Values, inputs: Values) -> Values:
        r_e, V_e, s_ee, s_ei, r_i, V_i, s_ie, s_ii = (state[name] for name in self.variables)
        onto_e = self.eta_e + self.I_e + self.tau_e * (s_ee - s_ei)
        onto_i = self.eta_i + self.I_i + self.tau_i * (s_ie - s_ii)
        dr_e, dV_e = quadratic_drift(r_e, V_e, onto_e, self.Delta_e, self.tau_e)
        dr_i, dV_i = quadratic_drift(r_i, V_i, onto_i, self.Delta_i, self.tau_i)
        return {
            "r_e": dr_e,
            "V_e": dV_e,
            "s_ee": (self.J_ee * r_e + inputs["drive"] - s_ee) / self.tau_s,
            "s_ei": (self.J_ei * r_i - s_ei) / self.tau_s,
            "r_i": dr_i,
            "V_i": dV_i,
            "s_ie": (self.J_ie * r_e + self.Gamma * inputs["drive"] - s_ie) / self.tau_s,
            "s_ii": (self.J_ii * r_i - s_ii) / self.tau_s,
        }

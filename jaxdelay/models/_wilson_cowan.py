"""The Wilson-Cowan model."""

from typing import final

from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay._base import flag_field
from jaxdelay.models._base import AbstractModel, Values


@final
class WilsonCowan(AbstractModel):
    r"""The active shares `E` and `I` of an excitatory and an inhibitory population.

    Wilson & Cowan 1972, Biophys. J. 12:1.

    $\tau_e \dot E = -E + (k_e - r_e E)\,
    S_e(\alpha_e (c_{ee} E - c_{ei} I + P - \theta_e + \text{drive}_e))$

    $\tau_i \dot I = -I + (k_i - r_i I)\,
    S_i(\alpha_i (c_{ie} E - c_{ii} I + Q - \theta_i + \text{drive}_i))$

    $S_k(u) = c_k (\sigma(a_k (u - b_k)) - \sigma(-a_k b_k))$, with the logistic function $\sigma$

    A projection carries `E` to `drive_e`; a second one may end on `drive_i`. The derived
    quantities are `E_plus_I` and `E_minus_I`.

    The defaults are TVB's. The paper has several sets of weights, and takes for `k_e` and `k_i`
    the largest value of the shifted response, a little under 1.

    Attributes:
        c_ee, c_ei, c_ie, c_ii: The local weights; `c_ei` is from `I` onto `E`.
        tau_e, tau_i: The time constants in ms.
        a_e, a_i, b_e, b_i, c_e, c_i: The slope, midpoint and height of each response.
        r_e, r_i: The share of activity that is refractory.
        k_e, k_i: The largest response.
        alpha_e, alpha_i, theta_e, theta_i: A factor and a threshold for each total input.
        P, Q: Constant inputs to `E` and `I`.
        shift_sigmoid: Keep the second term of $S_k$, so that no input gives no response.
    """

    c_ee: float = 12.0
    c_ei: float = 4.0
    c_ie: float = 13.0
    c_ii: float = 11.0
    tau_e: float = 10.0
    tau_i: float = 10.0
    a_e: float = 1.2
    b_e: float = 2.8
    c_e: float = 1.0
    a_i: float = 1.0
    b_i: float = 4.0
    c_i: float = 1.0
    r_e: float = 1.0
    r_i: float = 1.0
    k_e: float = 1.0
    k_i: float = 1.0
    alpha_e: float = 1.0
    alpha_i: float = 1.0
    theta_e: float = 0.0
    theta_i: float = 0.0
    P: float = 0.0
    Q: float = 0.0
    shift_sigmoid: bool = flag_field("WilsonCowan.shift_sigmoid", True)

    variables = ("E", "I")
    inputs = ("drive_e", "drive_i")
    outputs = ("E",)
    initial = {"E": (0.0, 0.5), "I": (0.0, 0.5)}

    def drift(self, state: Values, inputs: Values) -> Values:
        e, i = state["E"], state["I"]
        onto_e = self.c_ee * e - self.c_ei * i + (self.P - self.theta_e) + inputs["drive_e"]
        onto_i = self.c_ie * e - self.c_ii * i + (self.Q - self.theta_i) + inputs["drive_i"]
        response_e = self.c_e * self._response(self.alpha_e * onto_e, self.a_e, self.b_e)
        response_i = self.c_i * self._response(self.alpha_i * onto_i, self.a_i, self.b_i)
        return {
            "E": ((self.k_e - self.r_e * e) * response_e - e) / self.tau_e,
            "I": ((self.k_i - self.r_i * i) * response_i - i) / self.tau_i,
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        return {"E_plus_I": state["E"] + state["I"], "E_minus_I": state["E"] - state["I"]}

    def _response(self, total: Array, slope: float, midpoint: float) -> Array:
        response = sigmoid(slope * (total - midpoint))
        return response - sigmoid(-slope * midpoint) if self.shift_sigmoid else response

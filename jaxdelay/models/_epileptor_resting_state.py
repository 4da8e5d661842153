"""An Epileptor beside an oscillator for the activity between seizures."""

from typing import final

from jaxdelay.models._base import Values
from jaxdelay.models._epileptor import AbstractEpileptor, Epileptor


@final
class EpileptorRestingState(AbstractEpileptor):
    r"""`Epileptor`, and a `Generic2dOscillator` in `x_rs` and `y_rs` that shares its signal.

    Courtiol et al. 2020, J. Neurosci. 40:5572, with TVB's defaults. Leaving out the index $rs$:

    $\dot x = d \tau (\alpha y + e x^2 - f x^3 + \gamma (I + K\,\text{drive}))$

    $\dot y = (d / \tau) (a + b x - \beta y)$

    The derived quantities are `lfp`, $x_2 - x_1$, and `signal`, $p\,\text{lfp} + (1 - p) x_{rs}$.

    Attributes:
        tau_rs, I_rs, a_rs, b_rs, d_rs, e_rs, f_rs, alpha_rs, beta_rs, gamma_rs: As in
            `Generic2dOscillator`.
        K_rs: The weight of the oscillator's input.
        p: The Epileptor's share of `signal`.
    """

    tau_rs: float = 1.0
    I_rs: float = 0.0
    a_rs: float = -2.0
    b_rs: float = -10.0
    d_rs: float = 0.02
    e_rs: float = 3.0
    f_rs: float = 1.0
    alpha_rs: float = 1.0
    beta_rs: float = 1.0
    gamma_rs: float = 1.0
    K_rs: float = 1.0
    p: float = 0.0

    variables = (*Epileptor.variables, "x_rs", "y_rs")
    inputs = (*Epileptor.inputs, "drive_rs")
    outputs = (*Epileptor.outputs, "x_rs")
    input_weights = {**Epileptor.input_weights, "drive_rs": ("K_rs",)}
    initial = {**Epileptor.initial, "x_rs": (-1.0, 1.0), "y_rs": (-1.0, 1.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        x, y = state["x_rs"], state["y_rs"]
        current = self.gamma_rs * (self.I_rs + self.K_rs * inputs["drive_rs"])
        cubic = (self.e_rs - self.f_rs * x) * x**2
        return self._seizure_drift(state, inputs, modification=False) | {
            "x_rs": self.d_rs * self.tau_rs * (self.alpha_rs * y + cubic + current),
            "y_rs": self.d_rs / self.tau_rs * (self.a_rs + self.b_rs * x - self.beta_rs * y),
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        lfp = state["x2"] - state["x1"]
        return {"lfp": lfp, "signal": self.p * lfp + (1 - self.p) * state["x_rs"]}

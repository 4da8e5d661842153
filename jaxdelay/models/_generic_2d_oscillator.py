"""The polynomial oscillator with a fast and a slow variable."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values


@final
class Generic2dOscillator(AbstractModel):
    r"""A voltage `V` and a recovery `W` with polynomial nullclines, both without units.

    FitzHugh 1961, Biophys. J. 1:445, in the form of Sanz-Leon et al. 2015, NeuroImage 111:385.

    $\dot V = d \tau (-f V^3 + e V^2 + g V + \alpha W + \gamma (I + \text{drive}))$

    $\dot W = (d / \tau) (a + b V + c V^2 - \beta W)$

    The defaults are TVB's, not FitzHugh's: a node spirals to rest at about 10 Hz. With `a=2` it
    keeps oscillating. The derived quantities are `V_plus_W` and `V_minus_W`.

    Attributes:
        tau: Makes `V` faster and `W` slower, by this factor.
        I: A constant input.
        a, b, c: The coefficients of the nullcline of `W`.
        d: The overall rate in 1/ms.
        e, f, g: The coefficients of the nullcline of `V`.
        alpha, beta: The effect of `W` on `V`, and on itself.
        gamma: Scales the inputs.
    """

    tau: float = 1.0
    I: float = 0.0  # noqa: E741
    a: float = -2.0
    b: float = -10.0
    c: float = 0.0
    d: float = 0.02
    e: float = 3.0
    f: float = 1.0
    g: float = 0.0
    alpha: float = 1.0
    beta: float = 1.0
    gamma: float = 1.0

    variables = ("V", "W")
    inputs = ("drive",)
    outputs = ("V",)
    initial = {"V": (-1.0, 1.0), "W": (-1.0, 1.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        V, W = state["V"], state["W"]
        cubic = ((self.e - self.f * V) * V + self.g) * V
        current = self.gamma * (self.I + inputs["drive"])
        return {
            "V": self.d * self.tau * (cubic + self.alpha * W + current),
            "W": self.d / self.tau * (self.a + (self.b + self.c * V) * V - self.beta * W),
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        return {"V_plus_W": state["V"] + state["W"], "V_minus_W": state["V"] - state["W"]}

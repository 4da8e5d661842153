"""The Jansen-Rit model."""

from typing import final

from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay.models._base import AbstractModel, Values


@final
class JansenRit(AbstractModel):
    r"""A cortical column of pyramidal cells and two kinds of interneuron.

    Jansen & Rit 1995, Biol. Cybern. 73:357. `y0`, `y1` and `y2` are postsynaptic potentials in
    mV, and `y3`, `y4` and `y5` their derivatives.

    $\ddot y_0 = A a\,S(y_1 - y_2) - 2 a \dot y_0 - a^2 y_0$

    $\ddot y_1 = A a (\mu + a_2 J\,S(a_1 J y_0) + \text{drive}) - 2 a \dot y_1 - a^2 y_1$

    $\ddot y_2 = B b\,a_4 J\,S(a_3 J y_0) - 2 b \dot y_2 - b^2 y_2$

    $S(v) = 2 \nu_{max} / (1 + e^{-r (v - v_0)})$

    The derived quantities are the pyramidal cells' `potential`, $y_1 - y_2$ in mV, and their
    `rate` in kHz. An EEG sees the potential and projections carry it, usually through
    `couplings.SigmoidalJansenRit`. The input is a rate in kHz.

    The default `v0` of 5.52 mV is TVB's. The paper has 6 mV, which its alpha rhythm needs: pass
    `v0=6.0`. Where `mu` is constant, the paper draws it between 0.12 and 0.32 kHz.

    Attributes:
        A, B: The excitatory and inhibitory synaptic gains in mV.
        a, b: The rates of those synapses in 1/ms.
        v0, nu_max, r: The midpoint in mV, half the height in kHz, and the slope in 1/mV of $S$.
        J: The number of synapses between the populations.
        a_1, a_2, a_3, a_4: The share of `J` to and from the excitatory interneurons, and to and
            from the inhibitory ones.
        mu: The background input in kHz.
    """

    A: float = 3.25
    B: float = 22.0
    a: float = 0.1
    b: float = 0.05
    v0: float = 5.52
    nu_max: float = 0.0025
    r: float = 0.56
    J: float = 135.0
    a_1: float = 1.0
    a_2: float = 0.8
    a_3: float = 0.25
    a_4: float = 0.25
    mu: float = 0.22

    variables = ("y0", "y1", "y2", "y3", "y4", "y5")
    inputs = ("drive",)
    outputs = ("potential",)
    initial = {"y0": (0.05, 0.15), "y1": (20.0, 26.0), "y2": (12.0, 20.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        y0, y1, y2, y3, y4, y5 = (state[name] for name in self.variables)
        excitation = self.mu + self.a_2 * self.J * self._rate(self.a_1 * self.J * y0)
        inhibition = self.a_4 * self.J * self._rate(self.a_3 * self.J * y0)
        return {
            "y0": y3,
            "y1": y4,
            "y2": y5,
            "y3": self.a * (self.A * self._rate(y1 - y2) - 2 * y3 - self.a * y0),
            "y4": self.a * (self.A * (excitation + inputs["drive"]) - 2 * y4 - self.a * y1),
            "y5": self.b * (self.B * inhibition - 2 * y5 - self.b * y2),
        }

    def derived(self, state: Values, inputs: Values) -> Values:
        potential = state["y1"] - state["y2"]
        return {"potential": potential, "rate": self._rate(potential)}

    def _rate(self, potential: Array) -> Array:
        return 2 * self.nu_max * sigmoid(self.r * (potential - self.v0))

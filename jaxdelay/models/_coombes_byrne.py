"""Quadratic integrate-and-fire neurons with conductance-based synapses."""

import math
from typing import final

from jaxdelay.models._base import AbstractModel, Values
from jaxdelay.models._quadratic import quadratic_drift


@final
class CoombesByrne(AbstractModel):
    r"""The rate `r` in kHz and mean voltage `V` of neurons joined by a conductance `g`.

    Coombes & Byrne 2019, "Next generation neural mass models", with TVB's defaults.

    $\dot r = \Delta / \pi + 2 r V - g r$

    $\dot V = V^2 - (\pi r)^2 + \eta + (v_{syn} - V) g + \text{drive}$

    $\dot g = \alpha q$ and $\dot q = \alpha (k \pi r - g - 2 q)$

    Attributes:
        Delta, eta: The half width and the centre of the neurons' excitabilities.
        alpha: The rate of the synapses in 1/ms.
        v_syn: Their reversal potential.
        k: Their strength.
    """

    Delta: float = 0.5
    alpha: float = 0.95
    v_syn: float = -10.0
    k: float = 1.0
    eta: float = 20.0

    variables = ("r", "V", "g", "q")
    inputs = ("drive",)
    outputs = ("r",)
    bounds = {"r": (0.0, None)}
    initial = {"r": (0.5, 1.5), "V": (-1.0, 1.0), "g": (1.0, 2.0)}
    default_dt = 0.01

    def drift(self, state: Values, inputs: Values) -> Values:
        r, V, g, q = (state[name] for name in self.variables)
        current = self.eta + (self.v_syn - V) * g + inputs["drive"]
        dr, dV = quadratic_drift(r, V, current, self.Delta)
        return {
            "r": dr - g * r,
            "V": dV,
            "g": self.alpha * q,
            "q": self.alpha * (self.k * math.pi * r - g - 2 * q),
        }


@final
class CoombesByrne2D(AbstractModel):
    r"""`CoombesByrne` with instant synapses, $g = k \pi r$, and TVB's defaults for that case."""

    Delta: float = 1.0
    v_syn: float = -4.0
    k: float = 1.0
    eta: float = 2.0

    variables = ("r", "V")
    inputs = ("drive",)
    outputs = ("r",)
    bounds = {"r": (0.0, None)}
    initial = {"r": (0.0, 1.0), "V": (-2.0, 0.0)}
    default_dt = 0.02

    def drift(self, state: Values, inputs: Values) -> Values:
        r, V = state["r"], state["V"]
        g = self.k * math.pi * r
        current = self.eta + (self.v_syn - V) * g + inputs["drive"]
        dr, dV = quadratic_drift(r, V, current, self.Delta)
        return {"r": dr - g * r, "V": dV}

"""The adaptive exponential integrate-and-fire neuron."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import as_numbers, check_between
from jaxdelay.models import Values
from jaxdelay.neurons._base import AbstractNeuron

# An upstroke with this exponent reaches any peak in one step, and float32 can still hold it.
_STEEPEST = 40.0


@final
class AdEx(AbstractNeuron):
    r"""Brette & Gerstner 2005, J. Neurophysiol. 94:3637, in mV, pF, nS and pA.

    $C \dot v = g_L (v_\text{rest} - v) + g_L \Delta e^{(v - v_\text{onset}) / \Delta} - w
    + i_\text{exc} + i_\text{inh} + \text{current} + \text{drive}$ and
    $\tau_w \dot w = a (v - v_\text{rest}) - w$.

    The currents `i_exc` and `i_inh` decay exponentially. Weights onto `"i_inh"` are negative.

    Attributes:
        capacitance: $C$.
        g_leak: $g_L$.
        v_rest: The reversal potential of the leak, at which `v` starts.
        v_onset: Where the upstroke takes over.
        slope: $\Delta$, the width of that onset. With 0, the neuron fires at `v_onset`.
        a: How strongly adaptation follows `v`.
        b: What a spike adds to `w`.
        tau_w: The time constant of adaptation in ms.
        v_threshold: The peak, above which the neuron is reset. The paper has 20 mV, which the
            upstroke reaches a fraction of a millisecond later.
        v_reset: The potential after a spike.
        tau_exc: The time constant of `i_exc` in ms.
        tau_inh: The time constant of `i_inh` in ms.
        current: A constant input.
    """

    capacitance: float = 281.0
    g_leak: float = 30.0
    v_rest: float = -70.6
    v_onset: float = -50.4
    slope: float = 2.0
    a: float = 4.0
    b: float = 80.5
    tau_w: float = 144.0
    v_threshold: float = -40.0
    v_reset: float = -70.6
    tau_exc: float = 5.0
    tau_inh: float = 10.0
    current: float = 0.0

    variables = ("v", "w", "i_exc", "i_inh")
    inputs = ("drive",)
    outputs = ("v",)
    held = ("v",)
    initial = {"v": "v_rest"}

    def __check_init__(self) -> None:
        names = "capacitance", "tau_w", "tau_exc", "tau_inh"
        check_between(self, *names, remedy="Use a number above 0.")
        as_numbers("AdEx.slope", self.slope, minimum=0.0)

    @property
    def _peak(self) -> Array:
        return jnp.where(self.slope == 0, self.v_onset, self.v_threshold)

    def drift(self, state: Values, inputs: Values) -> Values:
        # A stage of RK4 can land far beyond the peak, and would overflow the exponential and `w`.
        v = jnp.minimum(state["v"], self._peak)
        width = jnp.where(self.slope == 0, 1.0, self.slope)
        upstroke = self.slope * jnp.exp(jnp.minimum((v - self.v_onset) / width, _STEEPEST))
        current = state["i_exc"] + state["i_inh"] + self.current + inputs["drive"] - state["w"]
        return {
            "v": (self.g_leak * (self.v_rest - v + upstroke) + current) / self.capacitance,
            "w": (self.a * (v - self.v_rest) - state["w"]) / self.tau_w,
            "i_exc": -state["i_exc"] / self.tau_exc,
            "i_inh": -state["i_inh"] / self.tau_inh,
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] - self._peak

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(self.v_reset), "w": state["w"] + self.b}

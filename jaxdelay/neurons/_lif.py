"""The leaky integrate-and-fire neuron."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.models._base import Values
from jaxdelay.neurons._base import AbstractNeuron


@final
class LIF(AbstractNeuron):
    r"""A leaky integrate-and-fire neuron whose synapses make `v` jump. Its step is exact.

    $\tau \dot v = v_\text{rest} - v + \text{drive}$, in mV

    Attributes:
        tau: The membrane's time constant in ms.
        v_rest: The potential that `v` starts at and decays to.
        v_threshold: The neuron fires when `v` is above this.
        v_reset: The potential after a spike.
    """

    tau: float = 20.0
    v_rest: float = 0.0
    v_threshold: float = 20.0
    v_reset: float = 0.0

    variables = ("v",)
    inputs = ("drive",)
    outputs = ("v",)
    held = ("v",)
    initial = {"v": "v_rest"}

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"v": (self.v_rest + inputs["drive"] - state["v"]) / self.tau}

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        gap = self.v_rest + inputs["drive"] - state["v"]
        return {"v": state["v"] - gap * jnp.expm1(-dt / self.tau)}

    def threshold(self, state: Values) -> Array:
        return state["v"] - self.v_threshold

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(self.v_reset)}

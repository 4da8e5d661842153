"""Izhikevich's quadratic neuron with a recovery variable."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.models import Values
from jaxdelay.neurons._base import AbstractNeuron


@final
class Izhikevich(AbstractNeuron):
    r"""Izhikevich 2003, IEEE Trans. Neural Netw. 14:1569. The defaults give regular spiking.

    $\dot v = 0.04 v^2 + 5 v + 140 - u + \text{current} + \text{drive}$ and $\dot u = a (b v - u)$,
    with `v` in mV. Synapses make `v` jump. The default step is 0.01 ms: at 0.1 ms a fast-spiking
    cell fires 4 % too slowly. The paper takes steps of 1 ms, and halves them for `v`.

    Attributes:
        a: The rate of recovery, per ms.
        b: How strongly recovery follows `v`.
        c: The potential at the start and after a spike.
        d: What a spike adds to `u`.
        current: A constant input in mV/ms.
        v_threshold: The peak, above which the neuron is reset.
    """

    a: float = 0.02
    b: float = 0.2
    c: float = -65.0
    d: float = 8.0
    current: float = 0.0
    v_threshold: float = 30.0

    variables = ("v", "u")
    inputs = ("drive",)
    outputs = ("v",)
    held = ("v",)
    initial = {"v": "c", "u": "_first_u"}
    default_dt = 0.01

    @property
    def _first_u(self) -> Array:
        return jnp.multiply(self.b, self.c)

    def drift(self, state: Values, inputs: Values) -> Values:
        v, u = state["v"], state["u"]
        return {
            "v": 0.04 * v * v + 5 * v + 140 - u + self.current + inputs["drive"],
            "u": self.a * (self.b * v - u),
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] - self.v_threshold

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(self.c), "u": state["u"] + self.d}

"""The Hodgkin-Huxley neuron."""

from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import check_between
from jaxdelay.models import Values
from jaxdelay.neurons._base import AbstractNeuron
from jaxdelay.neurons._methods import AbstractMethod, ExponentialEuler, exprel


@final
class HodgkinHuxley(AbstractNeuron):
    r"""The squid axon of Hodgkin & Huxley 1952, J. Physiol. 117:500, resting at -65 mV.

    $C \dot v = g_L (e_L - v) + g_{Na} m^3 h (e_{Na} - v) + g_K n^4 (e_K - v)
    + g_\text{exc} (e_\text{exc} - v) + g_\text{inh} (e_\text{inh} - v) + \text{current}
    + \text{drive}$, in mV, and in uF, mS and uA per square cm.

    Synapses go onto `"g_exc"` and `"g_inh"`, which decay with `tau_exc` and `tau_inh` in ms.
    Nothing is reset or held. The default `method` is `ExponentialEuler()`, whose rates are 1 %
    low for each 0.02 ms of `dt`. The default step is 0.005 ms.

    Attributes:
        current: A constant input.
        v_threshold: The potential above which a spike is counted.
        refractory: The least time between two spikes. `v` must also fall below `v_threshold`.
    """

    capacitance: float = 1.0
    g_leak: float = 0.3
    g_na: float = 120.0
    g_k: float = 36.0
    e_leak: float = -54.4
    e_na: float = 50.0
    e_k: float = -77.0
    e_exc: float = 0.0
    e_inh: float = -80.0
    tau_exc: float = 5.0
    tau_inh: float = 10.0
    current: float = 0.0
    v_threshold: float = -20.0
    refractory: float = eqx.field(default=3.0, kw_only=True)
    method: AbstractMethod = eqx.field(default=ExponentialEuler(), static=True, kw_only=True)

    variables = ("v", "m", "h", "n", "g_exc", "g_inh")
    inputs = ("drive",)
    outputs = ("v",)
    conductances = ("g_exc", "g_inh")
    initial = {"v": -65.0, "m": 0.05293, "h": 0.59612, "n": 0.31768}
    default_dt = 0.005

    def __check_init__(self) -> None:
        check_between(self, "capacitance", "tau_exc", "tau_inh", remedy="Use a number above 0.")

    def drift(self, state: Values, inputs: Values) -> Values:
        v, m, h, n, g_exc, g_inh = (state[name] for name in self.variables)
        current = (
            self.g_leak * (self.e_leak - v)
            + self.g_na * m**3 * h * (self.e_na - v)
            + self.g_k * n**4 * (self.e_k - v)
            + g_exc * (self.e_exc - v)
            + g_inh * (self.e_inh - v)
        )
        return {
            "v": (current + self.current + inputs["drive"]) / self.capacitance,
            "m": (1 - m) / exprel(-(v + 40) / 10) - m * 4 * jnp.exp(-(v + 65) / 18),
            "h": (1 - h) * 0.07 * jnp.exp(-(v + 65) / 20) - h / (1 + jnp.exp(-(v + 35) / 10)),
            "n": (1 - n) * 0.1 / exprel(-(v + 55) / 10) - n * 0.125 * jnp.exp(-(v + 65) / 80),
            "g_exc": -g_exc / self.tau_exc,
            "g_inh": -g_inh / self.tau_inh,
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] - self.v_threshold

    def stays_refractory(self, state: Values) -> Array:
        return state["v"] > self.v_threshold

"""The leaky integrate-and-fire neuron, with three kinds of synaptic input."""

from typing import final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import check_between
from jaxdelay.models import Values
from jaxdelay.neurons._base import AbstractNeuron
from jaxdelay.neurons._methods import AbstractMethod, Exact, ExponentialEuler, exprel


class AbstractLIF(AbstractNeuron):
    """What the leaky neurons share. `LIF` describes the parameters."""

    tau: eqx.AbstractVar[float]
    v_rest: eqx.AbstractVar[float]
    v_threshold: eqx.AbstractVar[float]
    v_reset: eqx.AbstractVar[float]

    inputs = ("drive",)
    outputs = ("v",)
    held = ("v",)
    initial = {"v": "v_rest"}

    def __check_init__(self) -> None:
        times = (name for name in vars(self) if name.startswith("tau"))
        check_between(self, *times, remedy="Use a time above 0 ms.")

    def threshold(self, state: Values) -> Array:
        return state["v"] - self.v_threshold

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(self.v_reset)}

    def _leaked(self, state: Values, inputs: Values, dt: float) -> Array:
        """The change of `v` in `dt` without synaptic input."""
        gap = self.v_rest + inputs["drive"] - state["v"]
        return -gap * jnp.expm1(-dt / self.tau)


@final
class LIF(AbstractLIF):
    r"""A leaky integrate-and-fire neuron whose synapses make `v` jump. Its step is exact.

    $\tau \dot v = v_\text{rest} - v + \text{drive}$, in mV

    Attributes:
        tau: The membrane's time constant in ms.
        v_rest: The potential that `v` starts at and decays to. Add a constant drive to it.
        v_threshold: The neuron fires when `v` is above this.
        v_reset: The potential after a spike.
    """

    tau: float = 20.0
    v_rest: float = 0.0
    v_threshold: float = 20.0
    v_reset: float = 0.0
    method: AbstractMethod = eqx.field(default=Exact(), static=True, kw_only=True)

    variables = ("v",)

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"v": (self.v_rest + inputs["drive"] - state["v"]) / self.tau}

    def _integrate(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        if not isinstance(self.method, Exact):
            return super()._integrate(state, inputs, dt, is_refractory)
        return {"v": self._leaked(state, inputs, dt)}


@final
class CurrentLIF(AbstractLIF):
    r"""A `LIF` whose synapses feed two exponentially decaying currents. Its step is exact.

    $\tau \dot v = v_\text{rest} - v + i_\text{exc} + i_\text{inh} + \text{drive}$, and
    $\tau_\text{exc} \dot i_\text{exc} = -i_\text{exc}$, likewise for inhibition.

    Currents are in mV, as current times membrane resistance. Send synapses onto `"i_exc"` with
    positive weights, and onto `"i_inh"` with negative ones.

    Attributes:
        tau_exc: The time constant of `i_exc` in ms.
        tau_inh: The time constant of `i_inh` in ms.
    """

    tau: float = 20.0
    v_rest: float = 0.0
    v_threshold: float = 20.0
    v_reset: float = 0.0
    tau_exc: float = 5.0
    tau_inh: float = 10.0
    method: AbstractMethod = eqx.field(default=Exact(), static=True, kw_only=True)

    variables = ("v", "i_exc", "i_inh")

    def drift(self, state: Values, inputs: Values) -> Values:
        current = state["i_exc"] + state["i_inh"] + inputs["drive"]
        return {
            "v": (self.v_rest - state["v"] + current) / self.tau,
            "i_exc": -state["i_exc"] / self.tau_exc,
            "i_inh": -state["i_inh"] / self.tau_inh,
        }

    def _integrate(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        if not isinstance(self.method, Exact):
            return super()._integrate(state, inputs, dt, is_refractory)
        change, leak = {"v": self._leaked(state, inputs, dt)}, dt / self.tau
        for name, tau in (("i_exc", self.tau_exc), ("i_inh", self.tau_inh)):
            # Unlike a difference of two exponentials, this holds when the time constants agree.
            change["v"] += state[name] * (
                leak * jnp.exp(-leak) * exprel(jnp.asarray(leak - dt / tau))
            )
            change[name] = state[name] * jnp.expm1(-dt / tau)
        return change


@final
class ConductanceLIF(AbstractLIF):
    r"""A `LIF` whose synapses open two exponentially decaying conductances.

    $\tau \dot v = v_\text{rest} - v + g_\text{exc} (e_\text{exc} - v)
    + g_\text{inh} (e_\text{inh} - v) + \text{drive}$, and
    $\tau_\text{exc} \dot g_\text{exc} = -g_\text{exc}$, likewise for inhibition.

    Conductances are multiples of the leak's. Send synapses onto `"g_exc"` and `"g_inh"`, both with
    positive weights. The default `method` is `ExponentialEuler()`.

    Attributes:
        tau_exc: The time constant of `g_exc` in ms.
        tau_inh: The time constant of `g_inh` in ms.
        e_exc: The reversal potential of excitation in mV.
        e_inh: The reversal potential of inhibition in mV.
    """

    tau: float = 20.0
    v_rest: float = -60.0
    v_threshold: float = -50.0
    v_reset: float = -60.0
    tau_exc: float = 5.0
    tau_inh: float = 10.0
    e_exc: float = 0.0
    e_inh: float = -80.0
    method: AbstractMethod = eqx.field(default=ExponentialEuler(), static=True, kw_only=True)

    variables = ("v", "g_exc", "g_inh")
    conductances = ("g_exc", "g_inh")

    def drift(self, state: Values, inputs: Values) -> Values:
        v, g_exc, g_inh = state["v"], state["g_exc"], state["g_inh"]
        current = g_exc * (self.e_exc - v) + g_inh * (self.e_inh - v) + inputs["drive"]
        return {
            "v": (self.v_rest - v + current) / self.tau,
            "g_exc": -g_exc / self.tau_exc,
            "g_inh": -g_inh / self.tau_inh,
        }

"""Spike-timing-dependent plasticity."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxdelay._base import array_module, as_numbers, check_between, is_traced
from jaxdelay.models import Values
from jaxdelay.synapses._base import AbstractPlasticSynapse, clipped


@final
class STDP(AbstractPlasticSynapse):
    r"""Additive STDP over all pairs of spikes (Song, Miller & Abbott 2000, Nat. Neurosci. 3:919).

    If the target fires $s$ ms after a spike has arrived, the weight gains
    $\text{potentiation} \cdot e^{-s / \tau_\text{pre}}$. If it fired $s$ ms before, the weight
    loses $\text{depression} \cdot e^{-s / \tau_\text{post}}$. An arrival delivers the weight from
    before its own change.

    With a negative `w_max` below `w_min`, as in `STDP(w_max=-1.0)`, the synapse is inhibitory as in
    NEST: the weights are negative, and the rule acts on their magnitude.

    Attributes:
        potentiation: The largest gain from one pair, in the weight's units.
        depression: The largest loss from one pair. Make both negative to reverse the rule.
        tau_pre: The time constant of the trace of arrivals, in ms.
        tau_post: The time constant of the trace of the target's spikes, in ms.
        w_min: The weight at which losses stop. The weights must start between it and `w_max`.
        w_max: The weight at which gains stop.
    """

    potentiation: float = 0.01
    depression: float = 0.0105
    tau_pre: float = 20.0
    tau_post: float = 20.0
    w_min: float = 0.0
    w_max: float = 1.0

    initial = {"pre": 0.0, "post": 0.0}
    learns = True

    def __check_init__(self) -> None:
        check_between(self, "tau_pre", "tau_post", remedy="Use a time above 0 ms.")
        low, high = (as_numbers(f"STDP.{name}", getattr(self, name)) for name in ("w_min", "w_max"))
        if not is_traced((low, high)) and ((low > high) & (low > 0)).any():
            raise ValueError("`STDP.w_min` is above `w_max`. Put the lower limit in `w_min`.")

    def decay(self, state: Values, elapsed: float) -> Values:
        return {
            "pre": state["pre"] * jnp.exp(-elapsed / self.tau_pre),
            "post": state["post"] * jnp.exp(-elapsed / self.tau_post),
        }

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        weight = self._changed(state["weight"], -self.depression * state["post"])
        return {"pre": state["pre"] + 1, "weight": weight}, state["weight"]

    def on_post(self, state: Values) -> Values:
        weight = self._changed(state["weight"], self.potentiation * state["pre"])
        return {"post": state["post"] + 1, "weight": weight}

    def _weight_range(self) -> tuple[ArrayLike, ArrayLike]:
        xp = array_module(self.w_min, self.w_max)
        return xp.minimum(self.w_min, self.w_max), xp.maximum(self.w_min, self.w_max)

    def _changed(self, weight: Array, gain: Array) -> Array:
        low, high = self._weight_range()
        # A weight that was put beyond a limit moves back by its changes, and does not jump.
        low, high = jnp.where(weight < low, weight, low), jnp.where(weight > high, weight, high)
        return clipped(weight + jnp.where(self.w_max < self.w_min, -gain, gain), low, high)

"""The papers' neurons and synapses, for jaxdelay. Potentials are in mV and times in ms."""

import jax.numpy as jnp
from jaxtyping import Array

import jaxdelay as jd
from jaxdelay.models import Values


def _decayed(state: Values, elapsed: float, **taus: float) -> Values:
    return {name: state[name] * jnp.exp(-elapsed / tau) for name, tau in taus.items()}


class VogelsSynapse(jd.synapses.AbstractPlasticSynapse):
    """Near spikes strengthen it in either order, and each arrival weakens it."""

    initial, learns = {"arrived": 0.0, "fired": 0.0}, True

    def decay(self, state: Values, elapsed: float) -> Values:
        return _decayed(state, elapsed, arrived=20, fired=20)

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        weight = jnp.clip(state["weight"] + 0.001 * (state["fired"] - 0.12), 0, 10)
        return {"weight": weight, "arrived": state["arrived"] + 1}, state["weight"]

    def on_post(self, state: Values) -> Values:
        weight = jnp.clip(state["weight"] + 0.001 * state["arrived"], 0, 10)
        return {"weight": weight, "fired": state["fired"] + 1}


class IzhikevichCell(jd.neurons.AbstractNeuron):
    """It takes two half steps for `v`, and what arrives is a current for one step."""

    a: float
    d: float

    variables = ("v", "u", "current")
    initial = {"v": -65.0, "u": -13.0}

    def drift(self, state: Values, inputs: Values) -> Values:
        v, u = state["v"], state["u"]
        slope = (0.04 * v + 5) * v + 140 - u + state["current"]
        return {"v": slope, "u": self.a * (0.2 * v - u), "current": jnp.zeros(())}

    def step(self, state: Values, inputs: Values, dt: float, is_refractory: Array) -> Values:
        for name, share in ("v", 0.5), ("v", 0.5), ("u", 1.0):
            state = {**state, name: state[name] + share * dt * self.drift(state, inputs)[name]}
        return {**state, "current": jnp.zeros(())}

    def threshold(self, state: Values) -> Array:
        return state["v"] - 30

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(-65.0), "u": state["u"] + self.d}


class IzhikevichSynapse(jd.synapses.AbstractPlasticSynapse):
    """STDP between nearest spikes changes a `slope`, which the weight follows once a second."""

    initial, learns = {"slope": 0.0, "arrived": 0.0, "fired": 0.0}, True

    def decay(self, state: Values, elapsed: float) -> Values:
        return _decayed(state, elapsed, arrived=20, fired=20)

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        slope = state["slope"] - 0.12 * state["fired"]
        return {"slope": slope, "arrived": jnp.ones(())}, state["weight"]

    def on_post(self, state: Values) -> Values:
        return {"slope": state["slope"] + 0.1 * state["arrived"], "fired": jnp.ones(())}


class DiehlCookCell(jd.neurons.AbstractNeuron):
    """A leaky neuron with conductances, whose threshold is `raised` by each spike."""

    tau: float
    rest: float
    e_inh: float
    v_threshold: float
    v_reset: float
    raised: float

    variables = ("v", "g_exc", "g_inh", "theta")
    initial = {"v": "rest"}
    held = ("v",)

    def drift(self, state: Values, inputs: Values) -> Values:
        v, g_exc, g_inh = state["v"], state["g_exc"], state["g_inh"]
        return {
            "v": (self.rest - v - g_exc * v + g_inh * (self.e_inh - v)) / self.tau,
            "g_exc": -g_exc,
            "g_inh": -g_inh / 2,
            "theta": -state["theta"] / 1e7,
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] - self.v_threshold - state["theta"]

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(self.v_reset), "theta": state["theta"] + self.raised}


class DiehlCookSynapse(jd.synapses.AbstractPlasticSynapse):
    """The paper's triplet rule: potentiation needs an arrival and two spikes of the target."""

    initial, learns = {"arrived": 0.0, "fast": 0.0, "slow": 0.0}, True

    def decay(self, state: Values, elapsed: float) -> Values:
        return _decayed(state, elapsed, arrived=20, fast=20, slow=40)

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        weight = jnp.clip(state["weight"] - 0.0001 * state["fast"], 0, 1)
        return {"weight": weight, "arrived": jnp.ones(())}, state["weight"]

    def on_post(self, state: Values) -> Values:
        weight = jnp.clip(state["weight"] + 0.01 * state["arrived"] * state["slow"], 0, 1)
        return {"weight": weight, "fast": jnp.ones(()), "slow": jnp.ones(())}


class WangCell(jd.neurons.AbstractNeuron):
    """A leaky neuron with AMPA, GABA and NMDA conductances. Magnesium blocks the last at rest."""

    capacitance: float
    g_leak: float
    g_external: float
    g_ampa: float
    g_nmda: float
    g_gaba: float
    steady: float

    variables = ("v", "external", "ampa", "gaba")
    inputs = ("nmda",)
    held = ("v",)

    def drift(self, state: Values, inputs: Values) -> Values:
        v = state["v"]
        exciting = self.g_external * (state["external"] + self.steady) + self.g_ampa * state["ampa"]
        exciting += self.g_nmda * inputs["nmda"] / (1 + jnp.exp(-0.062 * v) / 3.57)
        current = -(self.g_leak + self.g_gaba * state["gaba"]) * (v + 70) - exciting * v
        return {
            "v": current / self.capacitance,
            "external": -state["external"] / 2,
            "ampa": -state["ampa"] / 2,
            "gaba": -state["gaba"] / 5,
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] + 50

    def reset(self, state: Values) -> Values:
        return {"v": jnp.asarray(-55.0)}


class WangSynapse(jd.synapses.AbstractPlasticSynapse):
    """NMDA channels, whose `gate` saturates."""

    initial = {"gate": 0.0, "rise": 0.0}

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        return {"rise": state["rise"] + 1}, jnp.zeros(())

    def drift(self, state: Values) -> Values:
        gate, rise = state["gate"], state["rise"]
        return {"gate": 0.5 * rise * (1 - gate) - gate / 100, "rise": -rise / 2}

    def output(self, state: Values) -> Array:
        return state["weight"] * state["gate"]


class ClopathCell(jd.neurons.AbstractNeuron):
    """AdEx with a moving threshold, a current `after` each spike, and two filtered potentials."""

    variables = ("v", "adaptation", "after", "knee", "v_minus", "v_plus")
    initial = {"knee": -50.4, "v_minus": -70.6, "v_plus": -70.6}

    def drift(self, state: Values, inputs: Values) -> Values:
        v, adaptation, after = state["v"], state["adaptation"], state["after"]
        upswing = 60 * jnp.exp((v - state["knee"]) / 2)
        return {
            "v": (-30 * (v + 70.6) + upswing - adaptation + after) / 281,
            "adaptation": (4 * (v + 70.6) - adaptation) / 144,
            "after": -after / 40,
            "knee": (-50.4 - state["knee"]) / 50,
            "v_minus": (v - state["v_minus"]) / 10,
            "v_plus": (v - state["v_plus"]) / 7,
        }

    def threshold(self, state: Values) -> Array:
        return state["v"] - 20

    def reset(self, state: Values) -> Values:
        return {"v": -70.6, "adaptation": state["adaptation"] + 80.5, "after": 400.0, "knee": -30.4}


class ClopathSynapse(jd.synapses.AbstractPlasticSynapse):
    """The voltage-based rule, without homeostasis. The weight's limits apply at each arrival."""

    initial, learns = {"trace": 0.0}, True
    reads = ("post.v", "post.v_minus", "post.v_plus")

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        loss = 14e-5 * jnp.maximum(state["post.v_minus"] + 70.6, 0)
        weight = jnp.clip(state["weight"] - loss, 0, 3)
        return {"weight": weight, "trace": state["trace"] + 1 / 15}, weight

    def drift(self, state: Values) -> Values:
        # The step in which the neuron fires overshoots the peak of 20 mV by any amount.
        high = jnp.clip(state["post.v"] + 45.3, 0, 65.3)
        high *= jnp.maximum(state["post.v_plus"] + 70.6, 0)
        return {"weight": 8e-5 * state["trace"] * high, "trace": -state["trace"] / 15}

"""Networks that would give a wrong number are refused when they are built or `set`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay import couplings, neurons, synapses


class Rotor(jd.models.AbstractModel):
    variables = ("angle",)
    inputs = ("drive",)
    phases = ("angle",)

    def drift(self, state, inputs):
        return {"angle": 1 + inputs["drive"]}

    def derived(self, state, inputs):
        return {"height": jnp.sin(state["angle"]), "half": state["angle"] / 2}


class Harmonic(couplings.AbstractPairwiseCoupling):
    order: float

    def pre(self, source, target):
        return jnp.sin(self.order * (source - target))


def pair(coupling, model=None, source="a", target="a", weight=0.5, **options):
    cells = jd.Population(model or jd.models.Kuramoto(), 2, **options)
    link = jd.Projection(source, target, jd.Edges([0], [1], weight, 1.0), coupling)
    return jd.Network({"a": cells}, {"link": link}, {})


def rule(**methods):
    members = {"initial": {"x": 1.0}, "on_pre": lambda self, state: ({}, state["weight"])}
    return type("Rule", (synapses.AbstractPlasticSynapse,), members | methods)()


@pytest.mark.parametrize(
    "build",
    [
        lambda: pair(couplings.Difference(0.05)),
        lambda: pair(couplings.Linear(1e-9)),
        lambda: pair(couplings.Linear([0.0, 0.1])),
        lambda: pair(couplings.Sigmoidal(0.1)),
        lambda: pair(couplings.HyperbolicTangent(0.1)),
        lambda: pair(couplings.Custom(lambda s, t: jnp.sin(s) * t)),
        lambda: pair(couplings.Custom(lambda s, t: s, jnp.sin)),
        lambda: pair(couplings.Sine(0.1), Rotor(), "a.half"),
        lambda: pair(Harmonic(2.0)).set(order=1.5),
        lambda: jax.vmap(lambda g: pair(couplings.Difference(0.0)).set(gain=g).dt)(jnp.ones(2)),
    ],
)
def test_a_coupling_that_is_not_periodic_cannot_read_a_wrapped_phase(build):
    with pytest.raises(ValueError, match=r"not periodic.*wrap=False"):
        build()


def test_periodic_couplings_and_unwrapped_phases_are_taken():
    sawtooth = couplings.Custom(lambda s, t: (s - t + np.pi) % (2 * np.pi) - np.pi)
    for net in (
        pair(sawtooth),
        pair(couplings.Difference(0.05), jd.models.Kuramoto(wrap=False)),
        pair(couplings.Difference(0.05), Rotor(), "a.height"),
    ):
        assert jax.jit(lambda gain, net=net: net.set(gain=gain).get("gain"))(2.0) == 2.0
    assert pair(Harmonic([1.0, 3.0])).set(order=2.0).get("order") == 2.0


def conducting(synapse=None, weight=0.5, **options):
    cell = neurons.ConductanceLIF()
    return pair(synapse or synapses.Static(), cell, "a", "a.g_inh", weight, **options)


class Squared(jd.models.AbstractModel):
    count: int

    variables = ("y",)

    def drift(self, state, inputs):
        return {"y": self.count**2 + 0.0 * state["y"]}


def spiking(synapse, weight=0.5):
    return pair(synapse, neurons.LIF(), weight=weight)


MISTAKES = {
    "-6, but 'g_inh' is a conductance": lambda: conducting(weight=-6.0),
    "-1, but 'g_inh' is a conductance": lambda: conducting().set(weights=-1.0),
    "-2, but 'g_inh' is a conductance": lambda: conducting(synapses.STDP(w_min=-2.0)),
    "'g_exc' is a conductance": lambda: conducting(noise={"g_exc": jd.noise.Poisson(-1.0, 5.0)}),
    "is -0.4, beyond the limit of 0": lambda: spiking(synapses.STDP(), -0.4),
    "is 2.5, beyond the limit of 1": lambda: spiking(synapses.STDP(), 2.5),
    "beyond the limit of 0.25": lambda: spiking(synapses.STDP()).set(w_max=0.25),
    "`Rule.on_pre`: There is no variable named 'xx'": lambda: spiking(
        rule(on_pre=lambda self, state: ({"xx": 1.0}, 1.0))
    ),
    "`Rule.decay`: There is no variable named 'y'": lambda: spiking(
        rule(decay=lambda self, state, elapsed: {"y": 1.0})
    ),
    "`Rule.on_post` changes 'weight'": lambda: spiking(
        rule(on_post=lambda self, state: {"weight": 2 * state["weight"]})
    ),
    "Add `learns = True`": lambda: spiking(rule(on_pre=lambda self, state: ({"weight": 2.0}, 1.0))),
    "the changes and what the target gets": lambda: spiking(rule(on_pre=lambda self, state: {})),
    "`Squared.count` has several values": lambda: jd.Population(Squared([2, 3]), 2),
    "`count: float`": lambda: jd.Population(Squared(np.array([2, 3])), 2),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message.replace("`", ".")):
        MISTAKES[message]()


def test_a_rule_may_hand_back_its_weight_unchanged():
    net = spiking(rule(on_post=lambda self, state: {**state, "x": 2.0}))
    assert net.init()["link.x"] == 1.0

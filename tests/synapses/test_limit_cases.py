import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.synapses import STDP, TsodyksMarkram


def test_depression_without_facilitation(counting):
    synapse = TsodyksMarkram(release=0.5, tau_facilitation=0, tau_recovery=1600.0)
    source = jd.neurons.SpikeTimes([1.0, 51.0], [0, 0])
    net = counting(jd.Edges([0], [0]), source, synapse=synapse)
    v = jd.simulate(net, 60.0, engine="xla")["v"].values[:, 0]
    second = 0.5 * (1 - 0.5 * np.exp(-50 / 1600))
    np.testing.assert_allclose([v[100], v[-1] - v[100]], [0.5, second], rtol=1e-5)


def changed(rule, weight):
    """The weight after an arrival, and after a spike of the target, with both traces at 1."""
    state = {"weight": jnp.asarray(weight), "pre": 1.0, "post": 1.0}
    return np.array([rule.on_pre(state)[0]["weight"], rule.on_post(state)["weight"]])


@pytest.mark.parametrize("weight", [0.005, 0.5, 0.995])
def test_inhibitory_stdp_acts_on_the_magnitude(weight):
    expected = np.clip([weight - 0.0105, weight + 0.01], 0, 1)
    np.testing.assert_allclose(changed(STDP(w_max=-1), -weight), -expected, atol=1e-7)


def test_a_weight_put_beyond_a_limit_does_not_jump_to_it():
    np.testing.assert_allclose(changed(STDP(), 2.5), [2.4895, 2.5], rtol=1e-6)
    np.testing.assert_allclose(changed(STDP(), -0.4), [-0.4, -0.39], rtol=1e-6)


class Bounded(jd.synapses.AbstractPlasticSynapse):
    initial, learns, bounds = {}, True, {"weight": (0.0, 1.0)}

    def on_pre(self, state):
        return {"weight": state["weight"]}, state["weight"]


@pytest.mark.parametrize("rule", [STDP(), Bounded()], ids=["stdp", "bounds"])
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_a_weight_that_stays_on_a_limit_keeps_its_gradient(counting, rule, weight):
    source = jd.neurons.SpikeTimes([1.0, 2.0, 3.0], [0, 0, 0])
    net = counting(jd.Edges([0], [0], weight), source, synapse=rule)

    def received(weights):
        return jd.simulate(net.set(weights=weights), 5.0, engine="xla")["v"].values[-1, 0]

    np.testing.assert_allclose(jax.grad(received)(jnp.array([weight])), [3], rtol=1e-5)


def test_a_rule_keeps_its_bounds(counting, engine):
    class Growing(jd.synapses.AbstractPlasticSynapse):
        initial, learns = {"x": 0.0}, True
        bounds = {"weight": (None, 1.0), "x": (-2.0, None)}

        def on_pre(self, state):
            return {"weight": state["weight"] + 5}, state["weight"]

        def drift(self, state):
            return {"x": -1.0}

    net = counting(jd.Edges([0], [0], 0.5, 1.0), synapse=Growing())
    state = jd.simulate(net, 10.0, engine=engine).state
    assert (state["feed.weight"], state["feed.x"]) == (1, -2)


def test_bounds_may_depend_on_the_parameters_of_each_edge(counting, engine):
    class Growing(jd.synapses.AbstractPlasticSynapse):
        limit: float = 1.5

        learns = True

        @property
        def bounds(self):
            return {"weight": (0.0, self.limit)}

        def on_pre(self, state):
            return {"weight": state["weight"] + 5}, state["weight"]

    net = counting(jd.Edges([0, 0], [0, 0], 0.5, 1.0), synapse=Growing(limit=np.array([1.0, 2.0])))
    np.testing.assert_array_equal(jd.simulate(net, 10.0, engine=engine).state["weight"], [1, 2])


def test_a_rule_names_both_its_jump_and_the_input_of_its_output():
    class Cell(jd.neurons.AbstractNeuron):
        variables, inputs = ("v", "ampa"), ("drive", "nmda")

        def drift(self, state, inputs):
            return {"v": inputs["nmda"], "ampa": 0.0}

        def threshold(self, state):
            return state["v"] - 100

        def reset(self, state):
            return {}

    class Both(jd.synapses.AbstractPlasticSynapse):
        def on_pre(self, state):
            return {}, state["weight"]

        def output(self, state):
            return 2 * state["weight"]

    source = jd.Population(jd.neurons.SpikeTimes([1.0], [0]), 1)
    for target, onto in ("cell.nmda", "ampa"), ("cell.ampa", "nmda"):
        feed = jd.Projection("input", target, jd.Edges([0], [0], 0.5, 1.0), Both(onto))
        net = jd.Network({"input": source, "cell": jd.Population(Cell(), 1)}, {"feed": feed}, {})
        state = jd.simulate(net, 5.0, engine="xla").state
        np.testing.assert_allclose([state["v"][0], state["ampa"][0]], [5.0, 0.5], rtol=1e-5)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"initial": {"x": (0.0, 1.0)}}, "Give one number"),
        ({"reads": "post.v"}, "is a string"),
        ({"bounds": {"w": (0.0, 1.0)}}, "no variable named 'w'"),
    ],
)
def test_a_wrong_declaration_is_named(counting, declared, message):
    base = (jd.synapses.AbstractPlasticSynapse,)
    rule = type("Rule", base, declared | {"on_pre": lambda self, state: ({}, 0.0)})
    with pytest.raises((TypeError, ValueError), match=message):
        counting(jd.Edges([0], [0], 0.5, 1.0), synapse=rule())

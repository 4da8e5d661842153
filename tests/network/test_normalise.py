"""Scaling the learnt weights into each target."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

# Target 1 has only zeros, and target 3 has no edge.
TARGETS, WEIGHTS = np.array([2, 0, 1, 0, 2, 2]), np.array([0.1, 0.2, 0.0, 0.6, 0.3, 0.1])


def network(sign=1.0):
    edges = jd.Edges([0, 1, 2, 3, 1, 3], TARGETS, sign * WEIGHTS, 1.0)
    projections = {
        "learning": jd.Projection("cells", "cells", edges, jd.synapses.STDP(w_max=sign)),
        "fixed": jd.Projection("cells", "cells", edges, jd.synapses.Static()),
    }
    return jd.Network({"cells": jd.Population(jd.neurons.LIF(), 4)}, projections, {})


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_each_targets_weights_add_up_to_its_total(sign):
    net = network(sign)
    state = net.init().normalise(net, "learning", total=[0.4, 5.0, 1.0, 7.0])
    expected = sign * np.array([0.2, 0.1, 0.0, 0.3, 0.6, 0.2])
    np.testing.assert_allclose(state["learning.weight"], expected, rtol=1e-6)


@pytest.mark.slow
def test_a_run_goes_on_from_the_scaled_weights():
    net = network()
    state = net.init().normalise(net, "learning", total=0.5)
    after = jd.simulate(net, 1.0, state=state, engine="xla").state
    np.testing.assert_array_equal(after["learning.weight"], state["learning.weight"])


def test_it_can_be_scanned_batched_and_differentiated():
    net = network()
    start = net.init()

    def weights(total):
        def trial(state, share):
            return state.normalise(net, "learning", total=share * total), None

        return jax.lax.scan(trial, start, jnp.array([3.0, 1.0]))[0]["learning.weight"]

    slopes = jax.jit(jax.vmap(jax.jacrev(weights)))(jnp.array([1.0, 2.0]))
    np.testing.assert_allclose(slopes, [[0.2, 0.25, 0.0, 0.75, 0.6, 0.2]] * 2, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "total", "message"),
    [
        ("lerning", 1.0, "Did you mean 'learning'"),
        ("fixed", 1.0, "does not learn"),
        ("learning", -1.0, "Use 0 or more"),
        ("learning", np.ones(6), "one for each node"),
    ],
)
def test_mistakes_are_named(name, total, message):
    net = network()
    with pytest.raises(ValueError, match=message):
        net.init().normalise(net, name, total=total)

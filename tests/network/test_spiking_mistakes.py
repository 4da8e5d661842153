import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay import connect, monitors, neurons, synapses

KEY = jax.random.key(0)


def network(source="input", target="cells", synapse=None, model=None, watch=None, delay=1.0):
    populations = {
        "input": jd.Population(model or neurons.SpikeTimes(), 2),
        "cells": jd.Population(neurons.LIF(), 2),
        "rates": jd.Population(jd.models.Kuramoto(), 2),
    }
    edges = jd.Edges([0], [1], 1.0, delay)
    feed = jd.Projection(source, target, edges, synapse or synapses.Static())
    return jd.Network(populations, {"feed": feed}, {"watch": watch} if watch else {})


def run(net, **options):
    return jd.simulate(net, 1.0, engine="xla", **options)


MISTAKES = {
    "not linear in v.": lambda: network(model=neurons.Izhikevich(method=neurons.Exact())),
    "linear in g_exc, g_inh, v": lambda: network(
        model=neurons.ConductanceLIF(method=neurons.Exact())
    ),
    "`method` is 'rk4'": lambda: neurons.LIF(method="rk4"),
    "from `jaxdelay.neurons`": lambda: neurons.LIF(method=jd.solvers.RK4()),
    "`surrogate` is 0.5": lambda: neurons.LIF(surrogate=0.5),
    "`width` is 0": lambda: neurons.Triangle(0.0),
    "`refractory` goes down to -1": lambda: network().set(refractory=-1.0),
    "`LIF.tau` is 0": lambda: network().set(tau=0.0),
    "`CurrentLIF.tau_inh` is -1": lambda: neurons.CurrentLIF(tau_inh=-1.0),
    "`AdEx.slope` goes down to -1": lambda: neurons.AdEx(slope=-1.0),
    "`rate` goes down to -1": lambda: neurons.Poisson(-1.0),
    "`rate` goes down to -2": lambda: jd.noise.Poisson(1.0, -2.0),
    "needs a `key`": lambda: run(network(model=neurons.Poisson(1.0))),
    "one entry for each spike": lambda: neurons.SpikeTimes([0.0, 1.0], [0]),
    "include 2. Number its 2": lambda: run(network(model=neurons.SpikeTimes([0.0], [2]))),
    "include 0.5": lambda: run(network(model=neurons.SpikeTimes([0.0], [0.5]))),
    "one row for each step": lambda: run(network(), inputs={"input": np.ones((3, 2))}),
    "does not spike": lambda: network(source="rates"),
    "takes no spikes": lambda: network(target="input"),
    "no variable named 'g_exc'": lambda: network(synapse=synapses.Static("g_exc")),
    "under the one step": lambda: run(
        network(synapse=synapses.Static(before_threshold=True), delay=0.0)
    ),
    "`STDP.w_min` is above": lambda: synapses.STDP(w_min=2.0),
    "`release` goes up to 2": lambda: synapses.TsodyksMarkram(release=2.0),
    "`nodes` goes up to 2": lambda: network(watch=monitors.Sample("v", nodes=[2])),
    "`nodes` is empty": lambda: monitors.Sample("v", nodes=np.zeros(0, int)),
    "`nodes` is 3": lambda: monitors.Sample("v", nodes=3),
    "named 'rates.spikes'": lambda: network(watch=monitors.SpikeCount("rates")),
    "`spikes` is a ndarray": lambda: jd.analysis.firing_rates(np.zeros((3, 2))),
    "`sources` is 2.5": lambda: connect.all_to_all(2.5, 3),
    "distinct indices": lambda: connect.all_to_all(2, [1, 1]),
    "2 `sources` and 3 `targets`": lambda: connect.one_to_one(2, 3),
    "`probability` is 10": lambda: connect.with_probability(2, 2, 10, key=KEY),
    "`degree` is 0.5": lambda: connect.fixed_in_degree(2, 2, 0.5, key=KEY),
    "only 2 sources": lambda: connect.fixed_in_degree(2, 2, 3, key=KEY, duplicates=False),
    "node to itself": lambda: connect.fixed_total(1, 1, 3, key=KEY, self_connections=False),
    "several projections": lambda: connect.all_to_all(10**5, 10**5),
    "Drawing the weights needs a `key`": lambda: connect.all_to_all(2, 2, weights=lambda r, n: 0),
    "gave shape": lambda: connect.all_to_all(2, 2, weights=lambda rng, count: 0, key=KEY),
    "`delays` goes down": lambda: connect.all_to_all(
        9, 9, delays=lambda rng, count: rng.normal(size=count), key=KEY
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises((ValueError, TypeError)) as caught:
        MISTAKES[message]()
    assert message in str(caught.value)

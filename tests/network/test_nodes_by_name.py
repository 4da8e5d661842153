"""One `nodes=` argument takes indices, labels and IDs that a float could not hold."""

import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay import monitors

IDS = 720575940600000000 + np.array([3, 1, 2, 4])


@pytest.fixture(scope="module")
def chain():
    """Each neuron makes the next one fire, and only the first is driven."""
    return jd.Network.from_connectome(
        jd.Connectome(np.eye(4, k=-1), labels=IDS),
        jd.neurons.LIF(),
        jd.synapses.Static(),
        delays=1.8,
        weight_scale=25.0,
        stimuli=jd.stimuli.Pulse(40.0, 0.0, 100.0, nodes=IDS[:1]),
        monitors={
            "spikes": monitors.Spikes("nodes"),
            "some": monitors.Spikes("nodes", nodes=IDS[[3, 1]]),
            "v": monitors.Sample("v"),
            "mean": monitors.Average("v", 5.0, nodes=[2, 0]),
            "rate": monitors.PopulationRate("nodes", 50.0, nodes=map(str, IDS[1:3])),
        },
    )


def test_stimuli_monitors_silencing_and_results_take_ids(chain):
    run = jd.simulate(chain.silence(nodes=[IDS[1]]), 50.0)
    np.testing.assert_array_equal(run["spikes"].counts, [3, 3, 0, 0])
    np.testing.assert_allclose(run["rate"].values, [30.0])
    np.testing.assert_allclose(jd.analysis.firing_rates(run["spikes"], nodes=IDS[[3, 0]]), [0, 60])

    v = run["v"].select(nodes=IDS[[2, 0]])
    assert v.labels == run["mean"].labels == (str(IDS[2]), str(IDS[0]))
    np.testing.assert_allclose(run["mean"].values, v.values.reshape(10, 50, 2).mean(1), rtol=1e-5)
    some = run["spikes"].select(nodes=IDS[[3, 1]])
    np.testing.assert_array_equal(some.counts, [0, 3])
    np.testing.assert_allclose(some.times, run["spikes"].times[::2] + 1.9)
    assert run["some"].labels == some.labels
    np.testing.assert_array_equal(run["some"].raster, some.raster)


def test_silencing_is_refused_where_a_rule_would_ignore_it():
    class Unweighted(jd.synapses.AbstractPlasticSynapse):
        initial = {"x": 0.0}

        def on_pre(self, state):
            return {"x": state["x"] + 1}, state["x"]

    def pair(synapse):
        brain = jd.Connectome(np.eye(2, k=-1))
        return jd.Network.from_connectome(brain, jd.neurons.LIF(), synapse, delays=1.0)

    with pytest.raises(ValueError, match="act with a weight of 0"):
        pair(Unweighted()).silence([0])
    assert not pair(jd.synapses.TsodyksMarkram()).silence([0]).get("weights").any()


def test_a_stimulus_keeps_its_nodes_when_its_weights_are_set(chain):
    np.testing.assert_array_equal(
        chain.set({"stimulus.weights": 2.0}).get("stimulus.weights"), [2, 0, 0, 0]
    )
    pulse = jd.stimuli.Pulse(1.0, 0.0, 1.0, nodes=["c", "a", "b"], weights=[1.0, 2.0, 3.0])
    net = jd.Network({"n": jd.Population(jd.models.Linear(), 3, stimuli=pulse, labels="abc")})
    np.testing.assert_array_equal(
        net.set({"stimulus.start": 2.0}).get("stimulus.weights"), [2, 3, 1]
    )


@pytest.mark.parametrize(
    ("labels", "nodes", "message"),
    [
        (IDS, IDS.astype(float), "float cannot hold"),
        (IDS.astype(float), [0], "float cannot hold"),
        (IDS, [IDS[0] + 9], "goes up to"),
        ([1, 2, 3, 4], [4], "labels as strings"),
        ("aabc", ["a"], "more than one node labelled 'a'"),
        ("abcd", ["e"], "no node labelled 'e'"),
        ("abcd", [True, False, True, False], "mask"),
        ("abcd", np.ma.masked_equal([0, 1], 1), "holds None"),
        ("abcd", ["a", 0], "twice"),
    ],
)
def test_mistakes(labels, nodes, message):
    with pytest.raises(ValueError, match=message):
        jd.Population(
            jd.models.Linear(), 4, labels=labels, stimuli=jd.stimuli.Sinusoid(1, 1, nodes=nodes)
        )


def test_the_ports_of_a_module_take_ids():
    ids = 720575940621039145 + np.arange(3)
    cells = jd.Population(jd.neurons.LIF(v_rest=np.array([-70.0, -70.0, 0.0])), 3, labels=ids)
    net = jd.Network({"cells": cells})
    sender = jd.modules.Module(net, spike_outputs={"/a/out": ("cells", ids[2:])})
    alone = jd.Network({"cells": jd.Population(jd.neurons.LeakyIntegrator(), 1)})
    receiver = jd.modules.Module(alone, spike_inputs={"/b/in": "cells.v"})
    link = jd.modules.Pattern("/a/out", "/b/in", weights=1.0, delays=1.0)
    system = jd.modules.connect({"a": sender, "b": receiver}, {"link": link})
    assert [x.edges.sources.tolist() for x in system.projections.values()] == [[2]]

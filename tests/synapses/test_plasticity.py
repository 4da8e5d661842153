import numpy as np
import pytest

import jaxdelay as jd


def test_stdp_counts_from_the_arrival_and_its_weights_can_be_recorded():
    """The source fires at 10 ms and the target at 12 ms, over delays of 5, 1 and 2 ms."""
    rule = jd.synapses.STDP(potentiation=0.1, depression=0.2, tau_pre=10.0, tau_post=30.0)
    net = jd.Network(
        {
            "input": jd.Population(jd.neurons.SpikeTimes([10.0], [0]), 1),
            "cells": jd.Population(jd.neurons.LIF(), 1),
        },
        {"stdp": jd.Projection("input", "cells", jd.Edges([0] * 3, [0] * 3, 0.5, [5, 1, 2]), rule)},
        {
            "weights": jd.monitors.Sample("stdp.weight", period=2.0, nodes=[0]),
            "spikes": jd.monitors.Spikes("cells"),
        },
        dt=1.0,
    )
    run = jd.simulate(net, 20.0, inputs={"cells.v": 100.0 * (np.c_[:20] == 12)}, engine="xla")
    expected = [0.5 - 0.2 * np.exp(-3 / 30), 0.5 + 0.1 * np.exp(-1 / 10), 0.6]
    assert run["spikes"].times.tolist() == [12]
    np.testing.assert_allclose(run.state["stdp.weight"], expected, rtol=1e-6)
    np.testing.assert_allclose(run["weights"].values[:, 0], [0.5] * 7 + expected[:1] * 3, rtol=1e-6)


class Tiring(jd.synapses.AbstractPlasticSynapse):
    factor: float = 0.5

    initial = {"strength": 1.0}

    def on_pre(self, state):
        return {"strength": self.factor * state["strength"]}, state["weight"] * state["strength"]


@pytest.mark.slow
def test_a_users_rule_runs_once_for_each_of_several_spikes_in_a_step(counting):
    source = jd.neurons.SpikeTimes([0.0, 0.0, 0.0, 0.2], [0] * 4)
    net = counting(jd.Edges([0, 0], [0, 1], 8.0, 0.1), source, synapse=Tiring(factor=[0.5, 1.0]))
    run = jd.simulate(net, 0.4, engine="xla")
    np.testing.assert_array_equal(run["v"].values.T, [[0, 14, 14, 15], [0, 24, 24, 32]])

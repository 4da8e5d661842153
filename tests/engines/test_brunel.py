import pytest

import jaxdelay as jd
from benchmarks import brunel


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
def test_the_full_network_fires_as_in_brian2_nest_and_brainpy(engine):
    sources, targets, weights, delays, potentials = brunel.synapses(12_500)
    neuron = jd.neurons.LIF(tau=20.0, v_rest=40.0, v_threshold=20.0, v_reset=10.0, refractory=2.1)
    edges = jd.Edges(sources, targets, weights, 0.1 * delays)
    net = jd.Network(
        {"cells": jd.Population(neuron, 12_500)},
        {"loop": jd.Projection("cells", "cells", edges, jd.synapses.Static(before_threshold=True))},
        {"spikes": jd.monitors.Spikes("cells")},
    )
    # Spikes are in flight between the two runs, on a CPU partly in the rings of other cores.
    first = jd.simulate(net, 30.0, state=net.init(initial={"v": potentials}), engine=engine)
    second = jd.simulate(net, 30.0, state=first.state, engine=engine)
    assert len(first["spikes"].times) + len(second["spikes"].times) == 27_946

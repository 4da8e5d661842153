import pytest

import jaxdelay as jd


class Counter(jd.neurons.AbstractNeuron):
    """Never fires or leaks, so `v` is the sum of what has arrived."""

    variables = ("v",)

    def drift(self, state, inputs):
        return {"v": 0.0}

    def threshold(self, state):
        return 0 * state["v"] - 1


@pytest.fixture
def counting():
    """Builds a network in which a source of `inputs` neurons feeds `size` counters."""

    def build(edges, source=None, *, inputs=1, size=2, synapse=None, dt=0.1, max_delay=None):
        synapse = synapse or jd.synapses.Static()
        return jd.Network(
            {
                "input": jd.Population(source or jd.neurons.SpikeTimes([0.0], [0]), inputs),
                "cells": jd.Population(Counter(), size),
            },
            {"feed": jd.Projection("input", "cells", edges, synapse, max_delay=max_delay)},
            {"v": jd.monitors.Sample("cells.v")},
            dt=dt,
        )

    return build

"""Monitors go on adding where a plain float32 sum has stopped."""

import jax
import jax.numpy as jnp
import pytest

import jaxdelay as jd
from jaxdelay.monitors import Average, Signal, SpikeCount


class Steady(jd.models.AbstractModel):
    variables = ("y",)
    initial = {"y": 100.1}

    def drift(self, state, inputs):
        return {"y": 0.0}


def test_the_average_over_18_million_steps():
    net = jd.Network({"cells": jd.Population(Steady(), 1)}, {}, {"mean": Average("y", 1.8e6)})
    assert jd.simulate(net, 1.8e6)["mean"].values[0, 0] == pytest.approx(100.1, rel=1e-6)


@pytest.mark.parametrize(("is_source", "each", "steps"), [(True, 1001, 10**5), (False, 1, 18e6)])
def test_counts_beyond_2_to_the_24(is_source, each, steps):
    monitor, signal = SpikeCount("cells", 0.1 * steps), Signal(0.1, False, ("a",), is_source)
    start = jax.tree.map(jnp.float32, monitor.start(signal))
    end = jax.lax.fori_loop(0, int(steps), lambda _, m: monitor.update(m, each, signal), start)
    assert monitor.emit(end, signal)[1] == each * steps

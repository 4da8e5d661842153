"""The fused spike kernels against the xla engine, on whichever device is the default."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

KEY = jax.random.key(0)


def random_network(size, degree, seed=0):
    rng = np.random.default_rng(seed)
    sizes = {"input": 7, "cells": size, "others": size // 3, "rate": 2}

    def projection(source, target, count, weight, least=0.0, **options):
        ends = rng.integers(sizes[source], size=count), rng.integers(sizes[target], size=count)
        edges = jd.Edges(*ends, weight * rng.normal(0.2, 1, count), rng.uniform(least, 2, count))
        return jd.Projection(source, target, edges, jd.synapses.Static(**options))

    times = jd.neurons.SpikeTimes(rng.uniform(0, 30, 60), rng.integers(7, size=60))
    cells = jd.neurons.LIF(tau=5.0, v_rest=rng.uniform(19, 30, size), refractory=0.7)
    return jd.Network(
        {
            "input": jd.Population(times, 7),
            "cells": jd.Population(cells, size, noise=0.5),
            "others": jd.Population(jd.neurons.LIF(v_rest=19.0, v_reset=15.0), size // 3),
            "rate": jd.Population(jd.models.Linear(-0.3), 2),
        },
        {
            "feed": projection("input", "cells", 3 * size, 3.0),
            "loop": projection(
                "cells", "cells", degree * size, 3 / degree, 0.1, before_threshold=True
            ),
            "on": projection("cells", "others", degree * size, 10 / degree),
            "read": projection("others", "rate", 20, 1.0),
        },
        {
            "cells": jd.monitors.Spikes("cells"),
            "others": jd.monitors.Spikes("others"),
            "x": jd.monitors.Average("x", 0.3),
        },
    )


class Saturating(jd.couplings.AbstractPairwiseCoupling):
    def pre(self, source, target):
        return jnp.tanh(source - target)

    def post(self, summed):
        return 0.3 * summed


def mixed_network(size, degree):
    """With gap junctions, a rate that drives neurons, and a coupling that does not split."""
    net, rng = random_network(size, degree), np.random.default_rng(1)

    def projection(source, target, coupling, count):
        sizes = [net.populations[end.partition(".")[0]].size for end in (source, target)]
        ends = [rng.integers(size, size=count) for size in sizes]
        delays = np.maximum(rng.uniform(-0.5, 3, count), 0)
        return jd.Projection(source, target, jd.Edges(*ends, 1.0, delays), coupling)

    continuous = {
        "gap": projection("cells.v", "cells.drive", jd.couplings.Difference(0.05), 4 * size),
        "drive": projection("rate", "others", jd.couplings.Linear(0.1), size),
        "pull": projection("cells.v", "rate", Saturating(), 9),
    }
    return jd.Network(net.populations, net.projections | continuous, net.monitors)


def outcome(run):
    return run["cells"].raster, run["others"].raster, run["x"].values, run.state.variables


def assert_same(fused, xla):
    for a, b in zip(jax.tree.leaves(fused), jax.tree.leaves(xla), strict=True):
        np.testing.assert_allclose(np.float64(a), np.float64(b), rtol=0, atol=1e-9)


def gpu(*values):
    return pytest.param(*values, marks=pytest.mark.gpu)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("network", "size", "degree"),
    [
        # With over 4 million synapses, a CPU's cores share the work.
        (mixed_network, 1000, 2100),
        pytest.param(mixed_network, 50, 200, marks=pytest.mark.slow),
        pytest.param(random_network, 50, 200, marks=pytest.mark.slow),
        gpu(mixed_network, 3000, 300),
        gpu(random_network, 3000, 300),
        gpu(random_network, 200_000, 2),
    ],
)
def test_engines_agree_and_can_take_over_from_each_other(network, size, degree):
    net = network(size, degree)
    state = net.init(key=KEY, initial={"cells.v": np.linspace(0, 20, size)})
    firsts = [jd.simulate(net, 15.0, state=state, engine=name) for name in ("fused", "xla")]
    assert firsts[0]["others"].counts.sum() > 0
    assert_same(*map(outcome, firsts))
    fused = jd.simulate(net, 15.0, state=firsts[1].state, engine="fused")
    xla = jd.simulate(net, 15.0, state=firsts[0].state, engine="xla")
    assert_same(outcome(fused), outcome(xla))


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("network", "size", "batch"),
    [
        pytest.param(mixed_network, 50, 3, marks=pytest.mark.slow),
        gpu(mixed_network, 50, 600),
        gpu(random_network, 50, 6000),
        gpu(random_network, 3000, 5),
        gpu(random_network, 3000, 140),
    ],
)
def test_batches_over_weights_delays_and_keys_agree(network, size, batch):
    net = network(size, 10)

    def run(scale, key, engine):
        weights, delays = (scale * net.get(name) for name in ("feed.weights", "on.delays"))
        changed = net.set({"feed.weights": weights, "on.delays": delays})
        return outcome(jd.simulate(changed, 9.0, key=key, engine=engine))

    values = jnp.linspace(0.3, 1, batch), jax.random.split(KEY, batch)
    assert_same(*(jax.vmap(run, (0, 0, None))(*values, name) for name in ("fused", "xla")))


@pytest.mark.gpu
def test_atomic_sums_repeat_and_split_bit_for_bit_in_float32():
    net = random_network(3000, 300)
    whole = jd.simulate(net, 60.0, key=KEY, engine="fused")
    state = net.init(key=KEY)
    for duration in (17.3, 42.7):
        state = jd.simulate(net, duration, state=state, engine="fused").state
    np.testing.assert_array_equal(state["cells.v"], whole.state["cells.v"])


@pytest.mark.gpu
def test_a_large_raster_is_listed_alike_on_the_device_and_on_the_host():
    net = random_network(20_000, 2)
    listed = jd.simulate(net, 60.0, key=KEY)["cells"]
    raster = jax.jit(lambda: jd.simulate(net, 60.0, key=KEY)["cells"].raster)()
    np.testing.assert_array_equal((listed.steps, listed.indices), np.nonzero(np.asarray(raster)))

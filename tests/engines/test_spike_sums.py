"""What a target gets is the float nearest to the exact sum of the weights that arrive."""

import math

import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.lowering import lower
from jaxdelay.partition._crossing import link_ends


def uneven(rng, count):
    """float32 weights of both signs, over three orders of magnitude."""
    return np.float32(rng.choice([-1, 1], count) * 10 ** rng.uniform(-3, 0, count))


@pytest.mark.parametrize("count", [10**4, pytest.param(10**6, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_traced", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_one_weight_and_a_great_many_both_arrive_whole(counting, engine, count, is_traced):
    delays = np.where(np.arange(count) == 0, 0.1, 0.3)
    net = counting(jd.Edges(np.zeros(count, int), np.zeros(count, int), 0.07, delays), size=1)

    def received(weights):
        return jd.simulate(net.set(weights=weights), 0.4, engine=engine)["v"].values[:, 0]

    found = (jax.jit(received) if is_traced else received)(np.full(count, 0.07))
    np.testing.assert_allclose(found, [0, 0.07, 0.07, 0.07 * count], rtol=2e-7)


@pytest.mark.slow
@pytest.mark.parametrize("count", [5000, 10**6])
def test_the_effects_of_many_plastic_synapses_add_up(counting, engine, count):
    delays = np.where(np.arange(count) == 0, 0.1, 0.3)
    edges = jd.Edges(np.zeros(count, int), np.zeros(count, int), 0.07, delays)
    net = counting(edges, size=1, synapse=jd.synapses.TsodyksMarkram(release=0.5))
    found = jd.simulate(net, 0.4, engine=engine)["v"].values[:, 0]
    np.testing.assert_allclose(found, [0, 0.035, 0.035, 0.035 * count], rtol=2e-7)


@pytest.fixture
def converging(counting):
    """A network whose spikes, sent over six steps, all arrive in step 8, and their exact sums."""
    rng, count = np.random.default_rng(0), 6000
    sources, targets = rng.integers(6, size=count), rng.integers(40, size=count)
    weights = uneven(rng, count)
    source = jd.neurons.SpikeTimes(0.1 * np.arange(6), range(6))
    net = counting(
        jd.Edges(sources, targets, weights, 0.1 * (8 - sources)), source, inputs=6, size=40
    )
    return net, np.float32([math.fsum(weights[targets == k]) for k in range(40)])


def test_the_sum_is_the_nearest_float_wherever_the_run_is_split(converging, engine):
    net, exact = converging
    state = net.init()
    for _ in range(3):
        state = jd.simulate(net, 0.3, state=state, engine=engine).state
    np.testing.assert_array_equal(state["v"], exact)


@pytest.mark.slow
def test_the_sum_outlives_a_save_another_step_and_another_engine(converging, tmp_path):
    net, exact = converging
    state = jd.simulate(net, 0.3, engine="fused").state
    jd.save(tmp_path / "half.h5", net, state)
    net, state = jd.load(
        tmp_path / "half.h5", parts={"Counter": type(net.populations["cells"].model)}
    )
    state = jd.simulate(net, 0.3, state=state, engine="xla").state
    assert np.any(state.memory["feed"].remainder)
    coarse = net.set(dt=0.2)
    np.testing.assert_array_equal(jd.simulate(coarse, 0.6, state=state).state["v"], exact)


def test_slots_that_a_longer_step_joins_add_up_exactly(counting):
    net = counting(jd.Edges([0] * 3, [0] * 3, [1.0, 1e-5, -1.0], [0.8, 0.9, 1.0]), size=1)
    state = jd.simulate(net, 0.4, engine="xla").state
    queue = state.memory["feed"].retimed(0.25).queue
    assert queue[:2, 0].tolist() == [0, pytest.approx(1.00001)]
    assert state.memory["feed"].retimed(0.1).queue[:2, 0].tolist() == [1, pytest.approx(-0.99999)]
    assert state.memory["feed"].retimed(0.01).queue[0, 0] == pytest.approx(1e-5, rel=1e-6)


@pytest.mark.slow
def test_a_link_between_devices_adds_up_exactly(converging):
    net, exact = converging
    state = net.init()
    inlet, memory = link_ends(lower(net, state), "feed")[1], state.memory["feed"]
    for spikes in np.eye(6, dtype=np.float32).reshape(3, 2, 6):
        # A window of two steps goes by before its spikes are received.
        memory = jax.tree.map(lambda rows: jax.numpy.roll(rows, -2, axis=0), memory)
        memory = inlet.received(memory, jax.numpy.asarray(spikes), is_varied=False)
    np.testing.assert_array_equal(memory.queue[2], exact)

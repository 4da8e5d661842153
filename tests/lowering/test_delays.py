"""When a signal arrives, how delays are split into steps, and how far the past reaches."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxdelay as jd

INTEGRATOR = jd.models.Linear(gamma=0.0)
DELAYS = np.arange(1, 61) / 10


def fan(delays, **options):
    """Node 0 sends to one other node for each delay, and the monitor shows what arrives."""
    count = len(delays)
    edges = jd.Edges(np.zeros(count, int), np.arange(1, count + 1), delays=delays)
    return jd.Network(
        {"nodes": jd.Population(INTEGRATOR, count + 1)},
        {"edges": jd.Projection("nodes", "nodes", edges, jd.couplings.Linear(1.0), **options)},
        {"drive": jd.monitors.Sample("drive"), "x": jd.monitors.Sample("x")},
    )


def arrivals(net, source, engine):
    """What reaches each target in 7 ms, if node 0 follows `source(step)`."""
    steps, size = np.arange(-70, 71), net.populations["nodes"].size
    values = np.zeros((len(steps), size))
    values[:, 0] = source(steps)
    state, slopes = net.init(past={"x": values[:71]}), np.diff(values[70:], axis=0) / net.dt
    run = jd.simulate(net, 7.0, state=state, inputs={"x": slopes}, engine=engine)
    return run["drive"].values[:, 1:]


def test_an_edge_runs_from_its_column_to_its_row_after_its_own_delay(engine):
    connectome = jd.Connectome([[0, 0], [1, 0]], lengths=[[0, 6.0], [15.0, 0]])
    pulse = jd.stimuli.Pulse(1.0, start=0.0, width=1.0, weights=[1.0, 0.0])
    net = jd.Network.from_connectome(
        connectome, INTEGRATOR, jd.couplings.Linear(1.0), speed=3.0, stimuli=pulse
    )
    x = jd.simulate(net, 8.0, engine=engine)["x"]
    first_moves = x.times[np.argmax(np.asarray(x.values) != 0, axis=0)]
    np.testing.assert_allclose(first_moves, [0.1, 5.1])
    np.testing.assert_allclose(x.values[-1], [1.0, 2.5], rtol=1e-5)


def test_a_ramp_arrives_late_by_exactly_its_delay(engine):
    delays = np.concatenate(
        [[1.0, 0.0, 0.03, 0.1, 6.0], np.random.default_rng(0).uniform(0, 6, 55)]
    )
    received = arrivals(fan(delays), lambda step: 0.1 * step, engine)
    times = 0.1 * np.arange(1, 71)
    np.testing.assert_allclose(received, times[:, None] - delays[None], rtol=0, atol=1e-5)


@pytest.mark.parametrize("form", ["float64", "float32", "traced"])
def test_a_delay_on_the_grid_does_not_leak_into_the_next_step(form, engine):
    def step_response(delays):
        return arrivals(fan(DELAYS).set(delays=delays), lambda step: 1.0 * (step >= 0), engine)

    function = jax.jit(step_response) if form == "traced" else step_response
    received = function(DELAYS if form == "float64" else DELAYS.astype(np.float32))
    np.testing.assert_array_equal(received, np.tri(70, 60))


def test_a_delay_below_a_step_makes_nothing_out_of_nothing(engine):
    net = fan(np.linspace(0, 0.1, 60), max_delay=6.0)
    np.testing.assert_array_equal(arrivals(net, np.zeros_like, engine), 0)


def test_nearest_rounds_ties_to_even_whether_or_not_delays_are_traced():
    delays = np.array([0.14, 0.16, 0.25, 0.45, 0.55, 0.65, 0.75])

    def steps(delays):
        net = fan(np.ones(7), interpolation="nearest").set(delays=delays)
        return 1 + arrivals(net, lambda step: step == 0, "fused").argmax(0)

    for function in (steps, jax.jit(steps)):
        np.testing.assert_array_equal(function(delays), [1, 2, 2, 4, 6, 6, 8])


def test_the_gradient_for_a_delay_on_the_grid_is_that_towards_longer_delays():
    def first_arrivals(delays):
        net = fan(DELAYS).set(delays=delays)
        return arrivals(net, lambda step: np.minimum(step, 0), "xla").diagonal().sum()

    np.testing.assert_allclose(jax.grad(first_arrivals)(jnp.asarray(DELAYS)), -10, rtol=1e-5)


def test_the_textbook_delay_equation(engine):
    loop = jd.Projection("node", "node", jd.Edges([0], [0], -1.0, 1.0), jd.couplings.Linear(1.0))
    net = jd.Network({"node": jd.Population(INTEGRATOR, 1)}, {"loop": loop})
    x = jd.simulate(net, 2.0, state=net.init(initial={"x": 1.0}), engine=engine)["x"]
    np.testing.assert_allclose(x.values[np.array([9, 19]), 0], [0.0, -0.5], atol=1e-6)


@pytest.mark.usefixtures("x64")
def test_heun_is_second_order_over_edges_shorter_than_a_step():
    edges = jd.Edges([0, 1], [1, 0], weights=[1.0, -1.0], delays=0.0)
    pair = jd.Projection("nodes", "nodes", edges, jd.couplings.Linear(1.0))

    def error(dt):
        net = jd.Network({"nodes": jd.Population(INTEGRATOR, 2)}, {"pair": pair}, {}, dt=dt)
        run = jd.simulate(net, 1.0, state=net.init(initial={"x": [1.0, 0.0]}), engine="xla")
        return np.linalg.norm(run.state["x"] - np.array([np.cos(1), np.sin(1)]))

    assert np.log2(error(0.1) / error(0.05)) == pytest.approx(2, abs=0.02)


def test_a_matrix_a_sparse_matrix_and_a_list_give_the_same_edges():
    weights, delays = np.array([[0, 2.0, 0], [3.0, 0, 4.0]]), np.arange(6.0).reshape(2, 3)
    for matrix in (weights, sparse.coo_array(weights), sparse.csc_matrix(weights)):
        edges = jd.Edges.from_matrix(matrix, delays)
        found = zip(edges.sources, edges.targets, edges.weights, edges.delays, strict=True)
        assert sorted(found) == [(0, 1, 3.0, 3.0), (1, 0, 2.0, 1.0), (2, 1, 4.0, 5.0)]


def test_setting_a_slower_speed_gives_the_network_built_with_it(build, net, key):
    def last(net):
        return jd.simulate(net, 20.0, key=key).state["theta"]

    slower = build(speed=1.0)
    assert eqx.tree_equal(net.set(speed=1.0), slower)
    np.testing.assert_allclose(jax.jit(lambda: last(net.set(speed=1.0)))(), last(slower), atol=1e-5)
    roomy = build(max_delay=9.0)
    np.testing.assert_allclose(
        jax.jit(lambda speed: last(roomy.set(speed=speed)))(1.0), last(slower), atol=1e-5
    )


def test_max_delay_stays_while_the_delays_fit(net):
    assert net.get("max_delay") == net.set(speed=30.0).get("max_delay") == 3.0
    assert net.set(speed=3.0 - 1e-7).get("max_delay") == 3.0
    assert net.set(speed=1.0).get("max_delay") == 9.0
    assert net.set(speed=30.0, max_delay=0.5).get("max_delay") == 0.5


@pytest.mark.parametrize("transform", [jax.jit, jax.grad], ids=["jit", "grad"])
def test_a_traced_delay_that_does_not_fit_is_an_error(net, key, transform):
    function = transform(lambda v: jd.simulate(net.set(speed=v), 20.0, key=key).state["theta"][0])
    assert np.isfinite(function(3.5))
    for speed in (1.0, 0.0, -3.0, np.nan):
        with pytest.raises(Exception, match="above its `max_delay` of 3 ms"):
            jax.block_until_ready(function(speed))


@pytest.mark.parametrize("speed", [1.0, -3.0, np.nan])
def test_delays_that_bypass_set_are_checked_too(net, key, speed):
    edited = eqx.tree_at(lambda net: net.projections["edges"].edges.speed, net, jnp.array(speed))
    with pytest.raises(ValueError, match="negative, NaN or above its `max_delay`"):
        jd.simulate(edited, 20.0, key=key)


def test_a_past_that_is_too_short_is_an_error_until_it_is_padded(net, key):
    state, slower = net.init(key=key), net.set(speed=1.0)
    with pytest.raises(ValueError, match=r"state\.pad\(max_delay\)"):
        jd.simulate(slower, 20.0, state=state)
    padded = jd.simulate(slower, 20.0, state=state.pad(9.0))
    assert eqx.tree_equal(padded["theta"], jd.simulate(slower, 20.0, key=key)["theta"])


def test_a_given_past_must_cover_the_longest_delay(net, key):
    with pytest.raises(ValueError, match=r"further than the 2\.9 ms of past"):
        jd.simulate(net, 20.0, state=net.init(key=key, past={"theta": np.ones((30, 5))}))
    exact = jd.simulate(net, 20.0, state=net.init(key=key, past={"theta": np.ones((31, 5))}))
    constant = jd.simulate(net, 20.0, state=net.init(key=key, initial={"theta": 1.0}))
    np.testing.assert_array_equal(exact["theta"].values, constant["theta"].values)


class Scaled(jd.couplings.AbstractCoupling):
    scale: float

    def send(self, source):
        return self.scale * source

    def receive(self, summed, target):
        return summed


def test_what_was_sent_before_a_run_follows_the_present_parameters(engine):
    edge = jd.Projection("nodes", "nodes", jd.Edges([0], [1], delays=5.0), Scaled(1.0))
    net = jd.Network({"nodes": jd.Population(INTEGRATOR, 2)}, {"edge": edge}, {})
    state = net.init(initial={"x": [2.0, 0.0]})

    def received(scale):
        return jd.simulate(net.set(scale=scale), 1.0, state=state, engine=engine).state["x"][1]

    np.testing.assert_allclose(jax.value_and_grad(received)(3.0), [6.0, 2.0], rtol=1e-6)

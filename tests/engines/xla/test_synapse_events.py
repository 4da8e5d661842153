"""Large plastic projections are run from their events, and small ones densely."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.engines.xla import _engine

SOURCES, TARGETS, STEPS = 30, 20, 60


@pytest.fixture
def by_events(monkeypatch):
    """The networks below are no other test's, so nothing compiled earlier can stand in."""
    monkeypatch.setattr(_engine, "LEAST_FOR_EVENTS", {"cpu": 0, "gpu": 0})


def network(synapse, seed, monitors=None):
    rng = np.random.default_rng(seed)
    edges = jd.Edges(
        rng.integers(SOURCES, size=900),
        rng.integers(TARGETS, size=900),
        rng.uniform(0.1, 0.9, 900),
        rng.integers(synapse.before_threshold, 7, 900),
    )
    cells = jd.neurons.LIF(tau=10.0, v_rest=0.0, v_threshold=8.0, v_reset=0.0, refractory=0.0)
    net = jd.Network(
        {
            "input": jd.Population(jd.neurons.SpikeTimes(), SOURCES),
            "cells": jd.Population(cells, TARGETS),
        },
        {"feed": jd.Projection("input", "cells", edges, synapse, max_delay=8.0)},
        {"v": jd.monitors.Sample("cells.v"), **(monitors or {})},
        dt=1.0,
    )
    return net, rng.poisson(0.1, (STEPS, SOURCES)).astype(float)


def stdp_loop(net, spikes, delays):
    """The voltages, weights and traces at every step. `delays` has a row for each."""
    edges, rule = net.projections["feed"].edges, net.projections["feed"].coupling
    weight, pre, post = np.array(edges.weights), np.zeros(900), np.zeros(900)
    due, v, rows = np.zeros((STEPS + 9, 900), int), np.zeros(TARGETS), []
    for step in range(STEPS):
        due[step + delays[step], np.arange(900)] += spikes[step, edges.sources].astype(int)
        pre, post = pre * np.exp(-1 / rule.tau_pre), post * np.exp(-1 / rule.tau_post)
        v, jumps = v * np.exp(-1 / 10), np.zeros(TARGETS)
        for edge in np.repeat(np.arange(900), due[step]):
            jumps[edges.targets[edge]] += weight[edge]
            weight[edge] = np.clip(weight[edge] - rule.depression * post[edge], 0, 1)
            pre[edge] += 1
        fired = v + rule.before_threshold * jumps > 8
        v, on = np.where(fired, 0, v + jumps), fired[edges.targets]
        weight[on] = np.clip(weight + rule.potentiation * pre, 0, 1)[on]
        post[on] += 1
        rows.append((v, weight.copy(), pre.copy()))
    return [np.array(column) for column in zip(*rows, strict=True)]


@pytest.mark.parametrize("before_threshold", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_stdp_matches_a_loop_while_the_delays_change(x64, by_events, before_threshold):
    taus = np.linspace(5, 30, 900)
    rule = jd.synapses.STDP(tau_pre=taus, depression=0.02, before_threshold=before_threshold)
    net, spikes = network(rule, 0, {"w": jd.monitors.Sample("feed.weight", period=5.0)})
    delays = np.random.default_rng(1).integers(before_threshold, 9, (3, 900))
    v, weights, pre = stdp_loop(net, spikes, np.repeat(delays, 20, axis=0))
    assert 0.1 < (v == 0).mean() < 0.9

    state = net.init(initial={"v": 0.0})
    for rows, lags in zip(np.arange(STEPS).reshape(3, 20), delays, strict=True):
        inputs = {"input": spikes[rows]}
        run = jd.simulate(net.set(delays=lags), 20.0, state=state, inputs=inputs, engine="xla")
        state = run.state
        np.testing.assert_allclose(run["v"].values, v[rows], atol=1e-10)
        np.testing.assert_allclose(run["w"].values, weights[rows][4::5], atol=1e-10)
        np.testing.assert_allclose(state["feed.pre"], pre[rows[-1]], atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "synapse",
    [
        jd.synapses.STDP(before_threshold=True),
        jd.synapses.TsodyksMarkram(release=0.9, tau_recovery=5.0),
        jd.synapses.Static(at_arrival=True),
    ],
    ids=lambda synapse: type(synapse).__name__,
)
def test_splits_batches_and_gradients_leave_the_run_as_it_is(by_events, synapse):
    net, spikes = network(synapse, 2)
    delays = jnp.asarray(net.get("delays"))

    def simulate(net, spikes, state=None):
        return jd.simulate(net, len(spikes), state=state, inputs={"input": spikes}, engine="xla")

    whole, first = simulate(net, spikes), simulate(net, spikes[:23])
    second = simulate(net, spikes[23:], first.state)
    np.testing.assert_array_equal(second["v"].values, whole["v"].values[23:])
    jax.tree.map(np.testing.assert_array_equal, second.state, whole.state)

    def voltages(delays):
        return simulate(net.set(delays=delays), spikes)["v"].values

    batch = jax.vmap(voltages)(jnp.stack([delays, delays[::-1]]))
    np.testing.assert_allclose(batch[0], whole["v"].values, atol=1e-4)
    dense, back = jax.vjp(voltages, delays[::-1])
    np.testing.assert_allclose(batch[1], dense, atol=1e-4)
    (gradient,) = back(dense)
    assert np.isfinite(gradient).all()
    assert np.count_nonzero(gradient) > 450


def test_setting_a_synapses_variable_holds_from_then_on(counting):
    rule = jd.synapses.TsodyksMarkram(release=1.0, tau_recovery=10.0)
    net = counting(
        jd.Edges([0], [0]), jd.neurons.SpikeTimes([0.0, 9.0], [0, 0]), synapse=rule, dt=1
    )
    state = jd.simulate(net, 5.0, engine="xla").state
    np.testing.assert_allclose(state["resources"], 1 - np.exp(-0.4), rtol=1e-6)
    after = jd.simulate(net, 5.0, state=state.set(resources=0.5), engine="xla").state
    np.testing.assert_allclose(after["v"][0], 2 - 0.5 * np.exp(-0.5), rtol=1e-6)

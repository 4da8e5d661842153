"""Each spike arrives once, at its time, whatever happens between runs."""

import gc
import math

import jax
import numpy as np
import pytest
from scipy import sparse

import jaxdelay as jd


def arrivals(run):
    """The step in which each counter first changes."""
    return (np.asarray(run["v"].values) != 0).argmax(axis=0).tolist()


def test_each_synapse_has_its_own_delay_to_the_step(counting, engine):
    delays = np.array([[0.0], [2.0], [4.0], [20.0]])
    forms = (
        jd.Edges([0] * 4, range(4), 1.0, delays[:, 0]),
        jd.Edges.from_matrix(np.ones((4, 1)), delays),
        jd.Edges.from_matrix(sparse.csr_array(np.ones((4, 1))), delays),
    )
    for edges in forms:
        run = jd.simulate(counting(edges, size=4, dt=1.0), 25.0, engine=engine)
        np.testing.assert_array_equal(run["v"].values, np.arange(25)[:, None] >= delays.T)


def test_states_are_values(counting, engine):
    source = jd.neurons.SpikeTimes([0.0, 0.5, 0.6], [0, 0, 0])
    net = counting(jd.Edges([0, 0], [0, 1], 1.0, [0.2, 0.6]), source)
    first = jd.simulate(net, 0.4, engine=engine)
    for _ in range(2):
        later = jd.simulate(net, 0.4, state=first.state, engine=engine)
        np.testing.assert_array_equal(later["v"].values.T, [[1, 1, 1, 2], [0, 0, 1, 1]])
    again = jd.simulate(net, 0.4, state=net.init(), engine=engine)
    for run in (first, again):
        np.testing.assert_array_equal(run["v"].values.T, [[0, 0, 1, 1], [0, 0, 0, 0]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delay", "first", "dt", "expected"), [(1.0, 0.5, 0.05, 1.0), (0.3, 0.2, 0.2, 0.4)]
)
def test_a_spike_in_flight_outlives_a_change_of_dt(counting, engine, delay, first, dt, expected):
    net = counting(jd.Edges([0], [0], 1.0, delay), size=1)
    state = jd.simulate(net, first, engine=engine).state
    run = jd.simulate(net.set(dt=dt), 2.0, state=state, engine=engine)
    assert first + arrivals(run)[0] * dt == pytest.approx(expected)
    assert run.state["v"] == 1


@pytest.mark.slow
def test_when_all_fire_at_once_every_spike_is_delivered_and_recorded(engine):
    size = 601
    edges = jd.connect.all_to_all(size, size, delays=np.arange(size**2) % 3 * 0.1)
    neuron = jd.neurons.CurrentLIF(v_threshold=1e6, tau_exc=1e12)
    net = jd.Network(
        {"cells": jd.Population(neuron, size)},
        {"all": jd.Projection("cells", "cells.i_exc", edges, jd.synapses.Static())},
        {"spikes": jd.monitors.Spikes("cells")},
    )
    run = jd.simulate(net, 0.5, state=net.init(initial={"v": 2e6}), engine=engine)
    np.testing.assert_array_equal(run["spikes"].indices, np.arange(size))
    np.testing.assert_array_equal(run["spikes"].times, 0)
    np.testing.assert_array_equal(run.state["i_exc"], size)


@pytest.mark.slow
def test_many_short_runs_with_new_delays_compile_once_and_keep_nothing(counting, engine, caplog):
    net = counting(jd.Edges([0, 0], [0, 1]), jd.neurons.SpikeTimes(), max_delay=1.0)
    state, rng, live = net.init(), np.random.default_rng(0), []
    for number in range(1000):
        net = net.set(delays=rng.uniform(0, 1, 2))
        with jax.log_compiles(number > 1):
            spikes = np.full((2, 1), number < 990)
            state = jd.simulate(
                net, 0.2, state=state, inputs={"input": spikes}, engine=engine
            ).state
        if number in (10, 999):
            gc.collect()
            live.append(sum(array.nbytes for array in jax.live_arrays()))
    assert "Compiling" not in caplog.text
    assert live[1] <= live[0]
    np.testing.assert_array_equal(state["v"], 2 * 990)


@pytest.mark.slow
@pytest.mark.parametrize("at_arrival", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_arrivals_and_spikes_in_flight_add_up_to_those_sent(counting, engine, at_arrival, seed):
    """A list of (due step, target, weight), kept by plain Python, says when each one is due."""
    rng = np.random.default_rng(seed)
    inputs, size, count = rng.integers(2, 7), rng.integers(2, 7), rng.integers(10, 60)
    pre, post = rng.integers(inputs, size=count), rng.integers(size, size=count)
    weights = rng.integers(1, 9, count)
    synapse = jd.synapses.Static(at_arrival=at_arrival, before_threshold=bool(seed % 2))
    net = counting(
        jd.Edges(pre, post, weights, 0.5),
        jd.neurons.SpikeTimes(),
        inputs=inputs,
        size=size,
        synapse=synapse,
    )
    state, flying, arrived, sent = net.init(), [], np.zeros(size), np.zeros(size)
    for dt in rng.permutation([0.07, 0.1, 0.25]):
        flying = [(math.floor(due * (net.dt / dt) + 0.5), *rest) for due, *rest in flying]
        steps, longest = rng.integers(1, 9), rng.uniform(1, 3)
        net = net.set(dt=dt, delays=longest, max_delay=longest)
        for _ in range(8):
            delays = rng.uniform(dt * (seed % 2), longest, count)
            net, spikes = net.set(delays=delays), rng.poisson(0.5, (steps, inputs))
            run = jd.simulate(net, steps * dt, state=state, inputs={"input": spikes}, engine=engine)
            for fired, found in zip(spikes, np.asarray(run["v"].values), strict=True):
                amounts = weights * fired[pre]
                flying += zip(np.floor(delays / dt + 0.5), post, amounts, strict=True)
                sent += np.bincount(post, amounts, size)
                for due, target, amount in flying:
                    arrived[target] += amount * (due == 0)
                flying = [(due - 1, *rest) for due, *rest in flying if due > 0]
                np.testing.assert_array_equal(found, arrived)
            state = run.state
            queued = np.asarray(state.memory["feed"].queue).sum(axis=0)
            queued = np.bincount(post, weights * queued, size) if at_arrival else queued
            np.testing.assert_array_equal(state["v"] + queued, sent)


@pytest.mark.slow
def test_a_long_run_is_recorded_in_pieces_without_a_seam(engine, monkeypatch):
    net = jd.Network(
        {"input": jd.Population(jd.neurons.Poisson(500.0), 10)},
        monitors={
            "spikes": jd.monitors.Spikes("input"),
            "rate": jd.monitors.PopulationRate("input", 0.5),
        },
    )
    options = {"key": jax.random.key(0), "inputs": {"drive": np.arange(1200.0).reshape(120, 10)}}
    whole = jd.simulate(net, 10.0, transient=2.0, engine=engine, **options)
    monkeypatch.setattr("jaxdelay.simulation._pieces._RASTER_BITS", 500)
    pieces = jd.simulate(net, 10.0, transient=2.0, engine=engine, **options)
    assert pieces["spikes"].span == pytest.approx((2, 12))
    for name, field in (("spikes", "times"), ("spikes", "indices"), ("rate", "values")):
        np.testing.assert_array_equal(getattr(pieces[name], field), getattr(whole[name], field))

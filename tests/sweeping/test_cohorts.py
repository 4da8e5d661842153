"""Several networks, and several subjects' data, as dimensions of one sweep."""

import functools

import jax
import numpy as np
import pytest
import xarray as xr

import jaxdelay as jd

sweep = functools.partial(jd.sweep, progress=False)
KEY = jax.random.key(0)


def chain(source, weight, delay, size=3):
    """Node 2 hears one of the others."""
    cells = jd.Population(jd.models.Linear(gamma=0.0), size)
    edges = jd.Edges([source], [2], weight, delay)
    link = jd.Projection("cells", "cells", edges, jd.couplings.Linear(1.0))
    return jd.Network({"cells": cells}, {"link": link}, dt=0.5)


def received(net, *, engine="xla"):
    """Node k is (k + 1) t, so node 2 ends at gain weight (k + 1) (10 - delay)^2 / 2."""
    ramps = np.zeros((20, net.populations["cells"].size))
    ramps[:, :2] = 1.0, 2.0
    return jd.simulate(net, 10.0, inputs={"drive": ramps}, engine=engine).state["x"][2]


@pytest.fixture
def compilations():
    def listen(event, duration, **_):
        seen.extend([event] * event.endswith("backend_compile_duration"))

    seen = []
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("engine", ["xla", pytest.param("fused", marks=pytest.mark.slow)])
def test_networks_with_other_edges_follow_the_closed_form_and_compile_once(compilations, engine):
    nets = {"anna": chain(0, 1.0, 2.0), "ben": chain(1, 3.0, 4.0), "cleo": chain(0, 0.5, 1.0)}
    fn = functools.partial(received, engine=engine)
    sweep(fn, {"ben": nets["ben"]}, {"gain": [1.0, 2.0]})
    compilations.clear()
    result = sweep(fn, nets, {"gain": [1.0, 2.0]})
    assert len(compilations) == 2  # One checks the points, and one runs them.
    assert result.dims == ("network", "gain")
    assert result["network"].values.tolist() == list(nets)
    np.testing.assert_allclose(result, np.outer([32, 108, 20.25], [1, 2]), 1e-5)


@pytest.mark.slow
def test_a_list_of_other_shapes_needs_no_grid_and_names_where_it_diverged():
    nets = [chain(0, 1.0, 2.0), chain(1, 1.0, 2.0, size=5), chain(0, 1.0, 2.0).set(gamma=1e6)]
    with pytest.warns(RuntimeWarning, match="1 of 3 runs diverged, first at network=2"):
        result = sweep(received, nets)
    assert result["network"].values.tolist() == [0, 1, 2]
    np.testing.assert_allclose(result, [32, 64, np.nan], 1e-5)


def test_each_network_has_its_own_numbers_and_its_own_noise_unless_that_is_shared():
    def fn(net, key):
        return {"gain": 2 * net.get("gain"), "draw": jax.random.normal(key)}

    nets = [chain(0, 1.0, 1.0).set(gain=gain) for gain in (1.0, 5.0)]
    own, shared = (sweep(fn, nets, repeats=2, key=KEY, share_noise=flag) for flag in (False, True))
    np.testing.assert_array_equal(own["gain"], [[2, 2], [10, 10]])
    assert len(np.unique(own["draw"])) == 4
    np.testing.assert_array_equal(shared["draw"][0], shared["draw"][1])


def test_a_grid_is_scored_against_each_subject_and_simulated_once(tmp_path):
    calls = []

    def fn(net):
        jax.debug.callback(calls.append, net.get("gain"))
        return net.get("gain") * np.ones(2)

    def score(result, data):
        return {"error": abs(result - data["fc"]).sum(), "each": result * data["fc"]}

    data = {"anna": {"fc": [1.0, 1.0]}, "ben": {"fc": [2.0, 4.0]}, "cleo": {"fc": [0.0, 0.0]}}
    call = functools.partial(sweep, fn, chain(0, 1.0, 1.0), {"gain": [1.0, 2.0]}, score=score)
    result = call(data=data, store=tmp_path / "s.nc")
    assert len(calls) == 2
    assert result["each"].dims == ("gain", "subject", "each_0")
    np.testing.assert_array_equal(result["error"], [[0, 4, 2], [2, 2, 4]])
    assert result["error"].idxmin("gain").sel(subject="ben") == 2
    with xr.open_dataset(tmp_path / "s.nc") as opened:
        xr.testing.assert_identical(opened, result)
    with pytest.raises(ValueError, match="differs in `data`"):
        call(data=data | {"ben": {"fc": [2.0, 5.0]}}, store=tmp_path / "s.nc")


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        ({}, {}, "`net` is empty"),
        ([chain(0, 1.0, 1.0), 3], {}, "Pass a `Network`"),
        ({1: chain(0, 1.0, 1.0), "b": chain(0, 1.0, 1.0)}, {}, "only strings"),
        ([chain(0, 1.0, 1.0), chain(0, 1.0, 1.0, 4)], {}, "other names, shapes or labels.*1"),
        ([chain(0, 1.0, 1.0)], {"score": np.subtract}, "go together"),
        ([chain(0, 1.0, 1.0)], {"data": [1.0]}, "go together"),
        ([chain(0, 1.0, 1.0)], {"score": max, "data": [[1.0], [1.0, 2.0]]}, "differ in names or"),
    ],
)
def test_bad_cohorts_are_refused(net, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sweep(lambda net: np.ones(net.populations["cells"].size), net, **options)

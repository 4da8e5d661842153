"""A run that diverges is found wherever the user's function makes it, and no other is blamed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr
from jax import lax

import jaxdelay as jd

sweep, fit = (functools.partial(call, progress=False) for call in (jd.sweep, jd.fit))
KEY = jax.random.key(0)
NET = jd.Network({"one": jd.Population(jd.models.Linear(), 1)}, dt=1.0, solver=jd.solvers.Euler())
GRID = {"gamma": [-0.5, 1e6]}
slow = pytest.mark.slow


def end(gamma):
    """Ten steps multiply x by (1 + gamma)^10."""
    net = NET.set(gamma=gamma)
    return jd.simulate(net, 10.0, state=net.init(initial={"x": 1.0}), engine="xla").state["x"][0]


def hiding(gamma):
    return jnp.nan_to_num(end(gamma), nan=7.0, posinf=7.0)


def with_its_own_gradient(gamma):
    function = jax.custom_jvp(hiding)
    function.defjvp(lambda primals, tangents: (hiding(*primals), tangents[0]))
    return function(gamma)


def on_a_mesh(gamma):
    mesh, each = jax.sharding.Mesh(jax.devices()[:1], "d"), jax.P("d")
    options = {"mesh": mesh, "in_specs": each, "out_specs": each, "check_vma": False}
    return jax.shard_map(lambda g: hiding(g[0])[None], **options)(gamma[None])[0]


def in_a_while_loop(gamma):
    return lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, hiding(gamma)), (0, 0.0))[1]


def in_a_scan(gamma):
    def step(total, scale):
        return total + scale * hiding(scale * gamma), total

    return lax.scan(step, 0.0, jnp.array([0.0, 1.0, 0.0]), reverse=True)[1][0]


PLACES = {
    "plain": hiding,
    "jit": jax.jit(hiding),
    "vmap": lambda g: jax.vmap(hiding)(jnp.array([0.0, g]))[1],
    "scan": in_a_scan,
    "map": lambda g: lax.map(jax.jit(hiding), jnp.array([g, 0.0]))[0],
    "while": in_a_while_loop,
    "cond": lambda g: lax.cond(g != 0, hiding, lambda g: g, g),
    "checkpoint": jax.checkpoint(hiding),
    "grad": lambda g: jax.value_and_grad(jax.jit(jax.checkpoint(hiding)))(g)[0],
    "custom_jvp": with_its_own_gradient,
    "shard_map": on_a_mesh,
}


@pytest.mark.parametrize(
    "place", [pytest.param(p, marks=() if p in ("plain", "scan") else slow) for p in PLACES]
)
def test_a_sweep_finds_a_run_that_diverged_wherever_it_was_made(place):
    with pytest.warns(
        RuntimeWarning, match=r"^1 of 2 runs diverged, first at gamma=1e\+06"
    ) as seen:
        result = sweep(lambda net: PLACES[place](net.get("gamma")), NET, GRID)
    assert len(seen) == 1
    np.testing.assert_allclose(result, [0.5**10, np.nan], 1e-6)


@slow
def test_the_share_of_time_above_a_level_is_nan_where_the_run_diverged():
    cells = jd.Population(jd.models.FitzHughNagumo(), 1)
    net = jd.Network({"cells": cells}, monitors={"V": jd.monitors.Sample("V", 0.5)})

    def share(net):
        return jnp.mean(jd.simulate(net, 100.0, key=KEY)["V"].values > 1.0)

    with pytest.warns(RuntimeWarning, match="1 of 2 runs diverged"):
        result = sweep(share, net, {"I": [0.8, 5000.0]})
    np.testing.assert_allclose(result, [share(net.set(I=0.8)), np.nan], 1e-6)


@pytest.mark.parametrize("is_stored", [pytest.param(False, marks=slow), True])
def test_counts_and_flags_become_nan_too(is_stored, tmp_path):
    def measures(net):
        is_small = end(net.get("gamma")) < 1
        return {"flag": is_small, "count": (2**24 + 1) * is_small.astype(int), "no run": 3.0}

    store = tmp_path / "s.nc" if is_stored else None
    with pytest.warns(RuntimeWarning, match="1 of 3"):
        result = sweep(measures, NET, {"gamma": [-0.5, 1e6, 0.5]}, batch_size=1, store=store)
    expected = [[1, np.nan, 0], [2**24 + 1, np.nan, 0], [3, np.nan, 3]]
    np.testing.assert_array_equal(result.to_dataarray(), expected)
    if is_stored:
        with xr.open_dataset(store) as opened:
            xr.testing.assert_identical(opened, result)


@pytest.mark.filterwarnings("error")
def test_an_infinity_that_the_function_meant_is_kept():
    def latency(net):
        x = jd.simulate(net, 10.0, state=net.init(initial={"x": 1.0}), engine="xla")["x"].values
        return jnp.where((x > 3).any(), (x > 3).argmax() + 1.0, jnp.inf)

    assert sweep(latency, NET, {"gamma": [-0.5, 1.0]}).values.tolist() == [np.inf, 2.0]


@slow
@pytest.mark.filterwarnings("error")
def test_a_run_in_a_branch_that_is_not_taken_does_not_count():
    def guarded(net):
        return lax.cond(net.get("gamma") < 1, end, lambda gamma: -1.0, net.get("gamma"))

    np.testing.assert_allclose(sweep(guarded, NET, GRID), [0.5**10, -1])


def test_nan_from_the_function_is_not_called_divergence_and_spares_the_rest():
    def measures(net):
        return {"a": jnp.sqrt(net.get("gamma")), "b": net.get("gamma")}

    with pytest.warns(RuntimeWarning, match="^1 of 2 runs stayed finite but gave NaN.*gamma=-1"):
        result = sweep(measures, NET, {"gamma": [-1.0, 4.0]})
    np.testing.assert_array_equal(result.to_dataarray(), [[np.nan, 2], [-1, 4]])


@pytest.mark.parametrize(
    ("place", "repeats"),
    [("plain", None), *(pytest.param(p, 2, marks=slow) for p in ("scan", "checkpoint", "vmap"))],
)
def test_a_step_of_a_fit_is_nan_if_its_run_diverged(place, repeats):
    def loss(net):
        hidden = PLACES[place](net.get("gamma"))
        return 0 * lax.stop_gradient(hidden) - net.get("gamma"), {"is_small": hidden < 1}

    options = {"optimizer": optax.sgd(1e6), "validation": loss, "validate_every": 1, "steps": 9}
    with pytest.warns(RuntimeWarning, match="loss is nan at step 3, because a run diverged"):
        result = fit(loss, NET, {"gamma": -0.5}, key=KEY, repeats=repeats, **options)
    assert (result.status, result.best_values["gamma"]) == ("non-finite", -0.5)
    np.testing.assert_array_equal(result.losses, [0.5, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(result.metrics["is_small"], [1, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(list(result.validation.values()), [0.5, *[np.nan] * 3])


def test_a_loss_that_is_infinite_on_purpose_is_kept_and_not_called_divergence():
    with pytest.warns(RuntimeWarning, match=r"^The loss is inf at step 2\."):
        result = fit(lambda net: jnp.inf + net.get("gamma"), NET, ["gamma"])
    assert result.losses.tolist() == [np.inf] * 3

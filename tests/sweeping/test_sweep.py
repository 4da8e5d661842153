import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxdelay as jd
from jaxdelay.sweeping import _batches, _survey

KEY = jax.random.key(0)
PAIR = jd.Connectome([[0, 0], [1, 0]], [[0, 0], [6, 0]], labels=["a", "b"])
NET = jd.Network.from_connectome(
    PAIR, jd.models.Linear(gamma=0.0), jd.couplings.Linear(1.0), speed=3.0, dt=0.5
)


def received(net, key):
    """Node a is t from time 0 on, so node b ends at gain (10 - delay)^2 / 2."""
    ramp = np.tile([1.0, 0.0], (20, 1))
    return jd.simulate(net, 10.0, inputs={"drive": ramp}).state["x"][1]


def gain(net):
    return net.get("gain")


def draw(net, key):
    return jax.random.normal(key)


def test_a_grid_follows_the_closed_form_beyond_the_first_max_delay():
    gains, speeds = [1, 2, 3], jnp.array([1.0, 2.0, 3.0, 6.0])
    result = jd.sweep(received, NET, {"speed": speeds, "gain": gains})
    assert result.dims == ("speed", "gain")
    np.testing.assert_allclose(result, np.outer((10 - 6 / speeds) ** 2 / 2, gains), 1e-5)
    np.testing.assert_array_equal(result["gain"], gains)
    assert result["speed"].attrs == {"units": "mm/ms"}
    assert result["gain"].attrs == {}


def test_apply_sizes_the_past_and_leaves_the_networks_names_to_sweep():
    result = jd.sweep(
        received,
        NET,
        {"delay": [1.0, 8.0], "gain": [2.0]},
        apply=lambda net, values: net.set(speed=6 / values["delay"]),
    )
    np.testing.assert_allclose(result, [[81.0], [4.0]], 1e-5)


def test_apply_may_index_with_integers_and_return_more_than_a_network():
    def apply(net, values):
        return net.set(gamma=jnp.zeros(2).at[values["node"]].set(5.0)), values["node"]

    result = jd.sweep(
        lambda both: both[0].get("gamma") + both[1], NET, {"node": [0, 1]}, apply=apply
    )
    np.testing.assert_array_equal(result, [[5, 0], [1, 6]])


def test_points_vary_together_and_combine_with_a_grid():
    gammas = np.arange(6.0).reshape(3, 2)
    result = jd.sweep(
        lambda net: net.get("gamma") * net.get("gain") + net.get("offset"),
        NET,
        {"offset": [0, 100]},
        points={"gamma": gammas, "gain": [1, 2, 3]},
    )
    assert result.dims == ("offset", "point", "value_0")
    assert result["gain"].dims == ("point",)
    np.testing.assert_allclose(result.sel(offset=100), gammas * [[1], [2], [3]] + 100)


def test_a_grid_axis_may_hold_node_values_or_matrices():
    result = jd.sweep(
        lambda net: net.get("gamma").sum() * net.get("weights")[1, 0],
        NET,
        {"gamma": [[1, 2], [3, 4], [5, 6]], "weights": [PAIR.weights, 2 * PAIR.weights]},
    )
    np.testing.assert_allclose(result, [[3, 6], [7, 14], [11, 22]])
    np.testing.assert_array_equal(result["gamma"], [0, 1, 2])


def test_a_dict_gives_a_dataset_and_a_recording_keeps_its_labels():
    def measure(net):
        run = jd.simulate(net, 2.0, state=net.init(initial={"x": [1.0, 0.0]}))
        return {"x": run["x"], "is_high": run.state["x"][1] > 3}

    result = jd.sweep(measure, NET, {"gain": [1.0, 2.0]})
    assert list(result) == ["x", "is_high"]
    np.testing.assert_allclose(result["x"].sel(gain=2, x_node="b"), 2 * result["x_time"])
    assert result["is_high"].dtype == bool
    assert result["is_high"].values.tolist() == [False, True]


def test_noise_differs_between_runs_but_not_with_the_batch_size():
    net = NET.set(noise=1.0)

    def end(net, key):
        return jd.simulate(net, 2.0, key=key).state["x"][0]

    whole, cut = (
        jd.sweep(end, net, {"gain": range(5)}, repeats=3, key=KEY, batch_size=size)
        for size in (None, 4)
    )
    assert whole.sizes == {"gain": 5, "repeat": 3}
    assert np.diff(np.sort(whole.values.ravel())).min() > 1e-4
    np.testing.assert_allclose(whole, cut, atol=1e-5)


def test_more_repeats_keep_the_earlier_ones():
    two, three = (jd.sweep(draw, NET, {"gain": [0, 1]}, repeats=n, key=KEY) for n in (2, 3))
    xr.testing.assert_equal(two, three[:, :2])


def test_shared_noise_differs_only_between_repeats():
    result = jd.sweep(draw, NET, {"gain": [0, 1]}, repeats=2, key=KEY, share_noise=True).values
    np.testing.assert_array_equal(result[0], result[1])
    assert result[0, 0] != result[0, 1]
    once = jd.sweep(draw, NET, {"gain": [0, 1]}, key=KEY, share_noise=True)
    np.testing.assert_allclose(once, float(jax.random.normal(KEY)), 1e-6)


def test_a_short_last_batch_is_not_traced_again(capsys):
    traced_once = eqx.debug.assert_max_traces(gain, max_traces=1)
    result = jd.sweep(lambda net: traced_once(net), NET, {"gain": np.arange(1001.0)})
    np.testing.assert_array_equal(result, np.arange(1001))
    assert "1001/1001" in capsys.readouterr().err


def test_the_bar_can_be_hidden(capsys):
    jd.sweep(gain, NET, {"gain": [1.0]}, progress=False)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("free", "size"), [(2**30, 50), (10 * 2**12, 8), (1, 1)])
def test_a_batch_shrinks_to_fit_in_memory(monkeypatch, free, size):
    monkeypatch.setattr(_batches, "_free_bytes", lambda device: free)
    pages = jax.jit(jax.vmap(lambda x: jnp.full(1024, x)))
    assert _batches.compile_batch(lambda n: pages.lower(np.zeros(n)), 50, None)[1] == size


def test_diverged_points_are_nan_and_counted_in_one_warning():
    def end(net):
        return jd.simulate(net, 20.0, state=net.init(initial={"x": 1.0})).state["x"][0]

    with pytest.warns(RuntimeWarning, match="2 of 4 runs diverged.*gamma=1000") as caught:
        result = jd.sweep(end, NET, {"gamma": [0.0, 1e3, -1e3, -0.01]})
    assert sum(issubclass(w.category, RuntimeWarning) for w in caught) == 1
    np.testing.assert_allclose(result, [1, np.nan, np.nan, np.exp(-0.2)], 1e-5)


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        (4, {}, "1,000,000,000,000 runs.*coarser grid"),
        (1, {"repeats": 10**10, "key": KEY}, "10,000,000,000,000 runs"),
        (3, {}, "1000000000 runs would take 4 TB.*`store="),
    ],
)
def test_a_huge_sweep_is_refused_before_its_points_are_checked(monkeypatch, axes, options, message):
    monkeypatch.setattr(_survey, "max_delays", lambda space: pytest.fail("checked"))
    grid = dict.fromkeys(["gain", "offset", "gamma", "speed"][:axes], np.linspace(1, 2, 1000))
    with pytest.raises(ValueError, match=message):
        jd.sweep(lambda net: jnp.full(1000, gain(net)), NET, grid, **options)


@pytest.mark.slow
def test_delays_close_to_a_tie_take_the_steps_that_they_take_in_a_plain_run(counting):
    net = counting(jd.Edges([0], [0], 1.0, 3.0))
    delays = np.concatenate([0.05 + 0.1 * np.arange(30), np.round(0.05 + 0.1 * np.arange(30), 2)])

    def waited(net):
        return jnp.sum(jd.simulate(net, 4.0, engine="xla")["v"].values[:, 0] == 0)

    result = jd.sweep(waited, net, {"delays": delays})
    np.testing.assert_array_equal(result, [waited(net.set(delays=delay)) for delay in delays])
    assert (result[:30].values != result[30:].values).any()
    np.testing.assert_array_equal(result["delays"], delays)


def set_speed(net, values):
    return net.set(speed=values["v"] - 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to sweep"),
        ({"grid": [1, 2]}, "needs names"),
        ({"grid": {"gian": [1]}}, "Did you mean 'gain'.*pass `apply`"),
        ({"grid": {"dt": [0.1, 0.2]}}, "`dt` decides the shape.*Loop"),
        ({"grid": {"edges.max_delay": [5, 6]}}, "decides the shape"),
        ({"grid": {"speed": [1, 0, 2]}}, r"grid\['speed'\].*above 0"),
        ({"grid": {"speed": [1, 1e-45]}}, "speed=1e-45"),
        ({"grid": {"noise": [0.1, -0.1]}}, "`noise` goes down"),
        ({"grid": {"gain": [1, np.nan]}}, "NaN"),
        ({"grid": {"gain": []}}, "empty"),
        ({"grid": {"gamma": np.ones((2, 3))}}, "one for each node"),
        ({"grid": {"weights": [np.zeros((2, 2)), -np.ones((2, 2))]}}, "dense=True"),
        ({"grid": {"gain": [1], "edges.gain": [2]}}, "set twice"),
        ({"grid": {"gain": [1]}, "points": {"gain": [1]}}, "both"),
        ({"points": {"gain": [1, 2], "speed": [1]}}, "lengths"),
        ({"grid": {"gain": [1]}, "repeats": 2}, "without a `key`"),
        ({"grid": {"gain": [1]}, "repeats": 0, "key": KEY}, "1 or more"),
        ({"grid": {"gain": [1]}, "key": 0}, "jax.random.key"),
        ({"grid": {"v": [2, 1, 3]}, "apply": set_speed}, "At v=1: `speed` goes down to 0"),
        ({"grid": {"v": [2], "gian": [1]}, "apply": set_speed}, "does not use 'gian'.*'gain'"),
        ({"grid": {"gain": [1]}, "apply": lambda net, values: None}, "Return a network"),
    ],
)
def test_bad_input_is_refused_before_the_function_is_traced(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jd.sweep(lambda net, key: pytest.fail("traced"), NET, **arguments)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda net: None, "returned a NoneType"),
        (lambda net: {"gain": gain(net)}, "'gain' would name two"),
        (lambda net, key, more: 0.0, r"called with \(net, key\)"),
    ],
)
def test_an_unfit_function_is_refused(fn, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jd.sweep(fn, NET, {"gain": [1.0]})


def test_repeats_from_a_state_need_the_key_too():
    noisy = NET.set(noise=1.0)
    rest = noisy.init(key=KEY)

    def end(net, key):
        return jd.simulate(net, 5.0, state=rest, key=key).state["x"][0]

    with pytest.raises(ValueError, match="does not use its key"):
        jd.sweep(lambda net, key: end(net, None), noisy, {"gain": [1.0]}, repeats=3, key=KEY)
    assert len(np.unique(jd.sweep(end, noisy, {"gain": [1.0]}, repeats=3, key=KEY))) == 3


def test_an_error_that_only_the_run_can_find_is_a_plain_one():
    rest = NET.init()

    def end(net):
        return jd.simulate(net, 5.0, state=rest).state["x"][1]

    with pytest.raises(ValueError, match=r"^[^\n]*pad[^\n]*$"):
        jd.sweep(end, NET, {"speed": [3.0, 1.0]})
    with pytest.raises(ValueError, match=r"^[^\n]*pad[^\n]*$"):
        jd.fit(lambda net: end(net.set(speed=net.get("speed") / 3)), NET, ["speed"], steps=1)

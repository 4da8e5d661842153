"""CMA-ES as the optimizer of a fit."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdelay as jd

fit = functools.partial(jd.fit, progress=False)
KEY = jax.random.key(0)


def rosenbrock(net):
    x, y = net.get("gain"), net.get("offset")
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2, {"x": x}


def test_it_finds_the_bottom_of_rosenbrocks_valley(net):
    result = fit(rosenbrock, net, {"gain": -1.2, "offset": 1.0}, optimizer=jd.CMAES(), steps=70)
    np.testing.assert_allclose(list(result.values.values()), 1, atol=1e-3)
    assert (result.status, len(result.losses)) == ("finished", 70)
    assert result.best_values["gain"] == pytest.approx(result.metrics["x"][result.losses.argmin()])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_gain_and_a_speed_are_recovered_from_a_loss_that_only_counts(seed):
    connectome = jd.datasets.load_subject(0).connectome.select(range(12)).normalise("max_row")
    parts = jd.models.Kuramoto(omega=np.linspace(0.055, 0.07, 12)), jd.couplings.Sine(gain=0.02)
    truth = jd.Network.from_connectome(connectome, *parts, speed=5, dt=1, interpolation="nearest")

    def is_up(net):
        return jd.simulate(net, 600.0, key=KEY)["theta"].values < np.pi

    target, start = is_up(truth), truth.set(gain=0.01, speed=9.0)
    free = {"gain": jd.Positive(), "speed": jd.Interval(1.0, 20.0)}
    options = {"optimizer": jd.CMAES(population=24), "steps": 40, "key": jax.random.key(seed)}
    result = fit(lambda net: jnp.mean(is_up(net) != target), start, free, **options)
    print(result)
    assert result.values == pytest.approx({"gain": 0.02, "speed": 5.0}, rel=0.03)


@pytest.mark.slow
def test_members_that_diverge_rank_last_however_low_their_loss():
    """Beyond gamma = 0.09 the run overflows, where the loss would be at its lowest."""
    net = jd.Network({"one": jd.Population(jd.models.Linear(), 1)}, monitors={}, dt=1.0)

    def loss(net):
        x = jd.simulate(net, 1000.0, state=net.init(initial={"x": 1.0})).state["x"][0]
        return jnp.where(jnp.isfinite(x), (net.get("gamma") + 0.3) ** 2, -1.0)

    result = fit(loss, net, {"gamma": 0.1}, optimizer=jd.CMAES(), steps=25)
    assert result.losses.min() >= 0
    assert result.values["gamma"] == pytest.approx(-0.3, abs=1e-3)


def test_members_that_cannot_be_simulated_rank_last_and_masked_entries_stay():
    net = jd.Network({"cells": jd.Population(jd.neurons.LIF(), 2)})
    free = {"tau": jd.Unbounded(start=[0.2, 7.0], mask=[True, False])}
    result = fit(lambda net: net.get("tau")[0], net, free, optimizer=jd.CMAES(), steps=15)
    assert result.status == "finished"
    assert result.losses.min() > 0
    assert 0 < result.values["tau"][0] < 0.2 / 10  # It closes in on the limit from one side.
    assert result.values["tau"][1] == 7


@pytest.mark.slow
def test_the_delay_budget_grows_and_networks_side_by_side_match_their_own_fits(pair, received):
    def loss(net):
        return (received(net) - 128.0) ** 2

    nets, options = [pair, pair.set(gain=1.5)], {"optimizer": jd.CMAES(8), "steps": 25, "key": KEY}
    both = fit(loss, nets, {"speed": jd.Positive()}, **options)
    np.testing.assert_allclose(
        [x.values["speed"] for x in both], 6 / (20 - 16 / np.sqrt([1, 1.5])), 1e-3
    )
    alone = fit(loss, nets[1], {"speed": jd.Positive()}, **options)
    np.testing.assert_allclose(alone.losses[:4], both[1].losses[:4], 1e-2)


def test_it_goes_on_from_its_store_with_the_same_result(net, tmp_path):
    call = functools.partial(
        fit, rosenbrock, net, ["gain", "offset"], optimizer=jd.CMAES(6), key=KEY
    )
    call(steps=4, store=tmp_path / "fit.h5")
    seen = []
    resumed = call(steps=7, store=tmp_path / "fit.h5", callback=seen.append)
    whole = call(steps=7)
    assert [len(so_far.losses) for so_far in seen] == [4, 5, 6, 7]
    assert (resumed.losses.tolist(), resumed.values) == (whole.losses.tolist(), whole.values)
    with pytest.raises(ValueError, match="differs in `optimizer`"):
        call(steps=9, store=tmp_path / "fit.h5", optimizer=jd.CMAES(6, sigma=0.1))


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_it_stays_put_long_after_it_has_converged(net, x64):
    result = fit(lambda net: net.get("gain") ** 2, net, ["gain"], optimizer=jd.CMAES(), steps=400)
    assert abs(result.values["gain"]) < 1e-11


def test_a_search_that_finds_no_finite_loss_fails(net):
    with pytest.warns(RuntimeWarning, match="No member has .* finite loss at step 2"):
        result = fit(lambda net: jnp.nan * net.get("gain"), net, ["gain"], optimizer=jd.CMAES())
    assert (result.status, result.values["gain"]) == ("non-finite", 0.5)


def test_bad_settings_are_refused(net):
    for options in ({"population": 3}, {"population": 4.5}, {"sigma": 0.0}, {"sigma": "1"}):
        with pytest.raises(ValueError, match=f"`{next(iter(options))}` is"):
            jd.CMAES(**options)
    with pytest.raises(TypeError, match="for all of `free`"):
        fit(
            rosenbrock,
            net,
            ["gain", "offset"],
            optimizer={"gain": jd.CMAES(), "offset": optax.sgd(1)},
        )
    with pytest.raises(ValueError, match="CMA-ES on 1000000 numbers would take"):
        fit(
            rosenbrock,
            net,
            {"own": np.zeros(10**6)},
            apply=lambda net, values: net.set(gain=values["own"].sum()),
            optimizer=jd.CMAES(),
        )

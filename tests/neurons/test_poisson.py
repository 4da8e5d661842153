import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxdelay as jd

DRAWS = np.concatenate([(np.arange(20_000) + 0.5) / 20_000, np.logspace(-9, -5, 9)])


@pytest.mark.parametrize("mean", [0.0, 1e-4, 0.3, 2.0, 9.0, 25.9, 26.1, 300.0, 1e6])
def test_background_counts_are_the_quantiles_of_scipy(mean, x64):
    noise = jd.noise.Poisson(1.0, rate=mean * 1e4)
    expected = stats.poisson.isf(DRAWS, mean) if mean else 0
    for kind in (noise, noise._sized(0.1)):
        errors = np.asarray(kind.kick((), 0.0, jnp.asarray(DRAWS), 0.1)[1]) - expected
        assert abs(errors).max() <= (mean > 26)
        assert abs(errors).mean() < 2e-4


def test_extreme_draws_give_no_outliers_in_float32():
    draws = np.array([2.0**-32, 2.0**-24, 1 - 2.0**-24])
    for mean in (2.0, 20.0, 50.0):
        _, counts = jd.noise.Poisson(1.0, mean * 1e4).kick((), 0.0, jnp.asarray(draws), 0.1)
        np.testing.assert_allclose(counts, stats.poisson.isf(draws, mean), atol=1)


def test_the_gradient_of_a_count_is_that_of_its_mean():
    def background(rate):
        return jd.noise.Poisson(0.5, rate).kick((), 0.0, jnp.array(0.3), 0.1)[1]

    def source(rate):
        return jd.neurons.Poisson(rate).fire({"drive": 0.0}, jnp.array(0.3), 0.1)

    assert jax.grad(background)(2e4) == pytest.approx(0.5e-4)
    assert jax.value_and_grad(source)(10.0) == pytest.approx((0, 1e-4))


def test_sources_and_background_have_their_rates(engine):
    size, rates = 3000, np.repeat([0.0, 100.0, 25_000.0], 1000)
    perfect = jd.neurons.LIF(tau=1e12, v_threshold=1e9)
    net = jd.Network(
        {
            "input": jd.Population(jd.neurons.Poisson(rates), size),
            "cells": jd.Population(perfect, size, noise=jd.noise.Poisson(0.5, 20_000.0)),
        },
        monitors={"counts": jd.monitors.SpikeCount("input", 50.0)},
    )
    drive = np.repeat([-50.0, 200.0], 500)[:, None] * np.ones(size)
    run = jd.simulate(
        net, 100.0, key=jax.random.key(0), inputs={"input.drive": drive}, engine=engine
    )
    counts = np.reshape(run["counts"].values, (2, 3, 1000))
    expected = np.array([[0, 50, 24_950], [200, 300, 25_200]]) * 0.05
    assert (abs(counts.mean(-1) - expected) <= 4 * np.sqrt(expected / 1000)).all()
    assert counts[1, 0].var() == pytest.approx(10 * 0.98, rel=0.15)
    events = np.asarray(run.state["v"]) / 0.5
    assert events.mean() == pytest.approx(2000, abs=4 * np.sqrt(2000 / size))
    assert events.var() == pytest.approx(2000, rel=0.1)

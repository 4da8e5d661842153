import jax
import numpy as np
import pytest

import jaxdelay as jd


def test_the_moments_of_each_kind(engine):
    """Nodes without drift integrate their noise, for which the moments are known."""
    size, time, sigma, tau = 20_000, 10.0, 0.1, 2.0
    kinds = {
        "additive": jd.noise.Additive(sigma),
        "multiplicative": jd.noise.Multiplicative(sigma),
        "coloured": jd.noise.OrnsteinUhlenbeck(sigma, tau),
    }
    populations = {n: jd.Population(jd.models.Linear(0.0), size, noise=k) for n, k in kinds.items()}
    net = jd.Network(populations, monitors={})
    start = net.init(key=jax.random.key(0), initial={f"{name}.x": 1.0 for name in kinds})
    state = jd.simulate(net, time, state=start, engine=engine).state
    lost = 2 * tau * -np.expm1(-time / tau) - tau / 2 * -np.expm1(-2 * time / tau)
    variances = {
        "additive": sigma**2 * time,
        "multiplicative": np.expm1(sigma**2 * time),
        "coloured": (sigma * tau) ** 2 * (time - lost),
    }
    for name, variance in variances.items():
        assert state[f"{name}.x"].mean() == pytest.approx(1.0, abs=4 * np.sqrt(variance / size))
        assert state[f"{name}.x"].var() == pytest.approx(variance, rel=0.05)


def test_a_correlation_time_must_be_positive():
    with pytest.raises(ValueError, match=r"tau.*Additive"):
        jd.noise.OrnsteinUhlenbeck(0.1, 0.0)

import jax
import numpy as np
import pytest

import jaxdelay as jd


@pytest.fixture
def key():
    return jax.random.key(0)


@pytest.fixture(scope="session")
def connectome():
    """Five nodes. One pair has no edge, one edge has no length, and one is shorter than a step."""
    rng = np.random.default_rng(0)
    weights, lengths = rng.uniform(0.2, 1, (5, 5)), rng.uniform(1, 9, (5, 5))
    np.fill_diagonal(weights, 0)
    weights[0, 4], lengths[1, 0], lengths[2, 1], lengths[3, 0] = 0, 0, 0.1, 9
    return jd.Connectome(weights, lengths, labels=list("abcde"))


@pytest.fixture(scope="session")
def build(connectome):
    """Builds the noisy network that most tests share, and with it their compiled runs."""

    def build(model=None, coupling=None, **options):
        monitors = {
            "theta": jd.monitors.Sample("theta", period=1.0),
            "mean": jd.monitors.Average("theta", period=2.0),
            "sync": jd.monitors.OrderParameter("theta", period=10.0),
        }
        return jd.Network.from_connectome(
            connectome,
            model or jd.models.Kuramoto(omega=0.25),
            coupling or jd.couplings.Sine(gain=0.05),
            **{"speed": 3.0, "noise": 0.05, "monitors": monitors} | options,
        )

    return build


@pytest.fixture(scope="session")
def net(build):
    return build()

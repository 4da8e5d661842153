import numpy as np
import pytest

import jaxdelay as jd


@pytest.fixture(scope="session")
def net():
    """Three nodes in a chain, with edges both ways."""
    weights = np.array([[0, 1, 0], [3, 0, 2], [0, 4, 0]])
    connectome = jd.Connectome(weights, np.full((3, 3), 6.0))
    model, coupling = jd.models.Linear(gamma=-1.0), jd.couplings.Linear(0.5)
    return jd.Network.from_connectome(connectome, model, coupling, speed=3.0, dt=0.5)


@pytest.fixture(scope="session")
def pair():
    """Node 0 feeds node 1 over 6 mm, and neither decays."""
    connectome = jd.Connectome([[0, 0], [1, 0]], [[0, 0], [6, 0]])
    model, coupling = jd.models.Linear(gamma=0.0), jd.couplings.Linear(1.0)
    return jd.Network.from_connectome(connectome, model, coupling, speed=3.0, dt=0.1)


@pytest.fixture(scope="session")
def received():
    """With node 0 at t from time 0 on, node 1 of `pair` ends at gain (20 - delay)^2 / 2."""
    ramp = np.tile([1.0, 0.0], (200, 1))
    return lambda net: jd.simulate(net, 20.0, inputs={"drive": ramp}).state["x"][1]

import numpy as np
import pytest

import jaxdelay as jd


@pytest.fixture(scope="session")
def linear():
    """Builds x' = gamma x + gain weights x(t - delays) + noise, with an edge for every pair."""

    def build(weights, delays, gamma=0.0, *, noise=1.0, monitors=None, dt=0.1, **options):
        weights = np.atleast_2d(np.asarray(weights, float))
        edges = jd.Edges.from_matrix(weights, np.broadcast_to(delays, weights.shape), dense=True)
        # One `max_delay` lets the networks of a size share their compiled programs.
        options = {"max_delay": 2000.0} | options
        return jd.Network(
            {"nodes": jd.Population(jd.models.Linear(gamma), len(weights), noise=noise)},
            {"edges": jd.Projection("nodes", "nodes", edges, jd.couplings.Linear(1.0), **options)},
            monitors or {},
            dt=dt,
        )

    return build


@pytest.fixture(scope="session")
def wong_wang(connectome):
    return jd.Network.from_connectome(
        connectome,
        jd.models.ReducedWongWang(),
        jd.couplings.Linear(0.1),
        speed=0.3,
        noise=1e-4,
        dt=1.0,
        max_delay=40.0,
        monitors={"bold": jd.monitors.Bold("S", 500.0)},
    )

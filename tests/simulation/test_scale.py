"""Memory follows the edges and the records, and the standard workload gives its known values."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxdelay as jd


def working_memory(function, *args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def test_20000_nodes_with_a_million_edges_need_no_square_array(key, engine):
    size, count, rng = 20_000, 1_000_000, np.random.default_rng(0)
    ends = tuple(rng.integers(size, size=(2, count)))
    weights, lengths = (sparse.coo_array((rng.random(count), ends), (size, size)) for _ in "wl")
    tracemalloc.start()
    try:
        net = jd.Network.from_connectome(
            jd.Connectome(weights, lengths), jd.models.Linear(0.0), jd.couplings.Linear(1.0)
        )
        state = net.set(weights=2 * weights, speed=5.0).init(initial={"x": 1.0})
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Even a square array of bools would take 400 bytes for each edge.
    assert peak < 200 * count
    assert (
        working_memory(lambda n: jd.simulate(n, 1.0, state=state, engine=engine), net) < 200 * count
    )


def test_memory_does_not_grow_with_the_steps_between_records(build, key):
    def memory(duration):
        net = build(monitors={"mean": jd.monitors.Average("theta", period=duration)})
        return working_memory(lambda key: jd.simulate(net, duration, key=key)["mean"].values, key)

    # A single float for each step would take 40 MB.
    assert memory(1e6) < 2e6


def test_the_check_values_of_the_standard_workload(engine):
    """The Virtual Brain, tvboptim and vbjax give these values."""
    rng = np.random.default_rng(0)
    weights, lengths = rng.random((76, 76)) / 76, rng.uniform(0, 150, (76, 76))
    for matrix in (weights, lengths):
        np.fill_diagonal(matrix, 0)
    net = jd.Network.from_connectome(
        jd.Connectome(weights.astype(np.float32), lengths.astype(np.float32)),
        jd.models.Kuramoto(omega=2 * np.pi * 0.040),
        jd.couplings.Sine(gain=0.1),
        speed=3.0,
        dt=0.1,
        solver=jd.solvers.Euler(),
        interpolation="nearest",
        monitors={},
    )
    state = net.init(initial={"theta": rng.uniform(0, 2 * np.pi, 76)})

    def mean_cosine(gain):
        run = jd.simulate(net.set(gain=gain), 100.0, state=state, engine=engine)
        return jnp.cos(run.state["theta"]).mean()

    gains = jnp.array([0.1, *np.linspace(0.01, 0.2, 4)])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(mean_cosine)))(gains)
    assert values[1:].mean() == pytest.approx(0.20069, abs=2e-5)
    assert values[0] == pytest.approx(0.20713, abs=2e-5)
    assert slopes[0] == pytest.approx(0.09688, abs=2e-5)

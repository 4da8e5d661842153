import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay import monitors
from jaxdelay.monitors import Covariance, FunctionalConnectivity, LeadField, Sample
from jaxdelay.monitors._sums import steady_product, steady_sum


def network(**watched):
    connectome = jd.Connectome(np.eye(3, k=1), np.ones((3, 3)))
    model, coupling = jd.models.Linear(-0.2), jd.couplings.Linear(0.3)
    return jd.Network.from_connectome(
        connectome, model, coupling, noise=0.3, dt=1.0, monitors=watched
    )


def test_pools_and_sensors_against_numpy(engine):
    matrix, bold = np.arange(6.0).reshape(2, 3) ** 2, monitors.Bold("x", 20.0)
    net = network(
        x=Sample("x"),
        bold=bold,
        covariance=Covariance("x", 200.0),
        fc=FunctionalConnectivity(bold, 200.0),
        eeg=LeadField("x", 4.0, matrix=matrix, average_reference=True, labels=["Cz", "Oz"]),
    )
    run = jd.simulate(net, 400.0, transient=400.0, key=jax.random.key(0), engine=engine)
    x, bold = np.asarray(run["x"].values, float), np.asarray(run["bold"].values, float)
    for row in (0, 1):
        expected = np.cov(x[: 200 * (row + 1)].T)
        np.testing.assert_allclose(run["covariance"].values[row], expected, atol=1e-6)
        expected = np.corrcoef(bold[: 10 * (row + 1)].T)
        np.testing.assert_allclose(run["fc"].values[row], expected, atol=1e-6)
    sensors = x.reshape(-1, 4, 3).mean(axis=1) @ matrix.T
    expected = sensors - sensors.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(run["eeg"].values, expected, atol=2e-5)
    assert run["eeg"].labels == ("Cz", "Oz")
    assert run["fc"].to_xarray().dims == ("time", "node", "other_node")


def report(pool, records):
    start = pool.start(jnp.zeros(records.shape[1]))
    return pool.report(jax.lax.scan(lambda m, x: (pool.update(m, x), None), start, records)[0])


def test_a_million_records_with_an_offset_lose_no_accuracy():
    normal = np.random.default_rng(0).normal(size=(1_000_000, 2))
    records = (1000 + normal @ [[1.0, 0.5], [0.0, 1.0]]).astype(np.float32)
    expected = np.cov(records.astype(float).T)
    np.testing.assert_allclose(report(Covariance("x", 1.0), records), expected, rtol=1e-6)


def test_a_constant_node_has_no_correlation_and_a_finite_gradient():
    pool = FunctionalConnectivity("x", 1.0)
    records = jnp.array([[0.1, 1.0, 2e-6], [0.1, 2.0, 1e-6], [0.1, 3.0, 0.0]])
    np.testing.assert_allclose(report(pool, records), [[1, 0, 0], [0, 1, -1], [0, -1, 1]], 1e-6)
    assert np.isfinite(jax.jit(jax.grad(lambda x: report(pool, x).sum()))(records)).all()
    assert np.isnan(report(pool, records.at[1, 1].set(jnp.nan))[1]).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sample("x", 0.0), "period.*above 0"),
        (lambda: Sample("x", "1 ms"), "period.*number"),
        (lambda: jax.jit(lambda period: Sample("x", period))(1.0), "period.*traced"),
        (lambda: Sample(["x", "y"]), "variable.*one name"),
        (lambda: monitors.Bold(2000.0), "variable.*one name"),
        (lambda: Covariance("x", None), "period"),
        (lambda: Covariance(monitors.KernelBold("x", 8.0), 8.0), "source.*KernelBold"),
        (lambda: Covariance(monitors.OrderParameter("x"), 8.0), "one axis"),
        (lambda: LeadField("x", matrix=np.ones((3, 5))), "3 nodes.*transpose"),
        (lambda: LeadField("x", matrix=np.ones(3)), r"\[sensor, node\]"),
        (lambda: LeadField("x", matrix=np.ones((2, 3)), labels=["Cz"]), "labels"),
        (lambda: LeadField("x", matrix=np.full((2, 3), np.nan)), "NaN"),
        (lambda: Covariance(LeadField("x", matrix=np.ones((2, 4))), 8.0), "3 nodes"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        network(monitor=build())


@pytest.mark.parametrize("count", [1, 5, 76, 20_000])
def test_sums_over_nodes_are_accurate_and_ignore_their_order(count):
    rng = np.random.default_rng(count)
    terms = np.float32(rng.normal(size=(3, count)) * np.c_[[1e-20, 1.0, 1e20]])
    orders = np.stack([rng.permutation(terms, axis=1) for _ in range(8)])
    sums, slopes = jax.jit(lambda x: jax.jvp(steady_sum, (x,), (jnp.ones_like(x),)))(orders)
    np.testing.assert_array_equal(sums, np.broadcast_to(sums[0], sums.shape))
    errors = abs(sums[0] - terms.sum(1, dtype=float)) / abs(terms).sum(1)
    assert errors.max() < 2e-7
    np.testing.assert_array_equal(slopes, count)


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("count", [1, 76, 3000])
def test_a_lead_field_is_accurate_and_ignores_the_number_of_records(count, is_double):
    rng, dtype = np.random.default_rng(count), np.float64 if is_double else np.float32
    matrix = dtype(rng.normal(size=(3, count)) * np.c_[[1e-12, 1.0, 1e12]])
    records = dtype(rng.normal(size=(40, count)) * rng.lognormal(size=count))
    with jax.enable_x64(is_double):
        products = jax.jit(jax.vmap(steady_product, (None, 0)))
        sums = np.asarray(products(matrix, records))
        np.testing.assert_array_equal(products(matrix, records[33:]), sums[33:])
        slopes = jax.grad(lambda *args: steady_product(*args)[1], (0, 1))(matrix, records[0])
    errors = abs(sums - np.longdouble(records) @ matrix.T) / (abs(records) @ abs(matrix.T))
    assert errors.max() < 2 * np.finfo(dtype).eps
    np.testing.assert_array_equal([slopes[0][1], slopes[1]], [records[0], matrix[1]])

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

import jaxdelay as jd
from jaxdelay.linear import linearise

pytestmark = pytest.mark.usefixtures("x64")


def lambert(weights, delay, gamma, count):
    """The rightmost roots of a network whose edges all have one delay."""
    gains = np.linalg.eigvals(weights)[:, None] * delay * np.exp(-gamma * delay)
    roots = gamma + scipy.special.lambertw(gains, np.arange(-30, 31)[None], 1e-14).ravel() / delay
    return roots[np.argsort(-roots.real)][:count]


def assert_same_roots(found, expected, tolerance=1e-8):
    """As sets with repeats. The last pair may be cut in two."""
    found, expected = (x.real + 1j * abs(x.imag) for x in (np.asarray(found), expected))
    distances = abs(found[:, None] - expected[None])
    assert distances[scipy.optimize.linear_sum_assignment(distances)].max() < tolerance


@pytest.mark.parametrize(
    ("delay", "gamma", "scale"),
    [(10.0, -0.1, 0.1), (1e-3, -1.0, 0.5), (300.0, -1.0, 0.3), (3.0, 0.5, 1.0), (20.0, -2.0, 1e-4)],
)
def test_roots_of_equal_delays_are_lambert_w(linear, delay, gamma, scale):
    weights = scale * np.random.default_rng(0).normal(size=(4, 4))
    roots = linearise(linear(weights, delay, gamma)).roots(12)
    assert_same_roots(roots, lambert(weights, delay, gamma, 12))
    assert (np.diff(roots.real) <= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("delay", [2.0, 60.0])
def test_no_root_of_a_whole_brain_is_missed(linear, delay):
    weights = -0.05 * jd.datasets.load_subject(0).connectome.normalise("max_row").weights
    roots = linearise(linear(weights, delay, -0.03)).roots(40)
    assert_same_roots(roots, lambert(weights, delay, -0.03, 40))


@pytest.mark.parametrize("delay", [0.0, *np.linspace(0.5, 2.0, 12)])
def test_repeated_roots_count_each_time_with_their_own_modes(linear, delay):
    weights = -0.1 * (1 - np.eye(4))
    lin = linearise(linear(weights, delay, -0.3))
    if delay:
        assert_same_roots(lin.roots(11), lambert(weights, delay, -0.3, 11))
    modes = lin.modes("x", 3)
    assert np.linalg.matrix_rank(modes, 1e-3) == 3
    np.testing.assert_allclose(modes.sum(axis=1), 0, atol=1e-8)


@pytest.mark.slow
def test_a_chain_of_equal_nodes_has_exact_roots_and_gradients(linear):
    net = linear(np.eye(4, k=-1), 5.0, -0.2)
    lin = linearise(net)
    np.testing.assert_allclose(lin.roots(5).real, [-0.2] * 4 + [-np.inf], rtol=1e-14)
    np.testing.assert_allclose(lin.modes("x", 1), [[0, 0, 0, 1]], atol=1e-12)
    slope = jax.grad(lambda gamma: linearise(net.set(gamma=gamma)).roots(5)[0].real)(-0.2)
    assert slope == pytest.approx(1)


def test_without_delays_the_roots_are_eigenvalues(linear):
    weights = np.random.default_rng(1).normal(size=(4, 4))
    assert_same_roots(linearise(linear(weights, 0.0)).roots(4), np.linalg.eigvals(weights))


def test_a_double_root_counts_twice(linear):
    roots = linearise(linear(-1 / np.e, 1.0)).roots(3)
    np.testing.assert_allclose(roots[:2], -1, atol=1e-6)
    assert roots[2].real < -3


def collocated(weights, delays, gamma, order=40):
    """The eigenvalues of the equation's generator, on Chebyshev points over the past."""
    size, times = (
        len(weights),
        delays.max() / 2 * (np.cos(np.pi * np.arange(order + 1) / order) - 1),
    )
    basis = scipy.interpolate.BarycentricInterpolator(times, np.eye(order + 1))
    generator = np.kron(basis.derivative(times), np.eye(size))
    generator[:size] = np.einsum("ij,ijk->ikj", weights, basis(-delays)).reshape(size, -1)
    generator[:size, :size] += np.diag(gamma)
    roots = np.linalg.eigvals(generator)
    return roots[np.argsort(-roots.real)]


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_agree_with_collocation(linear, seed):
    rng = np.random.default_rng(seed)
    weights = 0.15 * rng.normal(size=(4, 4)) * (rng.random((4, 4)) < 0.8)
    delays = rng.uniform(0, 20, (4, 4)) * (rng.random((4, 4)) < 0.8)
    gamma = rng.uniform(-0.4, -0.05, 4)
    lin = linearise(linear(weights, delays, gamma))
    expected = collocated(weights, delays, gamma)[:8]
    assert_same_roots(roots := lin.roots(8), expected)
    assert lin.is_stable() == (expected[0].real < 0)
    for root, mode in zip(np.asarray(roots), np.asarray(lin.modes("x", 8)), strict=True):
        drift = gamma * mode + (weights * np.exp(-root * delays)) @ mode
        np.testing.assert_allclose(drift, root * mode, atol=1e-8)
        assert abs(mode).max() == pytest.approx(1)


@pytest.mark.slow
def test_roots_predict_the_growth_and_frequency_of_a_simulation(connectome):
    net = jd.Network.from_connectome(
        connectome,
        jd.models.SupHopf(a=-0.02, omega=np.linspace(0.2, 0.3, 5)),
        jd.couplings.Linear(0.04),
        speed=0.25,
        dt=0.02,
        monitors={name: jd.monitors.Sample(name, 1.0) for name in "xy"},
    )
    run = jd.simulate(net, 1500.0, state=net.init(initial={"x": 1e-20, "y": 0.0}))
    z = np.asarray(run["x"].values + 1j * run["y"].values)[-500:]
    assert abs(z).max() < 1e-4
    # Several modes grow at much the same rate. The map from one ms to the next tells them apart.
    factors = np.linalg.eigvals(np.linalg.lstsq(z[:-1], z[1:], 1e-6)[0])
    measured = np.log(factors[abs(factors).argmax()])
    assert linearise(net).roots(1).item() == pytest.approx(measured, abs=5e-5)


@pytest.mark.slow
def test_gradients_of_roots_and_modes_agree_with_finite_differences(wong_wang):
    @jax.jit
    def measure(values):
        lin = linearise(wong_wang.set(gain=values[0], speed=values[1], w=values[2]))
        results = jnp.concatenate([lin.roots(3), lin.modes("rate", 3).ravel()])
        return jnp.concatenate([results.real, results.imag])

    values = np.array([0.1, 0.3, 0.6])
    expected = [(measure(values + h) - measure(values - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jax.jacrev(measure)(values).T, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.slow
def test_second_derivatives_are_refused(linear):
    net = linear(-0.3, 2.0)
    with pytest.raises(TypeError, match="only first derivatives"):
        jax.hessian(lambda gain: linearise(net.set(gain=gain)).roots(1)[0].real)(1.0)


def test_nearest_delays_are_rounded_as_in_a_run(linear):
    roots = linearise(linear(-0.3, 2.4, dt=1.0, interpolation="nearest")).roots(2)
    assert_same_roots(roots, lambert([[-0.3]], 2.0, 0.0, 2))


def test_a_link_between_modules_acts_as_it_does_in_a_run():
    def module(name):
        net = jd.Network({"n": jd.Population(jd.models.Linear(gamma=-0.05), 1)}, dt=0.5)
        return jd.modules.Module(net, inputs={f"/{name}/i": "drive"}, outputs={f"/{name}/o": "x"})

    links = {
        "there": jd.modules.Pattern("/a/o", "/b/i", weights=0.2, delays=1.5),
        "back": jd.modules.Pattern("/b/o", "/a/i", weights=-0.2, delays=1.5),
    }
    system = jd.modules.connect({name: module(name) for name in "ab"}, links)
    run = jd.simulate(system, 500.0, state=system.init(initial={"a/n.x": 1.0}), engine="xla")
    radius = np.hypot(*(run[f"{name}/x"].values[:, 0] for name in "ab"))
    growth = np.log(radius[-1] / radius[199]) / 400
    assert growth < 0  # it would be 0.006 with the whole 1.5 ms
    assert linearise(system).roots(1)[0].real == pytest.approx(growth, abs=1e-4)

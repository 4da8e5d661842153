import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

import jaxdelay as jd
from jaxdelay.linear import fixed_point, linearise


def delayed_variance(b, tau):
    """Of x' = -b x(t - tau) + unit noise (Küchler and Mensch 1992)."""
    return (1 + jnp.sin(b * tau)) / (2 * b * jnp.cos(b * tau))


@pytest.mark.parametrize("b", [0.01, 5.0])
@pytest.mark.parametrize("share", [0.0, 0.01, 0.5, 0.9, 0.999])
def test_variance_has_its_closed_form_up_to_instability(linear, b, share):
    tau = share * np.pi / 2 / b
    exact = (1 + np.sin(b * tau)) / (2 * b * np.cos(b * tau))
    assert linearise(linear(-b, tau)).covariance("x").item() == pytest.approx(exact, rel=2e-4)


def test_a_peak_of_any_sharpness_is_found(linear, x64):
    tau = (1 - 1e-8) * np.pi / 2
    variance = linearise(linear(-1.0, tau)).covariance("x").item()
    assert variance == pytest.approx(float(delayed_variance(1.0, tau)), rel=1e-4)


@pytest.mark.slow
def test_a_sharp_peak_that_is_barely_seen_is_found(linear, x64):
    weights = np.zeros((4, 4))
    weights[:3, :3] = [[-1, 1e-4, 0], [0, -1e-8, 0.7], [0, -0.7, -1e-8]]
    weights[3, 3] = -1
    exact = scipy.linalg.solve_continuous_lyapunov(weights, -np.eye(4))
    monitors = {"first": jd.monitors.Sample("x", nodes=[0])}
    lin = linearise(linear(weights, 0.0, monitors=monitors))
    assert exact[0, 0] > 0.6
    assert lin.covariance("first").item() == pytest.approx(exact[0, 0], rel=1e-4)


def test_long_delays_give_many_peaks(linear):
    # The same paper's form for x' = -a x - b x(t - tau), where tau is long: 1 / (2 sqrt(a² - b²)).
    variance = linearise(linear(-0.8, 200.0, -1.0)).covariance("x").item()
    assert variance == pytest.approx(1 / 1.2, rel=1e-3)


def test_gradient_of_the_variance_has_its_closed_form(linear):
    net = linear(-1.0, 1.0)

    def variance(b, tau):
        return linearise(net.set(gain=b, delays=tau)).covariance("x")[0, 0]

    points = jnp.array([1.0, 0.5, 1.0]), jnp.array([1.4, 1.0, 1.7])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(variance, (0, 1))))(*points)
    exact = jax.vmap(jax.value_and_grad(delayed_variance, (0, 1)))(*points)
    found, exact = np.stack([values, *slopes]), np.stack(jax.tree.leaves(exact))
    np.testing.assert_allclose(found[:, :2], exact[:, :2], rtol=1e-3)
    assert np.isnan(found[:, 2]).all()


@pytest.mark.parametrize("weight", [-1.7, 0.1, 0.0])
def test_a_point_that_is_not_stable_is_refused(linear, weight):
    lin = linearise(linear(weight, 1.0))
    assert not lin.is_stable()
    for ask in (
        lambda: lin.covariance("x"),
        lambda: lin.spectrum("x", [1.0]),
        lambda: lin.response("x", [1.0], onto="drive"),
    ):
        with pytest.raises(ValueError, match="not stable"):
            ask()


@pytest.mark.parametrize("seed", range(4))
def test_a_neutral_mode_is_not_stable_however_it_is_rounded(linear, seed):
    weights = np.random.default_rng(seed).random((4, 4))
    assert not linearise(linear(weights, 3.0, -weights.sum(axis=1))).is_stable()


def test_a_very_slow_variable_beside_a_fast_one_is_stable(linear):
    gamma = np.array([-10.0, -1.0, -1e-3, -1e-7])
    covariance = linearise(linear(np.zeros((4, 4)), 0.0, gamma)).covariance("x")
    np.testing.assert_allclose(covariance, np.diag(-0.5 / gamma), rtol=1e-4)


@pytest.mark.slow
def test_a_sweep_has_nan_where_the_point_is_unstable(linear):
    def measures(net):
        lin = linearise(net)
        return {
            "root": lin.roots(1)[0].real,
            "stable": lin.is_stable(),
            "variance": lin.covariance("x")[0, 0],
            "power": lin.spectrum("x", [0.0])[0, 0, 0].real,
            "gain": lin.response("x", [0.0], onto="x")[0, 0, 0].real,
        }

    with pytest.warns(RuntimeWarning, match="NaN"):
        swept = jd.sweep(measures, linear(-1.0, 1.0), {"delays": [1.0, 2.0]}, progress=False)
    np.testing.assert_allclose(swept["root"], [-0.3181315, 0.0864080], rtol=1e-5)
    np.testing.assert_array_equal(swept["stable"], [True, False])
    np.testing.assert_allclose(swept["variance"], [delayed_variance(1.0, 1.0), np.nan], rtol=1e-4)
    np.testing.assert_allclose(swept["power"], [0.002, np.nan], rtol=1e-5)
    np.testing.assert_allclose(swept["gain"], [1.0, np.nan], rtol=1e-5)


def test_spectrum_and_response_have_their_closed_forms(linear):
    rng = np.random.default_rng(0)
    weights, delays, noise = 0.1 * rng.normal(size=(4, 4)), rng.uniform(0, 9, (4, 4)), rng.random(4)
    lin, hertz = linearise(linear(weights, delays, -0.5, noise=noise)), np.linspace(0, 200, 21)
    s = 2j * np.pi * hertz[:, None, None] / 1000
    gain = np.linalg.inv((s + 0.5) * np.eye(4) - weights * np.exp(-s * delays))
    np.testing.assert_allclose(lin.response("x", hertz, onto="drive"), gain, atol=1e-5)
    density = 2e-3 * (gain * noise**2) @ gain.conj().mT
    np.testing.assert_allclose(lin.spectrum("x", hertz), density, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "mean", "variance"),
    [
        (jd.noise.OrnsteinUhlenbeck(0.3, 7.0), 2.0, 0.3**2 * 7 / 2 / (0.5 * (0.5 + 1 / 7))),
        (jd.noise.OrnsteinUhlenbeck(0.3, 0.01), 2.0, 0.3**2 * 0.01 / 2 / (0.5 * 100.5)),
        (jd.noise.OrnsteinUhlenbeck(0.3, 1e5), 2.0, 0.3**2 * 1e5 / 2 / (0.5 * (0.5 + 1e-5))),
        (jd.noise.Multiplicative(0.01), 2.0, 0.02**2),
        ({"x": [jd.noise.Poisson(0.1, 3000.0), 0.2]}, 2.6, 0.1**2 * 3 + 0.2**2),
    ],
)
def test_each_kind_of_noise_has_its_closed_form(linear, noise, mean, variance):
    net = linear(0.0, 0.0, -0.5, noise=noise).set(offset=1.0)
    assert fixed_point(net)["x"].item() == pytest.approx(mean)
    assert linearise(net).covariance("x").item() == pytest.approx(variance, rel=2e-4)


@pytest.mark.slow
def test_an_input_that_sums_delayed_copies_has_its_closed_form(linear):
    def covariance(delays):
        net = linear([[0, 0, 0], [2.0, 0, 0], [-1.0, 0, 0]], 0.0, -0.2)
        every = jnp.zeros((3, 3)).at[1:, 0].set(delays)
        return linearise(net.set(delays=every)).covariance("drive")[1:, 1:]

    def exact(delays):
        shared = -2 * jnp.exp(-0.2 * abs(delays[0] - delays[1]))
        return jnp.array([[4, shared], [shared, 1]]) / 0.4

    delays = jnp.array([3.0, 7.5])
    np.testing.assert_allclose(covariance(delays), exact(delays), rtol=3e-4)
    slopes = (jax.grad(lambda x, f=f: f(x)[0, 1])(delays) for f in (covariance, exact))
    np.testing.assert_allclose(*slopes, rtol=3e-3)


@pytest.mark.slow
def test_a_lead_field_mixes_the_means_over_its_period(linear):
    matrix, gamma = np.random.default_rng(0).normal(size=(3, 4)), np.array([0.1, 0.2, 0.5, 1.0])
    eeg = jd.monitors.LeadField("x", 4.0, matrix=matrix, average_reference=True)
    lin = linearise(linear(np.zeros((4, 4)), 0.0, -gamma, monitors={"eeg": eeg}))
    of_means = (4 * gamma - 1 + np.exp(-4 * gamma)) / (gamma * (4 * gamma) ** 2)
    matrix -= matrix.mean(axis=0)
    np.testing.assert_allclose(lin.covariance("eeg"), (matrix * of_means) @ matrix.T, rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["S", "rate", "bold"])
def test_gradients_agree_with_finite_differences(wong_wang, name, x64):
    shares = np.random.default_rng(0).normal(size=(5, 5))
    names = "gain", "speed", "I_o", "noise", "bold.tau_o"

    @jax.jit
    def measure(changes):
        values = {name: wong_wang.get(name) * (1 + changes[k]) for k, name in enumerate(names)}
        lin = linearise(wong_wang.set(values))
        matrices = lin.covariance(name), lin.spectrum(name, [0.1])[0].imag
        return 1e8 * jnp.stack([(shares * matrix).sum() for matrix in matrices])

    expected = np.array([(measure(h) - measure(-h)) / 2e-6 for h in 1e-6 * np.eye(5)])
    found = jax.jit(jax.jacrev(measure))(np.zeros(5)).T
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-8 * abs(expected).max())


def test_mistakes_are_named(linear):
    lin = linearise(linear(-1.0, 1.0))
    for ask, message in (
        (lambda: lin.covariance("y"), "no monitor or quantity named 'y'"),
        (lambda: lin.covariance("x", tolerance=0), "`tolerance` is 0"),
        (lambda: lin.spectrum("x", 10.0), "Pass a list"),
        (lambda: lin.spectrum("x", [-1.0]), "goes down to -1"),
        (lambda: lin.response("x", [1.0], onto="y"), "no input or variable named 'y'"),
        (lambda: lin.roots(0), "`count` is 0"),
    ):
        with pytest.raises(ValueError, match=message):
            ask()

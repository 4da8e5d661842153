import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import jaxdelay as jd
from jaxdelay.monitors import Bold, KernelBold, Signal


def network(stimulus, dt=1.0, **monitors):
    nodes = jd.Population(jd.models.Linear(-0.1), np.size(stimulus.weights), stimuli=stimulus)
    return jd.Network({"nodes": nodes}, monitors=monitors, dt=dt)


def balloon(height, width, times, tau_s=1.54, tau_f=1 / 0.41):
    """The response to a pulse at time 0, with times in ms, by SciPy in float64."""

    def slopes(t, x, u):
        s, f, v, q = x
        extracted = f * (1 - 0.6 ** (1 / f)) / 0.4
        outflow = v ** (1 / 0.32)
        rates = (f - outflow) / 0.98, (extracted - outflow * q / v) / 0.98
        return u - s / tau_s - (f - 1) / tau_f, s, *rates

    options = {"rtol": 1e-12, "atol": 1e-14, "dense_output": True, "method": "DOP853"}
    t, end = times / 1000, width / 1000
    during = solve_ivp(slopes, (0, end), [0, 1, 1, 1], args=(height,), **options)
    after = solve_ivp(slopes, (end, t[-1] + 1), during.y[:, -1], args=(0.0,), **options)
    *_, v, q = np.where(t < end, during.sol(np.minimum(t, end)), after.sol(np.maximum(t, end)))
    return 4 * (4.3 * 40.3 * 0.016 * (1 - q) + 0.5 * 25 * 0.016 * (1 - q / v) + 0.5 * (1 - v))


def test_the_response_to_a_short_pulse_however_small(engine):
    heights, tau_f = [1.0, 1e-5, 1.0], [1.44, 1.44, 1 / 0.41]
    pulse = jd.stimuli.Pulse(1.0, 0.0, 100.0, weights=heights)
    net = network(pulse, bold=Bold("drive", 20.0, tau_f=tau_f))
    bold = jd.simulate(net, 20_000.0, engine=engine)["bold"]
    for found, height, feedback in zip(bold.values.T, heights, tau_f, strict=True):
        expected = balloon(height, 100.0, bold.times, tau_f=feedback)
        assert found.argmax() == expected.argmax()
        np.testing.assert_allclose(found, expected, atol=1e-4 * expected.max())


@pytest.mark.filterwarnings("ignore:Monitor .* records NaN")
def test_outside_its_range_the_signal_is_nan_and_inside_it_is_right(engine):
    levels = [0.5, 20.0, 0.0, 120.0, -0.25, 1e3, 1e30, -0.5, -5.0, -1e30]
    net = network(
        jd.stimuli.Pulse(1.0, 0.0, 1e6, weights=levels),
        bold=Bold("drive", 2000.0),
        coarse=Bold("drive", 2000.0, step=400.0, nodes=[1]),
    )
    run = jd.simulate(net, 20_000.0, engine=engine)
    bold = run["bold"]
    np.testing.assert_array_equal(bold.times, 2000.0 * np.arange(1, 11))
    for node in range(5):
        expected = balloon(levels[node], 20_000.0, bold.times)
        np.testing.assert_allclose(bold.values[:, node], expected, rtol=2e-4)
    assert np.isnan(bold.values[1:, 5:]).all()
    assert np.isnan(run["coarse"].values).all()


def test_fine_steps_do_not_stall_in_float32():
    """A step changes the balloon by a few units of its last digit."""
    bold, signal = Bold("x", 0.02), Signal(0.02, False, ("a",))

    def step(memory, _):
        return bold.emit(bold.update(memory, jnp.float32(0.3), signal), signal)

    start = jax.tree.map(jnp.float32, bold.start(signal))
    last = jax.lax.scan(step, start, length=1_000_000)[1][-1]
    assert last == pytest.approx(balloon(0.3, 20_000.0, np.array([20_000.0]))[0], rel=1e-5)


@pytest.mark.slow
def test_gradients_agree_with_differences_and_stay_finite(engine, x64):
    net = network(jd.stimuli.Pulse(1.0, 0.0, 1e3, weights=np.ones(3)), 10.0, b=Bold("drive", 2e3))

    def last(weights):
        changed = net.set({"stimulus.weights": weights})
        return jd.simulate(changed, 4000.0, engine=engine)["b"].values[-1].sum()

    slopes = jax.grad(last)(jnp.array([0.5, 50.0, -0.2]))
    above, below = (balloon(0.5 + h, 1e3, np.array([4000.0]))[0] for h in (1e-4, -1e-4))
    assert slopes[0] == pytest.approx((above - below) / 2e-4, rel=1e-4)
    assert np.isfinite(slopes).all()


def test_divergence_is_not_hidden():
    bold, signal = Bold("x", 10.0), Signal(10.0, False, ("a",))
    memory = bold.update(bold.start(signal), jnp.nan, signal)
    memory, _ = bold.emit(memory, signal)
    assert np.isnan(bold.emit(memory, signal)[1])


@pytest.mark.parametrize(
    ("period", "dt", "interval"),
    [(2000.0, 0.1, 10.0), (720.0, 0.3, 9.6), (4.0, 0.5, 4.0), (100.0, 25.0, 25.0)],
)
def test_the_default_step_divides_the_period(period, dt, interval):
    assert Bold("x", period).interval(Signal(dt, False, ())) == pytest.approx(interval)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Bold("x", 2000.0, tau_s=1540.0), "tau_s.*seconds"),
        (lambda: Bold("x", 2000.0, E0=1.0), "E0"),
        (lambda: Bold("x", 2000.0, V0=[1.0, 2.0, 3.0]), "V0.*each node"),
        (lambda: Bold("x", 2000.0, step=0.0), "Bold.step"),
        (lambda: Bold("x", 2000.0, step=2.5), "Bold.step.*multiple of dt"),
        (lambda: Bold("x", 2000.0, step=300.0), "fed every 300 ms"),
        (lambda: Bold("x", 2000.0, step=1000.0), "unstable"),
        (lambda: KernelBold("x", 502.0), "fed every 4 ms"),
        (lambda: KernelBold("x", 500.0, tau_f=3.0), "oscillate"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(ValueError, match=message):
        network(jd.stimuli.Pulse(1.0, 0.0, 1.0, weights=[1.0, 1.0]), bold=build())


def test_the_kernel_needs_a_dt_that_divides_its_bins():
    with pytest.raises(ValueError, match=r"KernelBold.*use `Bold`"):
        network(jd.stimuli.Pulse(1.0, 0.0, 1.0), 0.3, bold=KernelBold("x", 600.0))


def test_a_flow_that_stops_is_named():
    pooled = jd.monitors.FunctionalConnectivity(Bold("drive", 1000.0), 10_000.0)
    net = network(jd.stimuli.Pulse(1.0, 0.0, 1e6, weights=[0.5, -1.2]), fc=pooled)
    with pytest.warns(RuntimeWarning, match=r"'fc'.*1 of 2 nodes, such as '1'.*below -0.41"):
        assert np.isnan(jd.simulate(net, 10_000.0, engine="xla")["fc"].values[0, 0, 1])

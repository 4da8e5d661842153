import math
from fractions import Fraction

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.stimuli import Function, Pulse, Sampled, Sinusoid, Step

HOUR = 36_000_000  # In steps of 0.1 ms.


@eqx.filter_jit
def play(stimulus, first=0, at_start=False):
    """200 steps of 0.1 ms."""
    indices = first + jnp.arange(200, dtype=jnp.int32)
    return jax.vmap(lambda index: stimulus.waveform(Step(index, 0.1, at_start)))(indices)


def exact_pulses(start, width, period, first, at_start):
    """The same steps in rational arithmetic, pulse by pulse."""
    dt, start, width = Fraction(1, 10), Fraction(str(start)), Fraction(str(width))
    rises = [start]
    if period is not None:
        period = Fraction(str(period))
        passed = max(math.floor((first * dt - start) / period), 0)
        rises = [start + (passed + k) * period for k in range(math.ceil(20 / period) + 2)]
    values = np.zeros(200)
    for n in range(200):
        t = (first + n) * dt
        if at_start:
            values[n] = any(rise <= t < rise + width for rise in rises)
        else:
            values[n] = sum(max(min(rise + width, t + dt) - max(rise, t), 0) for rise in rises) / dt
    return values


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize(
    ("start", "width", "period", "first"),
    [
        (1.23, 4.56, None, 0),
        (0.0, 0.1, None, 0),
        (0.32, 0.04, None, 0),
        (-1.0, 1e12, None, 0),
        (1e12, 1.0, None, 0),
        (3_600_001.0, 0.3, None, HOUR),
        (0.7, 0.3, 1.1, 0),
        (0.0, 0.15, 0.35, 0),
        (-5.02, 1.0, 2.37, 0),
        (0.013, 0.01, 0.04, 0),
        (0.7, 0.3, 1.1, 50 * HOUR),
        (0.25, 0.5, 1.125, HOUR),
        (0.0, 0.05, 0.125, 50 * HOUR),
        (1.0, 0.3, 3_600_000.0, HOUR),
    ],
)
def test_pulses_against_rational_arithmetic(start, width, period, first, at_start):
    found = play(Pulse(2.0, start, width, period), np.int32(first), at_start)
    expected = 2 * exact_pulses(start, width, period, first, at_start)
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-5)


@pytest.mark.parametrize("at_start", [False, True])
def test_no_edge_on_the_grid_is_shifted(at_start):
    for step in range(190):
        found = play(Pulse(1.0, round(step * 0.1, 1), 0.7), np.int32(0), at_start)
        np.testing.assert_array_equal(found, np.isin(np.arange(200), range(step, step + 7)))


def test_pulses_wider_than_their_period_merge():
    np.testing.assert_allclose(play(Pulse(1.0, 0.0, 5.0, 0.73), np.int32(0)), 1.0, atol=1e-5)


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("start", [1.0, 1.03])
def test_the_times_of_a_train_have_gradients(start, at_start):
    """The integral of t under three pulses is known, and the midpoint rule nearly has it."""
    times = (np.arange(200) + 0.5) * 0.1
    moment = jax.grad(lambda p: (play(p, 0, at_start) * times).sum() * 0.1)
    slopes, rises = moment(Pulse(1.0, start, 2.0, 7.0)), start + 7.0 * np.arange(3)
    assert slopes.start == pytest.approx(3 * 2.0, abs=1e-4)
    assert slopes.period == pytest.approx((0 + 1 + 2) * 2.0, abs=1e-4)
    assert slopes.width == pytest.approx((rises + 2.0).sum(), abs=3 * 0.051)


@pytest.mark.parametrize("first", [0, HOUR, 50 * HOUR])
@pytest.mark.parametrize("frequency", [40.0, -7.125, 12_345.0])
def test_a_sinusoid_keeps_its_phase(frequency, first):
    cycles = [Fraction(frequency) * (first + n) / 10_000 % 1 for n in range(201)]
    angles, stimulus = 2 * np.pi * np.array(cycles, float) + 0.4, Sinusoid(2.0, frequency, 0.4)
    means = -2 * np.diff(np.cos(angles)) / (2 * np.pi * frequency * 1e-4)
    np.testing.assert_allclose(play(stimulus, np.int32(first)), means, atol=1e-5)
    sampled = play(stimulus, np.int32(first), True)
    np.testing.assert_allclose(sampled, 2 * np.sin(angles[:-1]), atol=1e-5)


def test_a_sinusoid_has_the_gradient_of_its_frequency():
    slopes = jax.grad(lambda s: play(s, 1000, True)[0])(Sinusoid(2.0, 13.0))
    assert slopes.frequency == pytest.approx(2 * 0.2 * np.pi * np.cos(2.6 * np.pi), rel=1e-4)


@pytest.mark.parametrize(("period", "start"), [(0.1, 0.7), (0.37, -1.02), (0.03, 0.45)])
def test_samples_are_held(period, start):
    values = np.random.default_rng(0).normal(size=40)
    held = np.repeat(values, round(period * 100))
    fine = np.concatenate([np.zeros(200 + round(start * 100)), held, np.zeros(2200)])[200:2200]
    stimulus = Sampled(values, period, start)
    np.testing.assert_allclose(play(stimulus), fine.reshape(200, 10).mean(axis=1), atol=1e-5)
    np.testing.assert_array_equal(play(stimulus, 0, True), fine[::10].astype(np.float32))


def test_samples_and_their_start_have_gradients():
    times = (np.arange(200) + 0.5) * 0.1
    slopes = jax.grad(lambda s: (play(s) * times).sum() * 0.1)(Sampled([1.0, 3.0], 2.0, 1.0))
    np.testing.assert_allclose(slopes.values, [2 * 2.0, 2 * 4.0], rtol=1e-5)
    assert slopes.start == pytest.approx(2 * (1.0 + 3.0), rel=1e-5)


def test_a_function_is_read_in_the_middle_or_at_the_start():
    stimulus, starts = Function(lambda t: t**2), np.arange(200) * 0.1
    np.testing.assert_allclose(play(stimulus), (starts + 0.05) ** 2, rtol=1e-6)
    np.testing.assert_allclose(play(stimulus, 0, True), starts**2, rtol=1e-6)


def test_stimuli_add_up_in_a_run(engine):
    stimuli = {
        "pulse": Pulse(2.0, 0.33, 0.25, 4.0, weights=[1, 0, 0, 0]),
        "wave": Sinusoid(1.0, 50.0, onto="x", weights=[0, 1, 0, 0]),
        "ramp": Function(lambda t: t, weights=[0, 0, 1, 0]),
        "tape": Sampled([1.0, 2.0, 4.0], 0.75, weights=[0, 0, 0, 1]),
    }
    net = jd.Network({"nodes": jd.Population(jd.models.Linear(0.0), 4, stimuli=stimuli)})
    area = jax.jit(lambda net: jd.simulate(net, 10.0, engine=engine).state["x"])(net)
    np.testing.assert_allclose(area, [3 * 0.5, 20 / np.pi, 50.0, 7 * 0.75], rtol=1e-5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Pulse(1.0, 0.0, -1.0), "Pulse.width"),
        (lambda: Pulse(1.0, 0.0, 1.0, 0.0), "Pulse.period.*None for a single"),
        (lambda: Pulse([1.0, 2.0], 0.0, 1.0), "Pulse.amplitude.*weights"),
        (lambda: Pulse(1.0, np.nan, 1.0), "Pulse.start.*NaN"),
        (lambda: Sinusoid(1.0, "40"), "Sinusoid.frequency"),
        (lambda: Sampled(np.ones((3, 2)), 1.0), "Sampled.values.*inputs"),
        (lambda: Sampled([1.0], 0.0), "Sampled.period"),
        (lambda: Function(np.ones(3)), "Sampled"),
        (lambda: play(Function(lambda t: t * jnp.ones(3))), "one number.*weights"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_set_checks_as_the_constructor_does():
    nodes = jd.Population(jd.models.Linear(), 2, stimuli=Pulse(1.0, 0.0, 1.0, 5.0))
    with pytest.raises(ValueError, match=r"Pulse\.period"):
        jd.Network({"nodes": nodes}).set({"stimulus.period": 0.0})

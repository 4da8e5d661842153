"""Every stimulus is as exact after 40 minutes of a float32 run as at its start."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.stimuli import Function, Pulse, Sampled, Sinusoid, Step

LATE = 24_000_000
TIMES = (LATE + np.arange(100) + 0.5) * 0.1


class Chirp(jd.stimuli.AbstractStimulus):
    start: float

    def waveform(self, step):
        return jnp.sin((step.time - self.start) ** 2 / 10)


@eqx.filter_jit
def steps(placed, first, at_start):
    value = jax.vmap(lambda index: placed._value(Step(index, 0.1, at_start)))
    return jax.lax.map(value, first + jnp.arange(100).reshape(2, 50)).ravel()


def play(stimulus, first=LATE, at_start=False):
    """100 steps of 0.1 ms, in a loop, with the stimulus's arrays converted to float32."""
    return steps(stimulus._placed("stimulus", ["a"]), np.array(first, np.int32), at_start)


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("offset", [0.1, 0.25, 0.3, 0.63])
def test_times_late_in_a_run(offset, at_start):
    for build in (lambda t: Pulse(1.0, t, 1.0, 3.0), lambda t: Sampled([1.0, 3.0, 2.0], 0.7, t)):
        early = play(build(offset), 0, at_start)
        np.testing.assert_allclose(play(build(2.4e6 + offset), LATE, at_start), early, atol=1e-4)


def test_a_width_a_period_and_a_frequency_keep_their_digits():
    np.testing.assert_allclose(play(Pulse(1.0, 0.0, 2.4e6 + 0.3)), np.arange(100) < 3, atol=1e-4)
    phases = (TIMES[:, None] + np.linspace(-0.05, 0.05, 1001)) % 7.777
    np.testing.assert_allclose(play(Pulse(1.0, 0.0, 2.0, 7.777)), (phases < 2).mean(1), atol=0.01)
    expected = np.sin(2 * np.pi * 40.123e-3 * TIMES)
    np.testing.assert_allclose(play(Sinusoid(1.0, 40.123)), expected, atol=1e-4)


def test_a_users_waveform_late_in_a_run():
    sine = Function(lambda t: jnp.sin(2 * jnp.pi * 0.2 * t))
    np.testing.assert_allclose(play(sine), np.sin(2 * np.pi * 0.2 * TIMES), atol=1e-6)
    for start in (2.4e6 + 0.1, np.array(2.4e6 + 0.1)):
        expected = np.sin((TIMES - start) ** 2 / 10)
        np.testing.assert_allclose(play(Chirp(start)), expected, atol=1e-6)


def test_batched_gradients_through_float64():
    def total(a):
        return play(Function(lambda t: jnp.sinc(a * (t - 2.4e6)) + jax.nn.relu(a))).sum()

    def exact(a):
        return (np.sinc(a * (TIMES - 2.4e6)) + a).sum()

    expected = [(exact(a + 1e-6) - exact(a - 1e-6)) / 2e-6 for a in (0.25, 0.5)]
    found = jax.jit(jax.vmap(jax.grad(total)))(jnp.array([0.25, 0.5]))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_function_that_needs_float32_runs_early_and_is_refused_late():
    level = jnp.float32(2.0)
    switch = Function(lambda t: jax.lax.cond(t > 5, lambda: level, lambda: 0.0))
    np.testing.assert_array_equal(play(switch, 0), 2.0 * (np.arange(100) >= 50))
    pieces = Function(lambda t: jnp.piecewise(t, [t > 5], [2.0, 0.0]))
    np.testing.assert_array_equal(play(pieces, 0), play(switch, 0))
    with pytest.raises(RuntimeError, match="tell the steps apart"):
        play(switch).block_until_ready()


@pytest.mark.slow
def test_a_whole_run_is_the_same_40_minutes_in():
    def drive(after):
        sine = Function(lambda t: jnp.sin(2 * jnp.pi * 0.2 * t))
        stimuli = {"sine": sine, "pulse": Pulse(1.0, after + 0.3, 1.0)}
        cells = jd.Population(jd.models.Linear(), 1, stimuli=stimuli)
        net = jd.Network({"cells": cells}, monitors={"drive": jd.monitors.Sample("drive")})
        return jd.simulate(net, 20.0, transient=after)["drive"].values

    np.testing.assert_allclose(drive(2.4e6), drive(0.0), atol=1e-5)


def test_a_traced_start_is_refused_where_float32_blurs_it():
    pulse = Pulse(1.0, 2.4e6 + 0.1, 1.0)._placed("pulse", ["a"])
    checked = eqx.filter_jit(lambda pulse: pulse._checked_start("pulse", 0.1).start)
    assert checked(pulse) == np.float32(2.4e6)
    with pytest.raises(RuntimeError, match="traced float32"):
        checked(eqx.tree_at(lambda p: p.start, pulse, np.array(2.4e6 + 0.6))).block_until_ready()

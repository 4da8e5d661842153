"""Everything that the future depends on is in the state, and noise follows the key and the step."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxdelay as jd
from jaxdelay._base import _programs
from jaxdelay.engines import EngineBlocks

xla_is_slow = pytest.mark.parametrize(
    "engine", ["fused", pytest.param("xla", marks=pytest.mark.slow)]
)


def in_pieces(net, state, durations, engine="auto"):
    runs = []
    for duration in durations:
        runs.append(jd.simulate(net, duration, state=state, engine=engine))
        state = runs[-1].state
    return runs


def assert_joins_up(pieces, whole):
    for name in whole:
        for part in ("values", "times"):
            joined = np.concatenate([getattr(piece[name], part) for piece in pieces])
            np.testing.assert_array_equal(joined, getattr(whole[name], part), err_msg=name)
    assert eqx.tree_equal(pieces[-1].state, whole.state)


@pytest.mark.parametrize(
    "durations",
    [[20.0] * 10, [0.1, 199.9], pytest.param([0.0, 3.3, 0.2, 116.5, 80.0], marks=pytest.mark.slow)],
    ids=["even", "one step", "odd"],
)
def test_splitting_a_noisy_run_changes_no_bit(net, key, engine, durations):
    whole = jd.simulate(net, 200.0, key=key, engine=engine)
    assert_joins_up(in_pieces(net, net.init(key=key), durations, engine), whole)


@xla_is_slow
def test_the_size_of_a_block_changes_no_bit(net, key, engine, monkeypatch):
    whole = jd.simulate(net, 200.0, key=key, engine=engine)
    lengths = []
    monkeypatch.setattr(EngineBlocks, "block_length", lambda *_: lengths.append(37) or 37)
    _programs._program.cache_clear()
    assert_joins_up([jd.simulate(net, 200.0, key=key, engine=engine)], whole)
    _programs._program.cache_clear()
    assert lengths


def test_a_transient_is_a_first_piece_that_is_not_recorded(net, key):
    inputs = np.random.default_rng(0).normal(size=(233, 5))
    run = jd.simulate(net, 20.0, key=key, transient=3.3, inputs={"drive": inputs})
    whole = jd.simulate(net, 23.3, key=key, inputs={"drive": inputs})
    for name in run:
        is_late = whole[name].times > 3.3
        np.testing.assert_array_equal(run[name].times, whole[name].times[is_late])
        np.testing.assert_array_equal(run[name].values, whole[name].values[is_late])
    assert eqx.tree_equal(run.state, whole.state)
    assert run.state.time == pytest.approx(23.3)


def test_keys_give_different_runs_and_one_key_repeats(net, key):
    def theta(**start):
        return np.asarray(jd.simulate(net, 20.0, **start)["theta"].values)

    other, warm = jax.random.key(1), jd.simulate(net, 20.0, key=key).state
    assert (net.init(key=key)["theta"] != net.init(key=other)["theta"]).all()
    assert (theta(key=key) != theta(key=other)).all()
    assert (theta(state=warm, key=key) != theta(state=warm, key=other)).all()
    np.testing.assert_array_equal(theta(key=key), theta(key=jax.random.PRNGKey(0)))
    np.testing.assert_array_equal(theta(state=warm), theta(state=warm, key=key))


def test_a_monitor_that_replaces_another_starts_with_an_empty_window(net, build, key):
    state = jd.simulate(net, 0.1, key=key).state
    other = build(monitors={"mean": jd.monitors.Average("drive", period=2.0)})
    run = jd.simulate(other.set(gain=0.0), 2.0, state=state, engine="xla")
    np.testing.assert_array_equal(run["mean"].values, np.zeros((1, 5)))


def test_times_stay_exact_after_hours(net, key):
    late = eqx.tree_at(lambda state: state.step, net.init(key=key), np.int32(2_000_000_000))
    times = jd.simulate(net, 20.0, state=late)["theta"].times
    assert isinstance(times, np.ndarray)
    np.testing.assert_array_equal(times, 2e8 + np.arange(1, 21))


def test_the_clock_never_overflows(net, key):
    late = eqx.tree_at(lambda state: state.step, net.init(key=key), np.int32(2**31 - 100))

    def go_on(state):
        return jd.simulate(net, 20.0, state=state).state["theta"]

    for function in (go_on, eqx.filter_jit(go_on)):
        with pytest.raises(Exception, match="the clock overflows"):
            jax.block_until_ready(function(late))


def walkers(**sizes):
    """Populations that only add up their noise."""
    model = jd.models.SupHopf(a=0.0, omega=0.0, cubic=0.0)
    nodes = {name: jd.Population(model, size, noise=0.5) for name, size in sizes.items()}
    return jd.Network(nodes, dt=0.25, monitors={v: jd.monitors.Sample(f"a.{v}") for v in "xy"})


def walk(net, key, engine):
    state = net.init(key=key, initial={"a.x": 0.0, "a.y": 0.0})
    run = jd.simulate(net, 100.0, state=state, engine=engine)
    return jnp.diff(jnp.stack([run[v].values for v in "xy"]), axis=1, prepend=0)


def test_noise_is_white_with_sigma_for_each_root_of_a_ms(key):
    draws = np.asarray(walk(walkers(a=50), key, "fused")) / (0.5 * np.sqrt(0.25))
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    for axis in range(3):
        assert abs((draws * np.roll(draws, 1, axis)).mean()) < 0.025
    # Any stretch that repeated another would show in the autocorrelation at its distance.
    spectra = abs(np.fft.rfft(draws, axis=1)) ** 2
    assert abs(np.fft.irfft(spectra.mean((0, 2)))[1:]).max() < 0.03 * 400


def test_noise_ignores_the_engine_the_batch_and_other_nodes(key):
    alone = walk(walkers(a=50), key, "fused")
    crowded = walkers(a=53, A=7)
    keys = jnp.stack([jax.random.key(1), key])
    batch = jax.vmap(lambda key: walk(crowded, key, "xla"))(keys)
    np.testing.assert_allclose(batch[1, ..., :50], alone, rtol=0, atol=1e-5)
    with jax.enable_x64(True):
        np.testing.assert_allclose(walk(walkers(a=50), key, "fused"), alone, rtol=0, atol=1e-4)


@xla_is_slow
def test_float32_keeps_40_hz_for_ten_minutes(engine):
    node = jd.Population(jd.models.Kuramoto(omega=2 * np.pi * 0.040), 1)
    net = jd.Network({"node": node}, monitors={"theta": jd.monitors.Sample("theta", period=5.0)})
    theta = jd.simulate(net, 1000.0, transient=599_000.0, engine=engine)["theta"]
    assert theta.values.dtype == np.float32
    slope, _ = np.polyfit(theta.times, np.unwrap(np.asarray(theta.values[:, 0], float)), 1)
    assert 1000 * slope / (2 * np.pi) == pytest.approx(40, abs=0.001)


def test_the_average_of_a_phase_is_circular(net, key):
    # The phases pass 2 pi in the middle of the first window.
    state = net.init(key=key, initial={"theta": -0.25})
    run = jd.simulate(net.set(gain=0.0, noise=0.0), 20.0, state=state)
    np.testing.assert_allclose(run["mean"].values[0], 0.0125, atol=1e-5)

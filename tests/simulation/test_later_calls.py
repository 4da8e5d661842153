"""What makes first and later calls cheap changes no result."""

import subprocess
import sys
import zlib
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
import scipy

import jaxdelay as jd
from jaxdelay._base._values import is_traced
from jaxdelay.lowering import _cache, lower
from jaxdelay.noise import _draws, _poisson


def lags(net, state):
    taps = checked_lags(net, state)["edges"]
    return np.vstack([taps.lags, taps.weights])


def checked_lags(net, state):
    return lower(net, state).taps


def test_new_values_compile_nothing(net, key, caplog):
    first = jd.simulate(net, 20.0, key=key)
    with jax.log_compiles():
        for values in ({"gain": 0.1}, {"speed": 4.0}, {"omega": 0.3}, {"noise": 0.1}):
            other = jd.simulate(net.set(values), 20.0, key=key)
            jd.simulate(net.set(values), 20.0, state=first.state)
            assert not np.array_equal(other.state["theta"], first.state["theta"])
        again = jd.simulate(net, 20.0, key=key)
    assert "Compiling" not in caplog.text
    np.testing.assert_array_equal(again.state["theta"], first.state["theta"])


def test_lags_are_kept_only_while_they_hold(build, net, key):
    state = net.init(key=key)
    checked_lags(net, state)
    kept = checked_lags(net.set(gain=0.2), state)["edges"]
    assert checked_lags(net.set(gain=0.1), state)["edges"].lags is kept.lags
    for values in ({"speed": 4.0}, {"dt": 0.2}):
        checked_lags(net, state)
        np.testing.assert_array_equal(lags(net.set(values), state), lags(build(**values), state))
    checked_lags(net, state)
    with jax.enable_x64(True):
        assert checked_lags(net, state)["edges"].weights.dtype == np.float64
    checked_lags(net, state)
    short = eqx.tree_at(lambda state: state.past["nodes"]["theta"], state, np.zeros((3, 5)))
    with pytest.raises(ValueError, match="reach back further"):
        checked_lags(net, short)


def test_an_array_that_is_written_to_is_read_again(net, key):
    state, speed = net.init(key=key), np.array(3.0)
    open_net = eqx.tree_at(lambda net: net.projections["edges"].edges.speed, net, speed)
    checked_lags(open_net, state)
    speed *= 2
    np.testing.assert_array_equal(lags(open_net, state), lags(net.set(speed=6.0), state))


@pytest.mark.parametrize("name", ["gain", "speed"])
def test_no_tracer_is_kept(build, key, name):
    net = build()
    state = net.init(key=key)
    jax.eval_shape(lambda value: checked_lags(net.set({name: value}), state), 3.0)
    assert not is_traced([entry.result for entry in _cache._entries.values()])


@pytest.mark.parametrize(
    ("kind", "is_partitionable"), [("threefry2x32", True), ("threefry2x32", False), ("rbg", True)]
)
def test_draws_are_those_of_jax(kind, is_partitionable):
    @jax.jit
    def both(key):
        folded = jax.random.fold_in(key, np.uint32(zlib.crc32(b"a")))
        twice = jax.random.fold_in(folded, np.uint32(zlib.crc32(b"b")))
        ours = _draws.stream_key(key, "a", "b", 0), _draws.uniform_array(key, "a", (3, 13))
        return ours, (jax.random.bits(twice, (2,)), jax.random.uniform(folded, (3, 13)))

    with jax.threefry_partitionable(is_partitionable):
        jax.tree.map(np.testing.assert_array_equal, *both(jax.random.key(7, impl=kind)))


def test_poisson_noise_takes_the_fewest_terms_that_a_draw_can_reach():
    for terms, mean in _poisson._MEANS.items():
        assert scipy.special.pdtrc(terms, mean) == pytest.approx(2.0**-32, rel=1e-9, abs=0)
        assert jd.noise.Poisson(1.0, 999 * mean)._sized(1.0)._terms == terms


def test_every_public_name_is_there():
    assert all(getattr(jd, name) for name in dir(jd))
    assert not hasattr(jd, "simulat")


@pytest.mark.slow
def test_what_a_run_does_not_need_is_imported_later():
    # JAX refuses the last line once a backend has started, as it would for an array in a module.
    script = (
        "import sys, jax, jaxdelay; print(*sys.modules); from jaxdelay import *;"
        "jax.config.update('jax_num_cpu_devices', 3)"
    )
    root = Path(__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    assert not {f"jaxdelay.{package}" for package in jd._LATER} & set(loaded)

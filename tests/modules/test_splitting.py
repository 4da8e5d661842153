"""Modules keep their kernels beside one that only xla can run. The flat xla run is the truth."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import DT, DURATION, Leaky, alone, assert_close, outcome, rates, stepped

import jaxdelay as jd
from jaxdelay.modules import Module, Pattern, connect

KEY = jax.random.key(0)


def engine_of(system, traced=None, **settings):
    """The engine that a run would take, without compiling it."""
    names = []

    def run(values):
        names.append(jd.simulate(system.set(values), 6.0, key=KEY, **settings).engine)

    jax.eval_shape(run, traced or {})
    return names[0]


def assert_split_and_flat_agree(system, **settings):
    runs = [jd.simulate(system, 24.0, key=KEY, engine=e, **settings) for e in ("auto", "xla")]
    assert [run.engine for run in runs] == ["fused+xla", "xla"]
    assert_close(*((run["y"].values, run.state._named) for run in runs))
    return runs[0]


def test_a_stepper_leaves_the_others_their_kernels():
    assert_split_and_flat_agree(stepped())


def test_a_loaded_system_is_split_as_well(tmp_path):
    jd.save(tmp_path / "system.h5", system := stepped())
    loaded, _ = jd.load(tmp_path / "system.h5", parts=[system])
    assert jax.tree.structure(loaded) == jax.tree.structure(system)
    assert engine_of(loaded) == "fused+xla"


def test_a_short_or_traced_link_keeps_the_run_flat():
    assert engine_of(stepped(delay=7 * DT)) == "xla"
    assert engine_of(stepped(), {"ab.delays": 4.0}) == "xla"


def test_a_long_past_keeps_the_run_flat():
    assert engine_of(stepped().set({"a/edges.max_delay": 200.0})) == "xla"


@pytest.mark.slow
def test_a_short_link_ties_only_its_own_modules():
    system = stepped(extra=True)
    assert_split_and_flat_agree(system.set({"ac.delays": DT}))
    assert engine_of(system.set({"ab.delays": DT})) == "xla"
    assert engine_of(system, {"a/edges.speed": 1.0, "ac.delays": 1.0}) == "fused+xla"
    with pytest.raises(RuntimeError, match="step over whole arrays"):
        engine_of(system, engine="fused")


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"transient": 4.0, "gradient_horizon": 6.0}])
def test_gradients_are_those_of_the_flat_run(settings):
    expected = outcome(stepped(), "xla", **settings)
    assert abs(expected[-1]["a/edges.gain"]) > 1e-4
    assert_close(outcome(stepped(), "auto", **settings), expected)


@pytest.mark.slow
def test_a_split_run_continues_bit_for_bit_and_is_stored(tmp_path):
    system = stepped()
    whole, first = (jd.simulate(system, duration, key=KEY) for duration in (DURATION, 8.5))
    second = jd.simulate(system, 15.0, state=first.state, store=tmp_path / "run.nc")
    assert second.engine == "fused+xla"
    joined = np.concatenate([first["y"].values, second["y"].values])
    np.testing.assert_array_equal(joined, whole["y"].values)


@pytest.mark.slow
def test_forward_mode_works_on_xla():
    def loss(tau, engine):
        run = jd.simulate(stepped().set({"a/nodes.tau": tau}), 12.0, key=KEY, engine=engine)
        return jnp.mean(run["y"].values ** 2)

    assert_close(jax.jacfwd(loss)(4.0, "xla"), jax.grad(loss)(4.0, "auto"))


class Unprintable(Leaky):
    def drift(self, state, inputs):
        return {"x": jax.scipy.special.digamma(3 + jnp.tanh(inputs["drive"])) - state["x"]}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The slower xla engine")
def test_other_obstacles_stay_within_their_module():
    net, variable = alone(Unprintable(), 2), "x"
    ports = {"inputs": {"/b/in[0:2]": "drive"}, "outputs": {"/b/out[0:2]": variable}}
    patterns = {
        "ab": Pattern("/a/out[5,1]", "/b/in[0:2]", 0.8, 4.0),
        "ba": Pattern("/b/out[0:2]", "/a/in[1,0]", -0.6, 4.7),
    }
    modules = {"a": rates("a", 8), "b": Module(net, **ports)}
    assert_split_and_flat_agree(connect(modules, patterns, {"y": jd.monitors.Sample("a/nodes.x")}))

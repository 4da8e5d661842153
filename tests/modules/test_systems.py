import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import DT, Leaky, Mixer, alone, assert_close, loop, pair, rates

import jaxdelay as jd
from jaxdelay.modules import AbstractStepper, Module, Pattern, connect, profile
from jaxdelay.monitors import Sample


class Copy(AbstractStepper):
    variables = ("value", "spikes")
    inputs = ("graded", "hits")

    def step(self, state, inputs, dt):
        return {"value": inputs["graded"], "spikes": inputs["hits"]}


@pytest.mark.parametrize("names", ["abc", "cba"])
def test_what_is_written_in_one_step_is_read_in_the_next(names):
    modules = {
        name: Module(
            alone(Copy(), 2),
            inputs={f"/{name}/in[0:2]": "graded"},
            outputs={f"/{name}/out[1,0]": ("value", [1, 0])},
            spike_inputs={f"/{name}/hit[0:2]": "hits"},
            spike_outputs={f"/{name}/fire[0:2]": "nodes"},
        )
        for name in names
    }
    first, second, third = names
    patterns = {
        start + end: Pattern(f"/{start}/[out,fire][0:2]", f"/{end}/[in,hit][1,0]", 2.0, delay)
        for start, end, delay in ((first, second, None), (second, third, 3 * DT))
    }
    kinds = ("out", "fire")
    monitors = {name + kind: Sample(f"/{name}/{kind}[0:2]") for name in names for kind in kinds}
    pulse = np.zeros((7, 2))
    pulse[1, 0] = 1
    inputs = {f"{first}/nodes.graded": pulse, f"{first}/nodes.hits": pulse}
    run = jd.simulate(connect(modules, patterns, monitors), 7 * DT, inputs=inputs)
    for kind in kinds:
        np.testing.assert_array_equal(run[first + kind].values, pulse)
        np.testing.assert_array_equal(run[second + kind].values, 2 * np.roll(pulse, 1, (0, 1)))
        np.testing.assert_array_equal(run[third + kind].values, 4 * np.roll(pulse, 4, 0))
    assert run["aout"].labels == ("/a/out[0]", "/a/out[1]")


def test_a_graded_link_is_held_through_heuns_step(engine):
    modules = {
        name: Module(
            alone(Leaky(tau=tau), 1), inputs={f"/{name}/in": "drive"}, outputs={f"/{name}/out": "x"}
        )
        for name, tau in (("a", 2.0), ("b", 5.0))
    }
    pattern = Pattern("/a/out", "/b/in", 2.0) + Pattern("/b/out", "/a/in", -1.0, 2.5 * DT)
    system = connect(modules, {"loop": pattern}, {"b": Sample("/b/out"), "in": Sample("/b/in")})
    start = system.init(initial={"a/nodes.x": 1.0, "b/nodes.x": -0.5})
    run = jd.simulate(system, 20 * DT, state=start, engine=engine)

    rows, tau = [np.array([1.0, -0.5])] * 3, np.array([2.0, 5.0])
    for _ in range(20):
        x, goal = rows[-1], np.tanh([-(rows[-2][1] + rows[-3][1]) / 2, 2 * rows[-1][0]])
        guess = x + DT * (goal - x) / tau
        rows.append(x + DT * (2 * goal - x - guess) / (2 * tau))
    np.testing.assert_allclose(run["b"].values[:, 0], np.array(rows)[3:, 1], atol=1e-6)
    np.testing.assert_allclose(run["in"].values[:, 0], 2 * np.array(rows)[2:-1, 0], atol=1e-6)


def test_spikes_and_noise_are_those_of_a_network_with_the_same_edges():
    cells = jd.Population(jd.neurons.LIF(tau=3.0, v_rest=1.1, v_threshold=1.0), 3, noise=0.2)
    net = jd.Network({"cells": cells}, monitors={"spikes": jd.monitors.Spikes("cells")}, dt=DT)
    modules = {
        "a": Module(net, spike_outputs={"/a[0:3]": "cells"}),
        "b": Module(net, spike_inputs={"/b[0:3]": "v"}),
    }
    system = connect(modules, {"ab": Pattern("/a[2,0]", "/b[0:2]", 0.4, [0.5, 2.0])})
    edges, synapse = jd.Edges([2, 0], [0, 1], 0.4, [0.5, 2.0]), jd.synapses.Static
    flat = jd.Network(
        {"a/cells": cells, "b/cells": cells},
        {"ab": jd.Projection("a/cells", "b/cells", edges, synapse(before_threshold=True))},
        {f"{name}/spikes": jd.monitors.Spikes(f"{name}/cells") for name in "ab"},
        dt=DT,
    )
    found, expected = (
        jd.simulate(each, 50.0, key=jax.random.key(0), engine="xla")["b/spikes"].raster
        for each in (system, flat)
    )
    assert expected.sum() > 20
    np.testing.assert_array_equal(found, expected)


def test_a_source_of_spikes_passes_on_what_its_ports_get(engine):
    modules = {
        "a": Module(alone(jd.neurons.SpikeTimes([1.0], [0]), 1), spike_outputs={"/a": "nodes"}),
        "b": Module(alone(jd.neurons.SpikeTimes(), 1), spike_inputs={"/b": "nodes"}),
    }
    system = connect(modules, {"ab": Pattern("/a", "/b")}, {"b": jd.monitors.Spikes("/b")})
    assert jd.simulate(system, 3.0, engine=engine)["b"].times.tolist() == [1.0 + DT]


@pytest.mark.slow
def test_a_system_continues_and_is_saved_like_a_network(tmp_path):
    system, key = loop(), jax.random.key(0)
    whole, first = (jd.simulate(system, duration, key=key) for duration in (12.0, 6.0))
    jd.save(tmp_path / "system.h5", system, first.state)
    loaded, state = jd.load(tmp_path / "system.h5", parts=[Leaky, Mixer])
    second = jd.simulate(loaded, 6.0, state=state)
    np.testing.assert_array_equal(second["y"].values, whole["y"].values[4:])


@pytest.mark.slow
def test_a_gradient_across_modules_matches_finite_differences(x64):
    system = pair()

    def loss(values):
        net = system.set({"a/nodes.tau": values[0], "ab.delays": values[1]})
        return jnp.sum(jd.simulate(net, 15.0, key=jax.random.key(0))["y"].values ** 2)

    at = np.array([4.0, 1.7])
    slopes = [(loss(at + step) - loss(at - step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert_close(jax.grad(loss)(at), np.array(slopes))


@pytest.mark.slow
def test_a_system_without_a_placement_exchanges_nothing():
    report = profile(pair(), 10.0, key=jax.random.key(0), engine="xla")
    assert (report.compute_time > 0).all()
    assert report["bytes"].values.tolist() == [0, 0]
    assert report.exchanges == 0


def test_a_monitor_needs_ports_of_one_quantity():
    with pytest.raises(ValueError, match="belong to 3 quantities"):
        connect({"a": rates("a")}, monitors={"all": Sample("/a/*")})


def test_a_step_must_return_every_variable():
    class Short(AbstractStepper):
        variables = ("x",)

        def step(self, state, inputs, dt):
            return {"x": state["x"][1:]}

    with pytest.raises(ValueError, match=r"Short.step` gives \{'x': \(2,\)\}"):
        jd.Population(Short(), 3)


def test_a_wrapped_phase_is_not_interpolated_on_a_link():
    def heard(delay, wrap=True):
        clock = Module(alone(jd.models.Kuramoto(1 / DT, wrap=wrap), 1), outputs={"/a": "theta"})
        modules = {"a": clock, "b": Module(alone(Leaky(), 1), inputs={"/b": "drive"})}
        system = connect(modules, {"p": Pattern("/a", "/b", delays=3 * DT)}, {"b": Sample("/b")})
        start = system.init(initial={"theta": 0.0})
        run = jd.simulate(system.set({"p.delays": delay}), 15 * DT, state=start, engine="xla")
        return run["b"].values[4:, 0]

    np.testing.assert_allclose(np.diff(heard(2 * DT)) % (2 * np.pi), 1, atol=1e-5)
    np.testing.assert_allclose(np.diff(heard(2.5 * DT, wrap=False)), 1, atol=1e-5)
    with pytest.raises(ValueError, match=r"'p' carries a phase.*wrap=False"):
        heard(2.5 * DT)
    with pytest.raises(RuntimeError, match="'p' carries a phase"):
        jax.block_until_ready(jax.jit(heard)(2.5 * DT))

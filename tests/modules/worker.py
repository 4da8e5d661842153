"""One process of a test: `python worker.py task coordinator processes rank`."""

import os
import pickle
import signal
import sys
import threading
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from systems import DURATION, alone, assert_close, loop, outcome, pair, stepped

import jaxdelay as jd
from jaxdelay._base import _programs
from jaxdelay.modules import Module, Pattern, connect, place, profile

# A whole number of windows compiles one window, and 23.5 ms also a shorter last one.
WHOLE = 24.0


def apart(system, **settings):
    count = jax.device_count()
    names = sorted({name.partition("/")[0] for name in system.populations})
    return place(
        system, dict(zip(names, [0, count - 1, 1 % (count - 1)], strict=False)), **settings
    )


def gradient():
    found = outcome(apart(loop()), "xla", duration=WHOLE)
    Path(f"outcome-{jax.process_index()}").write_bytes(pickle.dumps(found))


def kernels():
    system = pair()
    assert_close(outcome(apart(system), "fused"), outcome(system, "xla"))
    system = loop()
    assert_close(outcome(apart(system), "auto"), outcome(system, "xla"))


def neurons():
    """A spiking kernel keeps the past of a graded port that only another device reads."""
    net = alone(jd.neurons.LIF(tau=3.0, v_rest=1.1, v_threshold=1.0), 3, noise=0.2)
    modules = {
        "a": Module(net, inputs={"/a/in[0:3]": "drive"}, spike_outputs={"/a/out[0:3]": "nodes"}),
        "b": Module(net, spike_inputs={"/b/in[0:3]": "v"}, outputs={"/b/out[0:3]": "v"}),
    }
    patterns = {
        "ab": Pattern("/a/out[2,0,1]", "/b/in[0:3]", 0.3, [2.0, 3.0, 2.5]),
        "ba": Pattern("/b/out[0:3]", "/a/in[0:3]", 0.5, 3.2),
    }
    system, key = (
        connect(modules, patterns, {"v": jd.monitors.Sample("/b/out/*")}),
        jax.random.key(0),
    )
    found = jd.simulate(apart(system), WHOLE, key=key, engine="fused")
    expected = jd.simulate(system, WHOLE, key=key, engine="xla")
    assert_close(*((run["v"].values, run.state.variables) for run in (found, expected)))


def plasticity():
    """The device with fewer synapses has them padded to the other's number."""

    def module(count):
        rng = np.random.default_rng(count)
        edges = jd.Edges(*rng.integers(5, size=(2, count)), 0.2, rng.uniform(1, 6, count))
        cells = jd.neurons.LIF(v_rest=rng.uniform(1, 2, 5), tau=5.0, v_reset=0.0, v_threshold=1.0)
        loop = jd.Projection("cells", "cells", edges, jd.synapses.STDP())
        net = jd.Network({"cells": jd.Population(cells, 5)}, {"loop": loop}, {}, dt=1.0)
        return jd.modules.Module(net)

    system = jd.modules.connect({"a": module(9), "b": module(15)}, {})
    whole, placed = (
        jd.simulate(net, 60.0, engine="xla").state
        for net in (system, place(system, {"a": 0, "b": 1}))
    )
    for name in "a/loop.weight", "b/loop.weight":
        assert np.ptp(whole[name]) > 0.01
        np.testing.assert_allclose(placed[name], whole[name], rtol=1e-5)


def memory():
    """Four equal modules need a quarter of the memory on each device, by XLA's analysis."""
    rng, size, count = np.random.default_rng(0), 2000, 100_000
    modules, patterns = {}, {}
    for name, after in zip("abcd", "bcda", strict=True):
        edges = jd.Edges(*rng.integers(size, size=(2, count)), 1e-3, rng.uniform(1, 50, count))
        link = jd.Projection("nodes", "nodes", edges, jd.couplings.Linear(1.0), max_delay=50.0)
        nodes = {"nodes": jd.Population(jd.models.Linear(), size)}
        net = jd.Network(nodes, {"own": link}, {"x": jd.monitors.Sample("x", 10.0)})
        ports = {f"/{name}/in": ("drive", [0])}, {f"/{name}/out": ("x", [0])}
        modules[name] = Module(net, inputs=ports[0], outputs=ports[1])
        patterns[name + after] = Pattern(f"/{name}/out", f"/{after}/in", 0.1, 5.0)
    system, program, needs = connect(modules, patterns), _programs._program, []

    def bytes_of(compiled):
        sizes = compiled.memory_analysis()
        return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes

    def measured(function, frame):
        def call(arrays):
            if function.__name__ == "_run":
                needs.append(bytes_of(program(function, frame).lower(arrays).compile()))
            return program(function, frame)(arrays)

        return call

    placed = place(system, dict(zip("abcd", range(4), strict=True)))
    _programs._program = measured
    runs = [jd.simulate(x, 20.0, key=jax.random.key(0)) for x in (system, placed)]
    assert needs[1] < 0.35 * needs[0], needs
    assert_close(*((run["c/x"].values, run.state.variables) for run in runs))


def continuing():
    flat, key = loop(), jax.random.key(0)
    placed = apart(flat)
    drive = np.random.default_rng(0).normal(size=(47, 3))

    def run(system, duration, rows, **start):
        inputs = {"a/nodes.drive": drive[rows]}
        return jd.simulate(system, duration, inputs=inputs, engine="xla", **start)

    whole = run(placed, DURATION, slice(None), key=key)
    first = run(placed, 8.5, slice(17), key=key)
    second = run(placed, 15.0, slice(17, None), state=first.state)
    for name in ("x", "y", "heard"):
        joined = np.concatenate([first[name].values, second[name].values])
        np.testing.assert_array_equal(joined, whole[name].values)
    for other in (flat, place(flat, {"a": 1, "b": 1, "c": 0}, window=0.5)):
        moved = run(other, 15.0, slice(17, None), state=first.state)
        assert_close(moved["y"].values, second["y"].values)
        np.testing.assert_array_equal(moved["spikes"].steps, second["spikes"].steps)


def horizon():
    flat = pair()
    placed = apart(flat)
    settings = {"transient": 4.0, "gradient_horizon": 6.0, "duration": WHOLE}
    assert_close(outcome(placed, "xla", **settings), outcome(flat, "xla", **settings))


def delays():
    flat, key = loop(), jax.random.key(0)
    placed = place(flat, {"a": 0, "b": 1, "c": 0}, window=1.0)

    def loss(system, name, delay):
        run = jd.simulate(system.set({name: delay}), WHOLE, key=key, engine="xla")
        return jnp.mean(run["y"].values ** 2)

    graded = place(pair(), {"a": 0, "b": 1}, window=1.0), pair()
    slopes = [jax.grad(loss, 2)(system, "ab.delays", 1.7) for system in graded]
    assert abs(slopes[1]) > 1e-5, slopes
    assert_close(*slopes)
    assert_close(loss(placed, "bc.delays", 0.5), loss(flat, "bc.delays", 0.5))


def spike_delays():
    """Windows of 12 steps shrink to 8 for the gradient, and to 1 where it looks further back."""
    flat = loop().set({"ab/0.delays": 6.0, "ab/1.delays": 6.0, "ca.delays": 6.5, "bc.delays": 9.0})
    placed, delays = apart(flat, window=6.0), jnp.array([6.0, 8.4, 6.6])

    def loss(delays, system):
        system = system.set({"bc.delays": delays})
        run = jd.simulate(system, WHOLE, key=jax.random.key(0), engine="xla")
        return 1000 * jnp.mean(run["y"].values ** 2)

    for width in (0.0, 2.0):
        found, expected = (
            jax.value_and_grad(loss)(delays, system.set({"bc.gradient_width": width}))
            for system in (placed, flat)
        )
        assert (abs(expected[1]) > 1e-3).all(), expected
        assert_close(found, expected)


def parts():
    """The first device holds a stepper and a module that keeps its kernels."""
    flat, key = stepped(extra=True), jax.random.key(0)
    placed = place(flat, {"a": 0, "b": 0, "c": 1})
    assert_close(outcome(placed, "auto"), outcome(flat, "xla"))
    whole = place(flat, {"a": 0, "b": 0, "c": 0})
    assert jd.simulate(whole, 4.0, key=key).engine == "fused+xla"

    mesh = jax.sharding.Mesh(jax.devices(), "devices")
    grid, settings = {"a/nodes.tau": [2.0, 3.0, 5.0]}, {"key": key, "progress": False}

    def last(engine):
        return lambda net, key: jd.simulate(net, 12.0, key=key, engine=engine)["y"].values[-1]

    found = jd.sweep(last("auto"), flat, grid, mesh=mesh, **settings)
    assert_close(found.values, jd.sweep(last("xla"), flat, grid, **settings).values)


def guards():
    placed = place(loop(), {"a": 0, "b": 1, "c": 0}, window=1.0)

    def loss(name, delay):
        run = jd.simulate(placed.set({name: delay}), 3.0, key=jax.random.key(0), engine="xla")
        return run["y"].values.sum()

    for name in ("ab/0.delays", "bc.delays"):
        with pytest.raises(Exception, match="shorter than the window"):
            jax.jit(loss, static_argnums=0)(name, 0.5).block_until_ready()
        print(name, "is refused", flush=True)


def batches():
    system, key = pair(), jax.random.key(0)
    mesh = jax.sharding.Mesh(jax.devices(), "devices")
    seen = set()

    def power(net, key):
        return jnp.mean(jd.simulate(net, 6.0, key=key)["y"].values ** 2)

    def noted(net, key):
        jax.debug.callback(lambda k: seen.add(int(k)), jax.lax.axis_index("jaxdelay_devices"))
        return power(net, key)

    grid, settings = {"ab.delays": np.linspace(2.2, 4, 7)}, {"key": key, "progress": False}
    expected = jd.sweep(power, system, grid, **settings).values
    assert_close(jd.sweep(noted, system, grid, mesh=mesh, **settings).values, expected)
    assert len(seen) == jax.local_device_count()
    assert_close(jd.sweep(power, apart(system), grid, **settings).values, expected)

    starts = [system.set({"a/nodes.tau": tau}) for tau in (2.0, 3.0, 5.0)]
    free, settings = {"a/nodes.tau": jd.Positive()}, settings | {"steps": 3}
    expected = [fit.losses for fit in jd.fit(power, starts, free, **settings)]
    assert_close([f.losses for f in jd.fit(power, starts, free, mesh=mesh, **settings)], expected)
    assert_close(jd.fit(power, apart(starts[0]), free, **settings).losses, expected[0])
    with pytest.raises(ValueError, match="is placed"):
        jd.sweep(power, apart(system), grid, mesh=mesh)


def fits():
    """Repeats, and examples under a loss that is no mean over them. Neither divides evenly."""
    net, mesh = pair(), jax.sharding.Mesh(jax.devices(), "devices")
    drives = np.random.default_rng(0).normal(size=(9, 12, 3))

    def last(net, key, drive=None):
        inputs = None if drive is None else {"a/nodes.drive": drive}
        return jd.simulate(net, 6.0, key=key, inputs=inputs)["y"].values[-1]

    def power(net, key):
        values = last(net, key)
        return jnp.sum(values**2), {"values": values}

    def variance(net, key, drives):
        keys = jax.random.split(key, len(drives))
        return jax.vmap(last, (None, 0, 0))(net, keys, drives).var(0).sum()

    free = {"a/nodes.tau": jd.Positive(), "ab.weights": jd.Unbounded()}
    settings = {"key": jax.random.key(0), "steps": 3, "optimizer": optax.sgd(3.0)}
    for loss, batch in ((power, {"repeats": 5}), (variance, {"data": drives, "batch_size": 5})):
        found, expected = (
            jd.fit(loss, net, free, mesh=each, progress=False, **batch, **settings)
            for each in (mesh, None)
        )
        assert abs(expected.values["a/nodes.tau"] - 4.0) > 1e-2, expected.values
        assert_close(*((fit.losses, fit.values, fit.metrics) for fit in (found, expected)))
    with pytest.warns(UserWarning, match="no batch to share out"):
        jd.fit(power, net, free, mesh=mesh, progress=False, **settings)


def timing():
    report = profile(apart(loop()), WHOLE, key=jax.random.key(0), engine="xla")
    assert report.module.values.tolist() == ["a", "b", "c"]
    # Only wired ports travel, and one that fans out does so once. Two devices keep a beside c.
    ports = [2 * (jax.device_count() > 2), 3, 3]
    assert report["bytes"].values.tolist() == [4 * 48 * count for count in ports]
    assert (report.exchanges, report.window) == (12, 2.0)
    assert (report.compute_time > 0).all()
    assert (report.exchange_time > 0).values.tolist() == [count > 0 for count in ports]
    assert_close(report.throughput.values[1], (report["bytes"] / report.exchange_time).values[1])


def dying():
    system = apart(pair())
    run = jd.simulate(system, 2000.0, key=jax.random.key(0), engine="xla")
    print("running", flush=True)
    if jax.process_index() == int(os.environ["VICTIM"]):
        threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGKILL)).start()
    while True:
        run = jd.simulate(system, 2000.0, state=run.state, engine="xla")


if __name__ == "__main__":
    task, address, processes, rank = sys.argv[1:]
    jax.config.update("jax_numpy_rank_promotion", "raise")
    warnings.filterwarnings("error", "`mesh` has no batch")
    if int(processes) > 1:
        jax.distributed.initialize(
            address,
            int(processes),
            int(rank),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=20 if task == "dying" else 100,
        )
    globals()[task]()

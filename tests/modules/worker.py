"""One process of a test: `python worker.py task coordinator processes rank`."""

import os
import pickle
import signal
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import DURATION, alone, assert_close, loop, outcome, pair

import jaxdelay as jd
from jaxdelay.modules import Module, Pattern, connect, place, profile

# A whole number of windows compiles one window, and 23.5 ms also a shorter last one.
WHOLE = 24.0


def apart(system):
    count = jax.device_count()
    names = sorted({name.partition("/")[0] for name in system.populations})
    return place(system, dict(zip(names, [0, count - 1, 1 % (count - 1)], strict=False)))


def gradient():
    found = outcome(apart(loop()), "xla", duration=WHOLE)
    Path(f"outcome-{jax.process_index()}").write_bytes(pickle.dumps(found))


def kernels():
    system = pair()
    assert_close(outcome(apart(system), "fused"), outcome(system, "xla"))
    system = loop()
    assert_close(outcome(apart(system), "auto"), outcome(system, "xla"))


def neurons():
    """Flat, these mix both kinds of projection. Apart, each keeps its fused kernels."""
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


def guards():
    placed = place(loop(), {"a": 0, "b": 1, "c": 0}, window=1.0)

    def loss(name, delay):
        run = jd.simulate(placed.set({name: delay}), 3.0, key=jax.random.key(0), engine="xla")
        return run["y"].values.sum()

    with pytest.raises(ValueError, match="no gradient there"):
        jax.grad(loss, 1)("bc.delays", 2.0)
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

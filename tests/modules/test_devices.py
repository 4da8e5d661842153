import functools
import pickle
import re
import signal

import jax
import numpy as np
import pytest
from systems import Leaky, assert_close, loop, outcome, pair

import jaxdelay as jd
from jaxdelay.modules import place

FOUR_DEVICES, TWO_PROCESSES = {"devices": 4}, {"processes": 2}
both = pytest.mark.parametrize("setup", [FOUR_DEVICES, TWO_PROCESSES], ids=["devices", "processes"])


@functools.cache
def on_one_device():
    return outcome(loop(), "xla", duration=24.0)


@pytest.mark.parametrize(
    "setup",
    [FOUR_DEVICES, TWO_PROCESSES],
    ids=["devices", "processes"],
)
@pytest.mark.slow
def test_values_spikes_and_gradients_are_those_of_one_device(launch, tmp_path, setup):
    codes, logs = launch("gradient", **setup, meanwhile=on_one_device)
    assert not any(codes), logs
    records, *_, gradient = flat = on_one_device()
    assert records["spikes"].sum() > 10
    assert abs(gradient["a/edges.gain"]) > 1e-3
    for rank in range(len(codes)):
        assert_close(pickle.loads((tmp_path / f"outcome-{rank}").read_bytes()), flat)


@pytest.mark.slow
@both
@pytest.mark.parametrize("task", ["kernels", "batches", "fits", "timing"])
def test_in_one_process_and_in_two(launch, task, setup):
    codes, logs = launch(task, **setup)
    assert not any(codes), "\n".join(logs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task",
    [
        *("continuing", "delays", "spike_delays", "guards", "horizon"),
        *("neurons", "plasticity", "parts", "memory"),
    ],
)
def test_on_four_devices(launch, task):
    codes, logs = launch(task, **FOUR_DEVICES)
    assert not any(codes), logs[0]


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_the_example_recovers_the_frequency(launch, tmp_path, processes):
    codes, logs = launch("example", processes=processes)
    assert not any(codes), "\n".join(logs)
    assert f"Processes: {processes}" in logs[0]
    true, guess, fitted = map(
        float, re.search(r"true (.*), guess (.*), fitted (.*)", logs[0]).groups()
    )
    assert guess < 0.9 * true
    assert fitted == pytest.approx(true, rel=0.02)
    assert (tmp_path / "output" / "modules.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_death_ends_the_other_process(launch, monkeypatch, victim):
    monkeypatch.setenv("VICTIM", str(victim))
    codes, logs = launch("dying", **TWO_PROCESSES, limit=180)
    assert all("running" in log for log in logs), logs
    assert codes[victim] == -signal.SIGKILL
    assert codes[1 - victim] not in (0, -signal.SIGKILL)


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ({"a": 0}, r"leaves out \['b'\]"),
        ({"a": 0, "b": 0, "d": 0}, "no module named 'd'"),
        ({"a": 0, "b": 99}, "JAX_NUM_CPU_DEVICES"),
    ],
)
def test_a_bad_placement_is_refused(devices, message):
    with pytest.raises(ValueError, match=message):
        place(pair(), devices)


@pytest.mark.slow
def test_a_placement_on_one_device_changes_nothing_and_is_not_saved(tmp_path):
    flat, key = pair(), jax.random.key(0)
    placed = place(flat, {"a": 0, "b": 0})
    jd.save(tmp_path / "system.h5", placed)
    loaded, _ = jd.load(tmp_path / "system.h5", parts=[Leaky])
    assert jax.tree.structure(loaded) == jax.tree.structure(place(placed, None))
    runs = [jd.simulate(system, 6.0, key=key, engine="xla") for system in (flat, placed, loaded)]
    for run in runs[1:]:
        np.testing.assert_allclose(run["y"].values, runs[0]["y"].values, rtol=1e-5)

"""What earlier releases wrote must open, and go on, for good. Never write these files again.

Release 0.1.0 wrote `version-1/`. `expected.npz` holds what it gave for the calls in `old_jobs`.
`mixed.h5` holds `store_jobs.mixed()` after 21.5 ms from key 3. `mixed.json` holds the next 21.5 ms,
and the fields that a file of that version may hold of each public class.
"""

import importlib
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr

import jaxdelay as jd
from jaxdelay.store import _journal, _registry

FILES = Path(__file__).parent / "version-1"
MIXED = json.loads((FILES / "mixed.json").read_text())
slow = pytest.mark.slow


@pytest.fixture
def old(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("old_jobs")


@pytest.fixture
def copy_of(tmp_path):
    def copy(name):
        if (FILES / name).exists():
            return shutil.copy(FILES / name, tmp_path / name)
        shutil.copytree(FILES / f"{name}.parts", tmp_path / f"{name}.parts")
        return tmp_path / name

    return copy


@pytest.fixture
def added(monkeypatch):
    """Lists how far a job has come at each piece that it stores."""

    def add(self, arrays, note):
        original(self, arrays, note)
        done.append(note["done"])

    done, original = [], _journal.Journal.add
    monkeypatch.setattr(_journal.Journal, "add", add)
    return done


def assert_as_then(job, found):
    with np.load(FILES / "expected.npz") as file:
        expected = {n.partition(":")[2]: file[n] for n in file if n.startswith(f"{job}:")}
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        # Another processor rounds float32 differently.
        atol = 2e-5 * np.nanmax(abs(values))
        np.testing.assert_allclose(found[name], values, rtol=0, atol=atol, err_msg=name)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["masses", "neurons", pytest.param("system", marks=slow)])
def test_a_saved_state_goes_on(old, name, tmp_path, assert_same):
    net, state = jd.load(FILES / f"{name}.h5", parts=old.OWN)
    assert state.time == 21.5
    assert_as_then(name, old.go_on(net, state))
    jd.save(tmp_path / "again.h5", net, state)
    assert_same(jd.load(tmp_path / "again.h5", parts=old.OWN), (net, state))


@slow
def test_a_mixed_network_goes_on(jobs):
    net, state = jd.load(FILES / "mixed.h5")
    assert (state.time, net.populations["mass"].labels) == (21.5, ("a", "b", "c"))
    found = jobs.outcome(jd.simulate(net, 21.5, state=state, engine="xla"))
    assert found.keys() == MIXED["continuation"].keys()
    for name, values in MIXED["continuation"].items():
        np.testing.assert_allclose(found[name], values, rtol=1e-5, atol=1e-6, err_msg=name)


@slow
def test_a_state_whose_step_was_changed_keeps_its_clock_and_its_noise(old):
    net, state = jd.load(FILES / "retimed.h5")
    run = jd.simulate(net, 4.0, state=state, engine="xla")
    assert_as_then("retimed", old.records(run) | {"times": run["x"].times})


def test_every_part_opens_with_the_defaults_of_its_time():
    net, _ = jd.load(FILES / "parts.h5", parts=[jax.numpy.subtract])
    assert len(net.populations) == 19
    assert (net.dt, net.get("bold.tau_f")) == (0.1, 1.44)


def test_a_network_that_is_now_refused_opens_and_says_why():
    with pytest.warns(UserWarning, match="would now be refused"):
        net, state = jd.load(FILES / "refused.h5")
    assert (net.get("negative.weights"), state["outside.weight"]) == (-6.0, 2.5)


def test_no_stored_class_or_field_has_gone():
    now = {name: set(_registry.field_names(kind)) for name, kind in _registry.classes().items()}
    # The tests above hold a state, which is no longer stored as a class, to its old fields.
    now["State"] = set(MIXED["fields"]["State"])
    gone = {name: set(old) - now.get(name, set()) for name, old in MIXED["fields"].items()}
    assert not {name: fields for name, fields in gone.items() if fields}


@pytest.mark.parametrize(
    ("job", "file", "done"),
    [
        ("sweep", "half-sweep.nc", 8),
        pytest.param("run", "half-run.nc", 1040, marks=slow),
        pytest.param("fit", "half-fit.h5", None, marks=slow),
        pytest.param("sweep", "sweep.nc", None, marks=slow),
        pytest.param("run", "run.nc", None, marks=slow),
        pytest.param("fit", "fit.h5", None, marks=slow),
        pytest.param("run_of_masses", "half-run-of-masses.nc", 2000, marks=slow),
        pytest.param("run_of_neurons", "half-run-of-neurons.nc", 2000, marks=slow),
    ],
)
def test_a_job_goes_on_where_it_was(old, copy_of, added, job, file, done):
    assert_as_then(job, getattr(old, job)(copy_of(file)))
    assert not added if done is None else min(added) > done


@slow
def test_a_sweep_of_both_releases_opens_as_one(old, copy_of):
    path = copy_of("half-sweep.nc")
    old.sweep(path)
    with xr.open_dataset(path) as ours, xr.open_dataset(FILES / "sweep.nc") as theirs:
        xr.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert_as_then("sweep", old.sweep(path))


@slow
def test_a_fit_goes_on_from_its_step_and_gains_validation_metrics(old, copy_of):
    seen = []
    old.fit(copy_of("half-fit.h5"), callback=seen.append)
    assert [len(fit.losses) for fit in seen] == [4, 5, 6, 7, 8]
    assert list(seen[-1].validation) == [0, 3, 6]
    assert np.isfinite(seen[-1].validation_metrics["x"][:, 0]).tolist() == [False, False, True]


@slow
def test_divergence_that_was_reported_stays_so(old, copy_of):
    with pytest.warns(RuntimeWarning, match="1 of 6 runs diverged.*gamma=2000"):
        found = old.sweep_that_diverges(copy_of("half-sweep-that-diverges.nc"))
    assert_as_then("sweep_that_diverges", found)


@slow
@pytest.mark.parametrize(
    ("job", "advice", "value"),
    [
        ("sweep_of_bold", r"pass `Bold\(tau_f=1.44\)`\.", {"tau_f": 1.44}),
        ("sweep_without_a_step", r"pass `dt=0.1`\.", {"dt": 0.1}),
    ],
)
def test_a_changed_default_is_named_with_its_old_value(old, copy_of, tmp_path, job, advice, value):
    path = copy_of(f"half-{job.replace('_', '-')}.nc")
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"another job.*{advice}"):
        getattr(old, job)(path)
    assert contents(tmp_path) == before
    assert_as_then(job, getattr(old, job)(path, **value))


@slow
@pytest.mark.parametrize(
    ("file", "call", "words"),
    [
        ("half-sweep.nc", lambda old, p: old.sweep(p, key=jax.random.key(4)), "differs in `key`"),
        ("half-sweep.nc", lambda old, p: old.sweep(p, lambda *x: 1.01 * old.last(*x)), "again"),
        ("sweep.nc", lambda old, p: old.sweep(p, lambda *x: old.last(*x)[0]), "again"),
        ("sweep.nc", lambda old, p: old.sweep(p, net=old.pair(noise=0.11)), "again"),
        ("half-run.nc", lambda old, p: old.run(p, key=jax.random.key(4)), "differs in `key`"),
        ("half-run.nc", lambda old, p: old.run(p, gain=0.11), "again"),
        ("run.nc", lambda old, p: old.run(p, gain=0.11), "again"),
        ("half-fit.h5", lambda old, p: old.fit(p, rate=0.2), "again"),
    ],
)
def test_the_old_store_of_another_job_is_refused(old, copy_of, tmp_path, file, call, words):
    path = copy_of(file)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"another job.*{words}"):
        call(old, path)
    assert contents(tmp_path) == before

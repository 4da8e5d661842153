"""Sweeps with a store. The swept functions do not simulate, which keeps these cheap."""

import collections
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxdelay as jd
from jaxdelay.store import _journal, _netcdf

sweep = functools.partial(jd.sweep, progress=False)
GRID = {"gain": [1.0, 2.0, 3.0], "speed": [2, 4]}
KEY = jax.random.key(0)


def noisy(net, key):
    return net.get("gain") + jax.random.normal(key, (2,))


@pytest.fixture
def stop_after(monkeypatch):
    """Makes a job fail once it has stored so many pieces, and lists all that are stored."""

    def arrange(count):
        def add(self, arrays, note):
            original(self, arrays, note)
            notes.append(note["done"])
            if len(notes) == count:
                raise KeyboardInterrupt

        notes, original = [], _journal.Journal.add
        monkeypatch.setattr(_journal.Journal, "add", add)
        return notes

    return arrange


def test_the_store_opens_with_xarray_and_equals_the_result(jobs, tmp_path):
    def measures(net, key):
        x = noisy(net, key)
        return {"x": x, "high": x > 2, "wave": 1j * x[0], "count": (x > 0).sum(), "none": x[:0]}

    args = measures, jobs.small(), GRID
    options = {"points": {"gamma": [-1.0, -2.0]}, "repeats": 2, "key": KEY, "batch_size": 7}
    expected = sweep(*args, **options)
    xr.testing.assert_identical(sweep(*args, **options, store=tmp_path / "s.nc"), expected)
    with xr.open_dataset(tmp_path / "s.nc") as opened:
        xr.testing.assert_identical(opened, expected)
    assert [file.name for file in tmp_path.iterdir()] == ["s.nc"]


def test_it_goes_on_with_the_same_batches_and_repeats_no_work(jobs, tmp_path, stop_after):
    call = functools.partial(sweep, noisy, jobs.small(), GRID, key=KEY)
    done = stop_after(1)
    with pytest.raises(KeyboardInterrupt):
        call(store=tmp_path / "s.nc", batch_size=2)
    assert not (tmp_path / "s.nc").exists()
    (tmp_path / ".s.nc.0123abcd.partial").write_text("What a kill amid the joining leaves.")
    for _ in range(2):
        xr.testing.assert_identical(call(store=tmp_path / "s.nc"), call(batch_size=2))
        assert done == [2, 4, 6]
    assert [file.name for file in tmp_path.iterdir()] == ["s.nc"]


@pytest.mark.slow
def test_a_kill_while_the_pieces_are_joined_or_removed(jobs, tmp_path, stop_after):
    call = functools.partial(sweep, noisy, jobs.small(), GRID, key=KEY, store=tmp_path / "s.nc")
    stop_after(1)
    with pytest.raises(KeyboardInterrupt):
        call()
    shutil.copytree(tmp_path / "s.nc.parts", tmp_path / "kept")
    first = call()
    (tmp_path / "kept/000000.h5").unlink()
    (tmp_path / "kept").rename(tmp_path / "s.nc.parts")
    xr.testing.assert_identical(call(), first)
    assert not (tmp_path / "s.nc.parts").exists()


@pytest.mark.slow
def test_divergence_before_a_kill_is_still_reported(jobs, tmp_path, stop_after):
    def pole(net):
        start = net.init(initial={"x": 1 / (net.get("gain") - 1)})
        return jd.simulate(net, 0.0, state=start, key=KEY, engine="xla").state["x"][0]

    call = functools.partial(sweep, pole, jobs.small(), GRID, store=tmp_path / "s.nc", batch_size=2)
    stop_after(2)
    with pytest.raises(KeyboardInterrupt):
        call()
    with pytest.warns(RuntimeWarning, match="2 of 6 runs diverged.*gain=1, speed=2"):
        np.testing.assert_array_equal(call()[:, 0], [np.nan, 1, 0.5])


@pytest.mark.parametrize("is_finished", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_store_of_another_job_is_refused_and_kept(jobs, tmp_path, stop_after, is_finished):
    job = {"fn": noisy, "net": jobs.small(), "grid": GRID, "key": KEY, "store": tmp_path / "s.nc"}
    stop_after(0 if is_finished else 1)
    try:
        sweep(**job)
    except KeyboardInterrupt:
        assert not is_finished
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*") if file.is_file()}
    changes = {
        "fn": lambda net, key: 2 * noisy(net, key),
        "net": jobs.small(noise=0.2),
        "grid": dict(reversed(GRID.items())),
        "key": jax.random.key(1),
        "repeats": 2,
        "share_noise": True,
    }
    for name, value in changes.items():
        with pytest.raises(ValueError, match=f"another job, which differs in `{name}`\\."):
            sweep(**job | {name: value})
    assert before == {file: file.read_bytes() for file in before}


def test_another_kind_of_file_is_not_overwritten(jobs, tmp_path):
    jd.save(tmp_path / "s.nc", jobs.small())
    with pytest.raises(ValueError, match="holds a network, not a sweep"):
        sweep(noisy, jobs.small(), GRID, key=KEY, store=tmp_path / "s.nc")


def test_a_cohort_goes_on_amid_a_network(jobs, tmp_path, stop_after):
    nets = {"a": jobs.small(), "b": jobs.small().set(gamma=-2.0)}
    fn = functools.partial(sweep, lambda net: net.get("gamma") * net.get("gain"), batch_size=2)
    done = stop_after(3)
    with pytest.raises(KeyboardInterrupt):
        fn(nets, {"gain": [1, 2, 3]}, store=tmp_path / "s.nc")
    result = fn(nets, {"gain": [1, 2, 3]}, store=tmp_path / "s.nc")
    assert done == [2, 3, 5, 6]
    np.testing.assert_array_equal(result, np.outer([-0.5, -2], [1, 2, 3]))
    with xr.open_dataset(tmp_path / "s.nc") as opened:
        xr.testing.assert_equal(opened["value"], result)


ON_A_FULL_DISK = """
import resource, signal, sys, jax.numpy as jnp, jaxdelay as jd, store_jobs
def call():
    wide = lambda net: jnp.arange(50_000.0) * net.get("gain")
    return jd.sweep(wide, store_jobs.small(), {"gain": range(8)}, batch_size=1, store=sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for limit in (300_000, 1_600_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        call()
    except OSError as error:
        print("could not be written" in str(error))
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
print(call().values[-1, -1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It limits the size of files.")
def test_a_disk_that_fills_while_the_pieces_are_joined_loses_nothing(tmp_path):
    here = Path(__file__).parent
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (here, *sys.path)))}
    command = [sys.executable, "-c", ON_A_FULL_DISK, tmp_path / "s.nc"]
    printed = subprocess.check_output(command, env=os.environ | paths, text=True)
    assert printed.split() == ["True", "True", str(7.0 * 49_999)]
    assert [file.name for file in tmp_path.iterdir()] == ["s.nc"]


def test_large_results_stay_on_the_disk(jobs, tmp_path, monkeypatch):
    monkeypatch.setattr(_netcdf, "_READ_BYTES", 8)
    result = sweep(noisy, jobs.small(), GRID, key=KEY, store=tmp_path / "s.nc")
    assert not result.values.flags.writeable
    xr.testing.assert_identical(result, sweep(noisy, jobs.small(), GRID, key=KEY))


def test_results_that_fit_neither_memory_nor_disk_are_refused(jobs, tmp_path, monkeypatch):
    def wide(net, key):
        return jnp.full(2**28, net.get("gain") + jax.random.normal(key))

    call = functools.partial(sweep, wide, jobs.small(), GRID, repeats=10**5, key=KEY, batch_size=1)
    with pytest.raises(MemoryError, match=r"600000 runs would take 644 TB.*`store="):
        call()
    usage = collections.namedtuple("usage", "free")(10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match=r"644 TB.*1 GB free"):
        call(store=tmp_path / "s.nc")
    assert not list(tmp_path.iterdir())

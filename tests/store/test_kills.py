"""Jobs in child processes, which get SIGKILL at random moments."""

import contextlib
import itertools
import pickle
import signal
import time

import numpy as np
import pytest

import jaxdelay as jd

PATIENCE = 300


@contextlib.contextmanager
def child(processes, target, *args):
    """Yields a child and its messages. The child is dead afterwards."""
    ours, theirs = processes.Pipe(duplex=False)
    process = processes.Process(target=target, args=(*args, theirs))
    process.start()
    theirs.close()

    def messages():
        with contextlib.suppress(EOFError):
            while ours.poll(PATIENCE):
                yield ours.recv()

    try:
        yield process, messages()
    finally:
        process.kill()
        process.join()
        ours.close()


def killed(process, messages, after):
    """The messages that are left once the process is killed, `after` seconds from now."""
    time.sleep(after)
    process.kill()
    process.join()
    return list(messages)


def killed_at_work(process, messages, random):
    """The same, within two pieces of work. The first piece compiles, and the second is timed."""
    seen = list(itertools.islice(messages, 1))
    began = time.perf_counter()
    seen += itertools.islice(messages, 1)
    # A fit's second step may compile as well, and all the others would fit into that time.
    pace = min(time.perf_counter() - began, 0.1)
    return seen + killed(process, messages, random.uniform(0, 2 * pace))


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_a_killed_save_leaves_the_previous_file_or_the_new_one(jobs, processes, tmp_path, kills):
    random, path, number = np.random.default_rng(0), tmp_path / "net.h5", 0
    for _ in range(kills):
        with child(processes, jobs.keep_saving, path, number + 1) as (process, messages):
            saved = [next(messages), *killed(process, messages, random.uniform(0, 0.3))]
            assert process.exitcode == -signal.SIGKILL
        net, _ = jd.load(path)
        number = int(net.get("gain"))
        assert number in (saved[-1], saved[-1] + 1)
        np.testing.assert_array_equal(net.get("weights"), np.full(200_000, number))


@pytest.mark.parametrize(
    ("job", "kills"),
    [
        ("sweep_of_a_formula", 1),
        pytest.param("sweep", 20, marks=pytest.mark.slow),
        pytest.param("fit", 20, marks=pytest.mark.slow),
        pytest.param("fit_without_gradients", 4, marks=pytest.mark.slow),
        pytest.param("simulate", 4, marks=pytest.mark.slow),
    ],
)
def test_a_killed_job_loses_nothing_and_ends_like_an_unbroken_one(
    jobs, processes, tmp_path, assert_same, job, kills
):
    """A kill counts only if some of the work is done by then, and some is left."""

    def start(store):
        return child(processes, jobs.work, job, store, tmp_path / "cache")

    unbroken = getattr(jobs, job)(None)
    random, stores, done = np.random.default_rng(0), 0, 0
    while kills or done:
        assert stores <= 20, "The job ends before it can be killed."
        with start(tmp_path / f"store{stores}") as (process, messages):
            resumed, total = next(messages)
            assert resumed >= done
            seen = [(resumed, total)]
            seen += killed_at_work(process, messages, random) if kills else messages
        if isinstance(seen[-1], bytes):
            assert_same(pickle.loads(seen[-1]), unbroken)
            stores, done = stores + 1, 0
        else:
            assert kills
            assert process.exitcode == -signal.SIGKILL
            done, _ = seen[-1]
            kills -= 0 < done < total
            print(f"Resumed at {resumed}, and killed at {done} of {total}.")
    assert stores

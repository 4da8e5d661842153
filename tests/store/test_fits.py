"""Fits with a store. The losses do not simulate, which keeps these cheap."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdelay as jd
from jaxdelay.fitting import _progress

fit = functools.partial(jd.fit, progress=False)
KEY = jax.random.key(0)


def loss(net, key, target):
    error = net.get("gain") - target.mean() + 0.1 * jax.random.normal(key)
    return error**2 + net.get("speed"), {"error": error}


def plain(result):
    fields = "losses", "metrics", "values", "validation", "best_values", "status", "message"
    return [getattr(result, name) for name in fields], result.network


def crash_at(step):
    def callback(so_far):
        if len((so_far[0] if isinstance(so_far, list) else so_far).losses) == step:
            raise RuntimeError("crash")

    return callback


def test_a_broken_fit_ends_like_an_unbroken_one(jobs, tmp_path, assert_same):
    """The falling speed makes `max_delay` grow, which is part of the progress."""
    data = np.arange(7.0)
    call = functools.partial(
        fit, loss, jobs.small(), {"gain": jd.Unbounded(), "speed": jd.Positive()}, key=KEY
    )
    options = {"data": data, "batch_size": 3, "validation": data, "validate_every": 4}
    options |= {"optimizer": optax.adam(0.15), "store": tmp_path / "fit.h5"}
    with pytest.raises(RuntimeError, match="crash"):
        call(steps=9, callback=crash_at(5), **options)
    seen = []
    resumed = call(steps=9, callback=lambda so_far: seen.append(len(so_far.losses)), **options)
    assert seen == [5, 6, 7, 8, 9]
    assert_same(plain(resumed), plain(call(steps=9, **options | {"store": None})))
    assert_same(plain(call(steps=9, **options)), plain(resumed))


@pytest.mark.slow
def test_more_steps_with_several_networks_and_an_iterator(jobs, tmp_path, assert_same):
    def call(steps, store):
        data = ([np.full(2, step), np.full(2, -step)] for step in range(100))
        nets = [jobs.small(), jobs.small().set(gain=2.0)]
        options = {"validation": lambda net: net.get("gain") ** 2, "steps": steps, "store": store}
        return list(map(plain, fit(loss, nets, ["gain"], key=KEY, data=data, **options)))

    call(3, tmp_path / "fit.h5")
    assert_same(call(12, tmp_path / "fit.h5"), call(12, None))
    with pytest.raises(ValueError, match="at step 12, but `steps` is 4"):
        call(4, tmp_path / "fit.h5")


def test_a_stopped_fit_stays_stopped_and_slow_writes_end_with_the_last_step(
    jobs, tmp_path, monkeypatch
):
    monkeypatch.setattr(_progress, "_SLOW_SECONDS", 0.0)
    monkeypatch.setattr(_progress, "_PAUSE", 1e9)
    seen = []

    def stop(so_far):
        seen.append(len(so_far.losses))
        return seen[-1] >= 3

    options = {"key": KEY, "data": np.ones(2), "callback": stop, "store": tmp_path / "fit.h5"}
    for _ in range(2):
        assert fit(loss, jobs.small(), ["gain"], **options).status == "stopped"
    assert seen == [1, 2, 3, 3]


def test_a_failed_fit_stays_failed(jobs, tmp_path):
    def root(net):
        return jnp.sqrt(-net.get("gain"))

    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="loss is nan at step 2"):
            result = fit(root, jobs.small(), ["gain"], store=tmp_path / "fit.h5")
        assert (result.status, len(result.losses)) == ("non-finite", 3)


def test_the_store_of_another_fit_is_refused(jobs, tmp_path):
    job = {"loss": loss, "net": jobs.small(), "free": {"gain": jd.Interval(0, 1)}, "key": KEY}
    job |= {"optimizer": optax.adam(0.1), "data": np.ones(2), "steps": 0, "store": tmp_path / "f"}
    fit(**job)
    assert fit(**job | {"optimizer": optax.adam(0.1)}).status == "finished"
    changes = {
        "loss": lambda net, key, data: loss(net, key, 2 * data),
        "net": jobs.small(speed=2.0),
        "free": {"gain": jd.Interval(0, 2)},
        "optimizer": optax.adam(0.2),
        "data": np.zeros(2),
        "key": jax.random.key(1),
    }
    for name, value in changes.items():
        with pytest.raises(ValueError, match=f"another job, which differs in `{name}`\\."):
            fit(**job | {name: value})

"""Sweeps and fits run the code of this moment, and keep nothing once they return."""

import functools
import gc
import weakref

import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.engines import _job

sweep, fit = (functools.partial(call, progress=False) for call in (jd.sweep, jd.fit))
slow = pytest.mark.slow


@pytest.mark.parametrize("wrap", [pytest.param(lambda f: f, marks=slow, id="plain"), jax.jit])
def test_a_new_store_holds_what_a_changed_global_gives(wrap, tmp_path):
    level = [0.5]

    class Relaxing(jd.models.AbstractModel):
        variables = ("y",)

        def drift(self, state, inputs):
            return {"y": 2 * (level[0] - state["y"])}

    @wrap
    def settled(net):
        return jd.simulate(net, 10.0, state=net.init(initial={"y": 0.0}), engine="xla").state["y"][
            0
        ]

    push = {"push": jd.stimuli.Pulse(0.0, 0.0, 1.0, onto="y")}
    net = jd.Network({"cells": jd.Population(Relaxing(), 1, stimuli=push)}, monitors={})
    call = functools.partial(sweep, settled, net, {"push.amplitude": [0.0]})
    assert call(store=tmp_path / "old.nc").item() == pytest.approx(0.5)
    level[0] = 4.0
    assert call(store=tmp_path / "new.nc").item() == pytest.approx(4.0)
    with pytest.raises(ValueError, match="another job"):
        call(store=tmp_path / "old.nc")


def test_a_loss_under_the_users_own_jit_is_traced_afresh(net):
    target = [1.0]
    loss = jax.jit(lambda net: (net.get("gain") - target[0]) ** 2)
    for target[0] in (1.05, 3.05):
        found = fit(lambda net: loss(net), net, ["gain"], steps=1).losses[0]
        assert found == pytest.approx((target[0] - 0.05) ** 2)


@slow
def test_later_sweeps_do_not_pile_up_traces_of_the_engine(net, monkeypatch):
    def trace(*args):
        traces.append(args[-1])
        return run_span(*args)

    traces, run_span = [], _job.run_span
    monkeypatch.setattr(_job, "run_span", trace)
    run = functools.partial(jd.simulate, duration=0.7, key=jax.random.key(0), engine="xla")
    for _ in range(2):
        sweep(lambda net: run(net).state["theta"], net, {"gain": [0.1]})
    assert len(traces) == 1


def last(net):
    return jd.simulate(net, 2.0).state["x"].sum()


CALLS = {
    "sweep": lambda net, path: sweep(last, net, {"gain": [1.0, 2.0]}, store=path),
    "cohort": lambda net, path: sweep(last, [net, net.set(weights=2.0)], {"gain": [1.0]}),
    "fit": lambda net, path: fit(last, net, ["gain"], steps=2, validation=last, store=path),
    "cmaes": lambda net, path: fit(last, net, ["gain"], steps=2, optimizer=jd.CMAES(4)),
}


@slow
@pytest.mark.filterwarnings("ignore:The gradient")
@pytest.mark.parametrize("name", CALLS)
def test_no_network_and_no_compiled_program_is_kept(name, tmp_path):
    def run(seed):
        connectome = jd.Connectome(np.random.default_rng(seed).random((3, 3)), 3.0)
        net = jd.Network.from_connectome(connectome, jd.models.SupHopf(), jd.couplings.Linear(0.1))
        CALLS[name](net, tmp_path / str(seed))
        kept = [weakref.ref(x) for x in (net, net.projections["edges"].edges.weights)]
        del net
        gc.collect()
        assert [ref() for ref in kept] == [None, None]
        return len(jax.devices()[0].client.live_executables())

    first = run(0)
    assert run(1) <= first

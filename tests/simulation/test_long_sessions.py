"""A process that runs one network after another stays bounded, and can be interrupted."""

import gc
import itertools
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay._base import _programs
from jaxdelay.lowering import _cache
from jaxdelay.simulation import _pieces


def drawn(seed, coupling, model, size=200, count=20_000):
    rng = np.random.default_rng(seed)
    ends, delays = rng.integers(size, size=(2, count)), rng.uniform(0.1, 1, count)
    edges = jd.Edges(*ends, rng.random(count) / count, delays)
    loop = jd.Projection("cells", "cells", edges, coupling, max_delay=1.0)
    return jd.Network({"cells": jd.Population(model, size)}, {"loop": loop})


@pytest.mark.parametrize(
    "parts",
    [
        (jd.couplings.Difference(0.1), jd.models.Linear()),
        pytest.param((jd.synapses.Static(), jd.neurons.LIF()), marks=pytest.mark.slow),
        pytest.param((jd.synapses.STDP(), jd.neurons.LIF()), marks=pytest.mark.slow),
    ],
)
@pytest.mark.filterwarnings("ignore:The slower xla engine")
def test_other_edges_compile_nothing_and_are_freed_with_their_network(parts, engine, caplog):
    engine = "auto" if engine == "fused" else engine
    jd.simulate(drawn(0, *parts), 1.0, engine=engine)
    gc.collect()
    entries, arrays = len(_cache._entries), sum(x.nbytes for x in jax.live_arrays())
    net = drawn(1, *parts)
    sources = weakref.ref(net.projections["loop"].edges.sources)
    with jax.log_compiles():
        jd.simulate(net, 1.0, engine=engine)
    assert "Compiling" not in caplog.text
    assert len(_cache._entries) > entries
    del net
    gc.collect()
    assert sources() is None
    assert len(_cache._entries) == entries
    assert sum(x.nbytes for x in jax.live_arrays()) <= arrays


def test_jaxs_own_traces_are_freed_now_and_then_but_no_function_of_the_users(monkeypatch):
    traces = []
    own = jax.jit(lambda x: traces.append(x) or x)
    own(0.0)
    (equation,) = jax.make_jaxpr(lambda x: jax.numpy.cumsum(x))(np.zeros(977)).eqns
    inner = weakref.ref(equation.params["jaxpr"])
    del equation
    gc.collect()
    assert inner() is not None
    monkeypatch.setattr(_programs, "_made", itertools.count(_programs.MOST_PROGRAMS))
    _programs.compiled(lambda x: x)(np.zeros(()))
    gc.collect()
    assert inner() is None
    own(0.0)
    assert len(traces) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits its memory mappings")
def test_large_programs_are_freed_before_the_memory_mappings_run_out(monkeypatch):
    jax.clear_caches()
    spare, found = _programs.spare_mappings, []
    taken = spare() - 1000
    monkeypatch.setattr(_programs, "spare_mappings", lambda: spare() - taken)
    monkeypatch.setattr(_programs, "_spare_mappings", 1000)
    for size in range(5, 17):
        net = drawn(0, jd.couplings.Difference(0.1), jd.models.Epileptor(Ks=1.0), size, 20)
        jd.simulate(net, 0.2, engine="xla")
        found.append(spare() - taken)
    assert np.diff(found).clip(max=0).sum() < -1000
    assert min(found) > 0


def test_a_long_run_is_cut_into_pieces_that_change_no_bit(net, key, monkeypatch):
    whole, lengths = jd.simulate(net, 20.0, key=key, transient=20.0), []
    piece = _pieces.Course.piece
    monkeypatch.setattr(_pieces, "_MOST_SECONDS", 3e-4)
    monkeypatch.setattr(_pieces.Course, "piece", lambda *a: lengths.append(a[-1]) or piece(*a))
    cut = jd.simulate(net, 20.0, key=key, transient=20.0)
    assert len(lengths) > 1
    for name in whole:
        np.testing.assert_array_equal(cut[name].values, whole[name].values)
        np.testing.assert_array_equal(cut[name].times, whole[name].times)


@pytest.mark.slow
def test_ctrl_c_stops_a_run_of_hours():
    script = """
import numpy as np, jaxdelay as jd
from jaxdelay.simulation import _pieces
piece = _pieces.Course.piece
_pieces.Course.piece = lambda *args: (piece(*args), print(flush=True))[0]
brain = jd.Connectome(np.ones((300, 300)), 30.0)
parts = jd.models.Kuramoto(), jd.couplings.Sine(0.001)
jd.simulate(jd.Network.from_connectome(brain, *parts, monitors={}), 1e8)
"""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command, root = [sys.executable, "-c", script], Path(jd.__file__).parents[1]
    with subprocess.Popen(command, cwd=root, **options) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        try:
            assert "KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()

"""Every public part is stored without any code of its own."""

import inspect

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.store import _document, _registry
from jaxdelay.store._decode import Decoder
from jaxdelay.store._encode import Encoder

PACKAGES = [x for x in map(vars(jd).get, jd.__all__) if inspect.ismodule(x)]
PARTS = {
    f"{package.__name__.removeprefix('jaxdelay.')}.{name}": kind
    for package in PACKAGES
    for name in package.__all__
    if isinstance(kind := getattr(package, name), type) and issubclass(kind, eqx.Module)
    if not name.startswith("Abstract")
}
# A value for each argument that has no default and is not just a number.
ARGUMENTS = {
    "variable": "x",
    "source": "x",
    "population": "cells",
    "period": 8.0,
    "pre": max,
    "function": abs,
    "values": [1.0, 2.0],
    "matrix": [[1.0, 2.0]],
    "gain": 0.5,
}


def example(kind):
    if kind is jd.monitors.Resampled:
        return kind(jd.monitors.Sample("x", 1.0), 300.0)
    needed = [p for p in inspect.signature(kind).parameters.values() if p.default is p.empty]
    return kind(**{p.name: ARGUMENTS.get(p.name, 2.0) for p in needed})


@pytest.mark.parametrize("name", PARTS)
def test_each_public_part_comes_back_under_its_public_name(name, tmp_path, assert_same):
    part, encoder, path = example(PARTS[name]), Encoder(), tmp_path / "part.h5"
    _document.write(path, _document.Document("part", encoder.encode(part, "x"), encoder.arrays))
    _, description, arrays, _ = _document.read(path, "part")
    assert description["part"] == name
    assert set(encoder.own) <= {"max", "abs"}
    assert_same(Decoder(arrays, encoder.own).decode(description), part)


def test_the_loop_sees_every_kind_of_part():
    kinds = {
        "models",
        "couplings",
        "neurons",
        "synapses",
        "monitors",
        "stimuli",
        "solvers",
        "noise",
    }
    assert {name.partition(".")[0] for name in PARTS} >= kinds
    assert {_registry.names()[kind] for kind in PARTS.values()} == set(PARTS)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name.endswith(("Bold", ".STDP")) else pytest.mark.slow)
        for name in PARTS
        if name.startswith(("monitors", "noise", "synapses", "stimuli"))
        or issubclass(PARTS[name], jd.models.AbstractModel)
    ],
)
def test_each_part_comes_back_within_a_network_with_its_state(name, tmp_path, assert_same):
    part, package = example(PARTS[name]), name.partition(".")[0]
    model = jd.models.Kuramoto() if name.endswith("OrderParameter") else jd.models.Linear()
    if name.endswith("OrderParameter"):
        part = jd.monitors.OrderParameter("theta")
    options = {package: part} if package in ("noise", "stimuli") else {}
    synapse = part if package == "synapses" else jd.synapses.Static()
    net = jd.Network(
        {
            "nodes": jd.Population(
                part if package in ("models", "neurons") else model, 2, **options
            ),
            "cells": jd.Population(jd.neurons.LIF(), 2),
        },
        {"loop": jd.Projection("cells", "cells", jd.Edges([0], [1], 0.5, 1.0), synapse)},
        {"watch": part} if package == "monitors" else {},
        dt=1.0,
    )
    random = np.random.default_rng(0)
    state = jax.tree.map(
        lambda x: x + random.random(x.shape, np.float32) if eqx.is_inexact_array(x) else x,
        net.init(key=jax.random.key(0)),
    )
    jd.save(tmp_path / "net.h5", net, state)
    assert_same(jd.load(tmp_path / "net.h5", parts=[abs]), (net, state))


def test_a_system_of_modules(jobs, tmp_path, assert_same):
    modules = {
        name: jd.modules.Module(
            jobs.small(), inputs={f"/{name}/in[0:2]": "x"}, outputs={f"/{name}/out[0:2]": "x"}
        )
        for name in "ab"
    }
    patterns = {"link": jd.modules.Pattern("/a/out[0:2]", "/b/in[0:2]")}
    system = jd.modules.connect(modules, patterns, {"port": jd.monitors.Average("/a/out[1]", 1.0)})
    jd.save(tmp_path / "system.h5", system, state := system.init(key=jax.random.key(0)))
    assert_same(jd.load(tmp_path / "system.h5"), (system, state))

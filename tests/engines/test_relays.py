"""Outputs that depend on inputs, and nodes that only pass their input on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.couplings import Custom, Difference, Linear

pytestmark = pytest.mark.usefixtures("x64")
RNG = np.random.default_rng(0)
REGIONS = np.array([0, 0, 1, 1, 1, 2])
MEAN = (np.arange(3)[:, None] == REGIONS[None]) / np.bincount(REGIONS)[:, None]
TRACTS, DELAYS = RNG.random((3, 3)), np.array([[0, 0.37, 1.0], [0.05, 0, 0.62], [0.9, 0.1, 0.3]])


class Rate(jd.models.AbstractModel):
    variables, inputs, outputs = ("a",), ("drive",), ("rate",)

    def drift(self, state, inputs):
        return {"a": self.derived(state, inputs)["rate"] - state["a"]}

    def derived(self, state, inputs):
        return {"rate": jnp.tanh(1 + inputs["drive"] - state["a"])}


def through_relays(coupling, **options):
    """Vertices that talk through the means of their regions."""
    up, down = jd.Edges.from_matrix(MEAN), jd.Edges(REGIONS, np.arange(6))
    return jd.Network(
        {
            "cortex": jd.Population(jd.models.SupHopf(a=0.3, omega=1.0), 6, noise=0.1),
            "regions": jd.Population(jd.models.Relay(("heard", "x"), outputs=("x",)), 3),
        },
        {
            "up": jd.Projection("cortex.x", "regions.x", up, Linear(1.0)),
            "tracts": jd.Projection(
                "regions", "regions", jd.Edges.from_matrix(TRACTS, DELAYS), coupling
            ),
            "down": jd.Projection("regions.heard", "cortex", down, Linear(1.0)),
        },
        {"x": jd.monitors.Sample("cortex.x"), "input": jd.monitors.Sample("cortex.drive_x")},
        **options,
    )


def direct(net):
    """The same with an edge for each pair of vertices, which a linear coupling allows."""
    weights, delays = TRACTS[REGIONS] @ MEAN, DELAYS[REGIONS][:, REGIONS]
    edges = jd.Edges.from_matrix(weights, delays)
    tracts = jd.Projection("cortex.x", "cortex", edges, net.projections["tracts"].coupling)
    cortex = {"cortex": net.populations["cortex"]}
    return jd.Network(cortex, {"tracts": tracts}, net.monitors, solver=net.solver)


@pytest.mark.parametrize(
    "solver",
    [
        jd.solvers.Heun(),
        pytest.param(jd.solvers.RK4(), marks=pytest.mark.slow),
        pytest.param(jd.solvers.Heun(hold_coupling=True), marks=pytest.mark.slow),
    ],
)
def test_relays_act_like_the_edges_that_they_stand_for(solver, key, engine):
    net = through_relays(Linear(0.4), solver=solver)
    expected = jd.simulate(direct(net), 6.0, key=key, engine="xla")
    first = jd.simulate(net, 3.0, key=key, engine=engine)
    second = jd.simulate(net, 3.0, state=first.state, engine=engine)
    assert first.engine == engine
    for name in expected:
        found = np.concatenate([first[name].values, second[name].values])
        np.testing.assert_allclose(found, expected[name].values, atol=1e-12)


@pytest.mark.slow
def test_the_gradient_passes_through_relays(key, engine):
    def loss(net, engine, gain, a):
        run = jd.simulate(net.set({"tracts.gain": gain, "a": a}), 3.0, key=key, engine=engine)
        return run["x"].values.var() + run["input"].values.sum()

    net, slopes = through_relays(Linear(0.4)), jax.grad(loss, (2, 3))
    expected = slopes(direct(net), "xla", 0.4, 0.3)
    np.testing.assert_allclose(slopes(net, engine, 0.4, 0.3), expected, rtol=1e-10)


@pytest.mark.slow
def test_a_coupling_may_compare_relayed_values(key, engine):
    pairwise = Custom(lambda source, target: source - target, gain=0.4)
    runs = [
        jd.simulate(through_relays(x), 3.0, key=key, engine=engine)
        for x in (Difference(0.4), pairwise)
    ]
    np.testing.assert_allclose(runs[0]["x"].values, runs[1]["x"].values, atol=1e-12)
    means = runs[0].state["cortex.x"] @ MEAN.T
    past = runs[0].state.past["regions"]["x"]
    np.testing.assert_allclose(past[-1], runs[0]["x"].values[-2] @ MEAN.T, atol=1e-12)
    heard = 0.4 * (
        TRACTS
        * (
            np.array(
                [
                    [
                        np.interp(-d, np.arange(-len(past), 1) / 10, [*past[:, j], means[j]])
                        for j, d in enumerate(row)
                    ]
                    for row in DELAYS
                ]
            )
            - means[:, None]
        )
    ).sum(1)
    np.testing.assert_allclose(runs[0]["input"].values[-1], heard[REGIONS], atol=1e-12)


def circle(delay, **options):
    edges = jd.Edges([0, 1], [1, 0], [0.8, -1.5], delay)
    loop = jd.Projection("nodes", "nodes", edges, Linear(1.0), **options)
    monitors = {"rate": jd.monitors.Sample("rate")}
    return jd.Network(
        {"nodes": jd.Population(Rate(), 2)}, {"loop": loop}, monitors, solver=jd.solvers.Euler()
    )


def test_a_circle_with_a_delay_follows_a_plain_loop(engine):
    net, weights = circle([0.1, 0.3]), np.array([-1.5, 0.8])
    data = RNG.normal(size=(20, 2))
    state = net.init(initial={"drive": 0.0})
    run = jd.simulate(net, 2.0, state=state, inputs={"drive": data}, engine=engine)
    a, sent, shown = np.zeros(2), [np.tanh(np.ones(2))] * 3, []
    for row in data:
        sent.append(np.tanh(1 + weights * [sent[-3][1], sent[-1][0]] + row - a))
        a = a + 0.1 * (sent[-1] - a)
        shown.append(np.tanh(1 + weights * [sent[-3][1], sent[-1][0]] + row - a))
    np.testing.assert_allclose(run["rate"].values, shown, atol=1e-12)


def test_a_circle_without_a_delay_is_named():
    with pytest.raises(ValueError, match=r"circle with no delay in it: nodes -\(loop\) -> nodes"):
        jd.simulate(circle([0.0, 0.3]), 1.0)


@pytest.mark.slow
def test_data_pass_through_a_relay_in_the_same_step_and_a_split_changes_nothing(engine):
    cells, monitors = (
        jd.Population(jd.models.Linear(), 1),
        {"in": jd.monitors.Sample("cells.drive")},
    )
    link = jd.Projection("relay", "cells", jd.Edges([0], [0], 2.0), Linear(1.0))
    net = jd.Network(
        {"relay": jd.Population(jd.models.Relay(), 1), "cells": cells}, {"on": link}, monitors
    )
    plain, data = jd.Network({"cells": cells}, {}, monitors), RNG.normal(size=(10, 1))
    expected = jd.simulate(plain, 1.0, inputs={"drive": 2 * data}, engine="xla")
    first = jd.simulate(net, 0.5, inputs={"relay.x": data[:5]}, engine=engine)
    second = jd.simulate(net, 0.5, state=first.state, inputs={"relay.x": data[5:]}, engine=engine)
    np.testing.assert_allclose(np.concatenate([first["in"].values, second["in"].values]), 2 * data)
    np.testing.assert_allclose(second.state["cells.x"], expected.state["x"], atol=1e-14)

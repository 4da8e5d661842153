"""What networks, states, runs and fits print as."""

import jax
import jax.numpy as jnp

import jaxdelay as jd

NASTY = "<img src=x>&\x1b[2J"


def test_a_network_its_state_and_a_run(jobs):
    net = jobs.small(noise=None, stimuli=jd.stimuli.Sinusoid(1.0, frequency=10.0))
    assert repr(net).splitlines() == [
        "Network with dt = 0.5 ms and Euler",
        "  population  nodes     2 nodes, Linear(gamma=-0.5)",
        "  stimulus    stimulus  Sinusoid onto nodes.drive",
        "  projection  edges     nodes -> nodes, 2 edges, delays 1 to 2 ms, "
        "Linear(gain=0.1, offset=0)",
        "  monitor     x         Sample of nodes.x every 0.5 ms",
    ]
    state = net.init(initial={"x": [1.0, 2.0]})
    reach = len(state.past["nodes"]["x"]) * net.dt
    assert repr(state) == f"State at 0 ms\n  nodes.x  [2]  1 to 2  {reach:g} ms of past"
    run = jd.simulate(net, 2.0, state=state, engine="xla")
    assert repr(run) == "Run to 2 ms on the xla engine\n  x  [time: 4, node: 2] every 0.5 ms"


def test_names_are_escaped():
    monitors = {NASTY: jd.monitors.Sample("x")}
    net = jd.Network({NASTY: jd.Population(jd.models.Linear(), 1)}, monitors=monitors)
    run = jax.eval_shape(lambda: jd.simulate(net, 1.0, engine="xla"))
    run = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), run)
    fit = jd.fit(lambda net: net.get("gamma"), net, [f"{NASTY}.gamma"], steps=1, progress=False)
    for item in (net, run.state, run, fit):
        assert r"&lt;img src=x&gt;&amp;\x1b[2J" in item._repr_html_()
        assert "<img" not in item._repr_html_()
    assert "\x1b" not in repr(net) + repr(run) + repr(run.state)


def test_traced_batched_and_emptied_objects_print(jobs):
    net, printed = jobs.mixed(), []

    def start(tau):
        printed.extend([repr(net.set({"cells.tau": tau})), repr(state := net.init().set(v=tau))])
        return state

    states = jax.vmap(start)(jnp.array([1.0, jnp.nan]))
    assert "tau=traced" in printed[0]
    assert "traced" in printed[1]
    assert "[2, 3]  1, 3 not finite" in repr(states)
    assert repr(jax.tree.map(lambda x: "leaf", states)).startswith("State whose leaves")


def test_a_large_network_is_cut_short():
    one = jd.Population(jd.models.Linear(), 1)
    lines = repr(jd.Network({f"p{index}": one for index in range(100)}, monitors={})).splitlines()
    assert len(lines) == 26
    assert lines[-1] == "  and 76 more"

"""Synapses with rules of their own, on both engines, against plain loops and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

KEY = jax.random.key(0)
SOURCES, TARGETS, EDGES, STEPS = 9, 7, 150, 40


class Rewarded(jd.synapses.AbstractPlasticSynapse):
    """Reads both of its ends and a modulator, takes every step, and has an output."""

    rate: float = 0.01

    initial, learns = {"tag": 0.0, "gate": 0.0}, True
    reads = ("pre.spikes", "post.v", "dopamine.x")

    def decay(self, state, elapsed):
        return {"tag": state["tag"] * jnp.exp(-elapsed / 7)}

    def on_pre(self, state):
        tag = state["tag"] + 0.1 * state["post.v"]
        return {"tag": tag, "gate": state["gate"] + 0.2}, state["weight"]

    def on_post(self, state):
        return {"tag": state["tag"] - 0.01 * state["post.v"] - state["pre.spikes"]}

    def drift(self, state):
        return {
            "weight": self.rate * state["tag"] * state["dopamine.x"],
            "gate": -state["gate"] / 4,
        }

    def output(self, state):
        return state["gate"] * state["weight"]


class Unreliable(jd.synapses.AbstractPlasticSynapse):
    initial = {"walk": 0.0}
    uniform, normal = ("release",), ("jitter",)

    def on_pre(self, state):
        released = state["weight"] * (state["release"] < 0.3)
        return {"walk": state["walk"] + state["jitter"]}, released


def network(synapse, seed=0, size=1, **populations):
    """Inputs that may fire several times in a step, onto leaky neurons, and their spikes."""
    rng, sources, targets = np.random.default_rng(seed), size * SOURCES, size * TARGETS
    ends = (rng.integers(count, size=size * EDGES) for count in (sources, targets))
    delays = rng.integers(synapse.before_threshold, 7, size * EDGES)
    edges = jd.Edges(*ends, rng.uniform(0.1, 0.9, size * EDGES), delays)
    populations["input"] = jd.Population(jd.neurons.SpikeTimes(), sources)
    populations["cells"] = jd.Population(jd.neurons.LIF(tau=10.0, v_threshold=8.0), targets)
    monitors = {"v": jd.monitors.Sample("cells.v")}
    if getattr(synapse, "learns", False):
        monitors["weight"] = jd.monitors.Sample("feed.weight", 5.0)
    feed = jd.Projection("input", "cells", edges, synapse, max_delay=8.0)
    net = jd.Network(populations, {"feed": feed}, monitors, dt=1.0)
    return net, rng.poisson(0.2, (STEPS, sources)).astype(float)


def rewarded_loop(edges, spikes, rates):
    weight, tag, gate = np.array(edges.weights), np.zeros(EDGES), np.zeros(EDGES)
    due, v, rows = np.zeros((STEPS + 7, EDGES), int), np.zeros(TARGETS), []
    for step, sent in enumerate(spikes[:, edges.sources].astype(int)):
        due[step + np.int64(edges.delays), np.arange(EDGES)] += sent
        drive = np.bincount(edges.targets, gate * weight, TARGETS)
        v, tag = drive + (v - drive) * np.exp(-0.1), tag * np.exp(-1 / 7)
        # Heun's method multiplies the modulator by this in each step.
        weight, gate = weight + rates * tag * 0.905 ** (step + 1), gate * 0.75
        seen, jumps = v[edges.targets], np.bincount(edges.targets, due[step] * weight, TARGETS)
        tag, gate = tag + due[step] * 0.1 * seen, gate + due[step] * 0.2
        tag -= (seen > 8) * (0.01 * seen + sent)
        v = np.where(v > 8, 0, v + jumps)
        rows.append((v, weight))
    return map(np.array, zip(*rows, strict=True))


def test_a_rule_that_reads_drifts_and_has_an_output_matches_a_loop(x64, engine):
    rates = np.linspace(0, 0.02, EDGES)
    net, spikes = network(Rewarded(rate=rates), dopamine=jd.Population(jd.models.Linear(-0.1), 1))
    v, weights = rewarded_loop(net.projections["feed"].edges, spikes, rates)
    assert 0.1 < (v == 0).mean() < 0.9
    state = net.init(initial={"x": 1.0})
    for rows in np.arange(STEPS).reshape(2, -1):
        run = jd.simulate(net, 20.0, state=state, inputs={"input": spikes[rows]}, engine=engine)
        state = run.state
        np.testing.assert_allclose(run["v"].values, v[rows], atol=1e-10)
        np.testing.assert_allclose(run["weight"].values, weights[rows][4::5], atol=1e-10)


@pytest.mark.slow
def test_the_gradient_through_reads_drift_and_output_is_that_of_differences(x64):
    net, spikes = network(Rewarded(), dopamine=jd.Population(jd.models.Linear(-0.1), 1))
    net, spikes = net.set(v_threshold=1e9), np.minimum(spikes, 1)

    @jax.jit
    def loss(rate, dopamine):
        state = net.init(initial={"x": dopamine})
        run = jd.simulate(net.set(rate=rate), 20.0, state=state, inputs={"input": spikes[:20]})
        return run["v"].values[-1].sum()

    at, step = np.array([0.01, 1.0]), 1e-6
    differences = [(loss(*at + step * x) - loss(*at - step * x)) / (2 * step) for x in np.eye(2)]
    np.testing.assert_allclose(jax.grad(loss, (0, 1))(*at), differences, rtol=1e-5)


@pytest.mark.slow
def test_each_edge_and_event_draws_anew(counting, engine):
    count = 20_000
    edges = jd.Edges(np.zeros(count, int), np.arange(count), 1.0, 0.1)
    net = counting(edges, jd.neurons.SpikeTimes(), size=count, synapse=Unreliable())
    spikes = np.array([[2.0], [1.0], [0.0], [1.0], [0.0]])
    state = jd.simulate(net, 0.5, key=KEY, inputs={"input": spikes}, engine=engine).state
    shares = np.bincount(np.int64(state["v"]), minlength=5) / count
    np.testing.assert_allclose(shares, [0.2401, 0.4116, 0.2646, 0.0756, 0.0081], atol=0.012)
    assert np.var(state["walk"]) == pytest.approx(4, rel=0.04)


def random_rule(seed):
    rng = np.random.default_rng(seed)
    tau, gain, loss, chance = rng.uniform([3, 0, 0, 0.3], [20, 0.05, 0.05, 1])
    shapes = [jnp.tanh, jnp.sin, jnp.abs, jax.nn.sigmoid]
    first, second = (shapes[k] for k in rng.integers(4, size=2))

    class Random(jd.synapses.AbstractPlasticSynapse):
        scale: float = 1.0

        initial, learns, uniform = {"a": 0.1, "b": 0.0}, True, ("draw",)

        def decay(self, state, elapsed):
            return {"a": state["a"] * jnp.exp(-elapsed / tau), "b": state["b"] + 0.01 * elapsed}

        def on_pre(self, state):
            changes = {"a": state["a"] + 1, "weight": state["weight"] - loss * first(state["b"])}
            return changes, jnp.where(state["draw"] < chance, self.scale * state["weight"], 0)

        def on_post(self, state):
            return {"b": state["draw"], "weight": state["weight"] + gain * second(state["a"])}

    return Random(before_threshold=bool(seed % 2))


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("synapse", "size"),
    [
        slow(random_rule(0), 1),
        slow(random_rule(1), 1),
        slow(random_rule(2), 200),
        slow(jd.synapses.TsodyksMarkram(tau_facilitation=0.0), 1),
        slow(jd.synapses.Static(at_arrival=True), 1),
        pytest.param(random_rule(3), 3000, marks=pytest.mark.gpu),
        pytest.param(jd.synapses.STDP(), 3000, marks=pytest.mark.gpu),
    ],
    ids=lambda value: str(value) if isinstance(value, int) else type(value).__name__,
)
def test_the_engines_agree_while_the_delays_change(x64, synapse, size):
    net, spikes = network(synapse, size=size)
    delays, outcomes = net.get("delays"), []
    for engine in "fused", "xla":
        state, outcome = net.init(key=KEY), []
        for rows, lags in zip(spikes.reshape(2, 20, -1), (delays, delays[::-1]), strict=True):
            options = {"state": state, "inputs": {"input": rows}, "engine": engine}
            run = jd.simulate(net.set(delays=lags), 20.0, **options)
            state = run.state
            outcome += [run[name].values for name in net.monitors] + jax.tree.leaves(
                state.memory["feed"].by_edge()
            )
        outcomes.append(outcome)
    assert (outcomes[0][0] == 0).any()
    for fused, xla in zip(*outcomes, strict=True):
        np.testing.assert_allclose(fused, xla, atol=1e-9)


@pytest.mark.parametrize("size", [slow(3), pytest.param(3000, marks=pytest.mark.gpu)])
def test_a_split_or_a_batch_changes_no_bit(size):
    net, spikes = network(random_rule(0), size=size)

    def after(state, spikes):
        inputs = {"input": spikes}
        return jd.simulate(net, len(spikes), state=state, inputs=inputs, engine="fused").state

    whole, state = after(net.init(key=KEY), spikes), net.init(key=KEY)
    for rows in spikes.reshape(8, 5, -1):
        state = after(state, rows)
    jax.tree.map(
        np.testing.assert_array_equal,
        (state.memory, state.variables),
        (whole.memory, whole.variables),
    )
    batch = jax.vmap(lambda x: after(net.init(key=KEY), x)["feed.weight"])(
        np.stack([spikes[::-1], spikes])
    )
    np.testing.assert_array_equal(batch[1], whole["feed.weight"])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"reads": ("post.w",)}, {}, "no variable named 'w'"),
        ({"reads": ("nowhere.x",)}, {}, "no population named 'nowhere'"),
        ({"reads": ("cells.v",)}, {}, "has 7 nodes"),
        ({"reads": ("post.v",)}, {"before_threshold": True}, "Leave out `before_threshold`"),
        ({"normal": ("walk", "jitter")}, {}, "declares 'walk' twice"),
        ({"uniform": ()}, {}, "asks for 'release'"),
    ],
)
def test_a_rule_that_cannot_be_run_is_refused(changes, options, message):
    with pytest.raises(ValueError, match=message):
        network(type("Changed", (Unreliable,), changes)(**options))


def test_a_rule_that_draws_needs_a_key():
    with pytest.raises(ValueError, match="need a `key`"):
        jd.simulate(network(Unreliable())[0], 1.0)


def test_a_monitor_of_an_input_sees_the_output_of_synapses(engine):
    class Ramp(jd.synapses.AbstractPlasticSynapse):
        initial = {"x": 0.0}

        def on_pre(self, state):
            return {}, 0.0

        def drift(self, state):
            return {"x": 10.0}

        def output(self, state):
            return state["weight"] * state["x"]

    cells = {"c": jd.Population(jd.neurons.LIF(), 2, stimuli=jd.stimuli.Pulse(0.5, 0.0, 9.0))}
    link = {"p": jd.Projection("c", "c", jd.Edges([0, 1], [1, 1], [1.0, 2.0]), Ramp())}
    net = jd.Network(cells, link, {"drive": jd.monitors.Sample("c.drive")})
    drive = jd.simulate(net, 0.5, engine=engine)["drive"].values
    np.testing.assert_allclose(drive, 0.5 + np.outer(np.arange(5), [0, 3]), 1e-6)

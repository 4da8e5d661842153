"""Continuous edges whose weights learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

DT, START = 0.1, np.array([0.9, -0.4, 0.6, 0.3])
# Unsorted, with one pair twice, a node that hears nothing, and delays of 0 and below a step.
SOURCES, TARGETS = np.array([3, 0, 1, 2, 0, 3, 1]), np.array([2, 1, 0, 0, 1, 0, 2])
WEIGHTS = np.array([0.5, 0.2, 0.7, 0.1, 0.3, 0.79, 0.0])
DELAYS = np.array([0.73, 0.0, 0.04, 1.2, 0.5, 0.26, 0.1])
RATES = np.array([0.5, 0.3, 0.8, 0.0])


class Rule(jd.couplings.AbstractPlasticCoupling):
    """Uses all that a rule can."""

    rate: float = 0.5

    initial = {"trace": 0.2}
    bounds = {"weight": (None, 0.8)}
    reads = ("pre.x", "post.x", "dopamine.x")

    def drift(self, state):
        hebb = state["source"] * state["target"] * state["dopamine.x"]
        return {
            "weight": self.rate * (hebb - state["trace"] * state["weight"]),
            "trace": state["post.x"] ** 2 - 0.3 * state["pre.x"] - state["trace"],
        }

    def pre(self, source, target):
        return jnp.tanh(source) - 0.1 * target

    def post(self, summed):
        return 0.9 * summed


class Oja(jd.couplings.AbstractPlasticCoupling):
    rate: float = 0.1

    def drift(self, state):
        x, y = state["source"], state["target"]
        return {"weight": self.rate * y * (x - y * state["weight"])}


def network(coupling=None, *, edges=None, name="edges", monitors=None, **options):
    populations = {
        "nodes": jd.Population(jd.models.Linear(-0.5), 4),
        "dopamine": jd.Population(jd.models.Linear(-0.1), 1),
    }
    edges = edges or jd.Edges(SOURCES, TARGETS, WEIGHTS, DELAYS)
    projection = jd.Projection("nodes", "nodes", edges, coupling or Rule(RATES), max_delay=1.5)
    monitors = monitors or {"w": jd.monitors.Sample(f"{name}.weight")}
    return jd.Network(populations, {name: projection}, monitors, dt=DT, **options)


def start(net):
    return net.init(initial={"nodes.x": START, "dopamine.x": 2.0})


def run(net, duration, state=None):
    return jd.simulate(net, duration, state=state or start(net), engine="xla")


def plain_loop(steps, is_heun):
    xs, dopamine, weight, trace = [START] * 20, 2.0, WEIGHTS, np.full(7, 0.2)
    lags = np.floor(DELAYS / DT + 1e-9).astype(int)
    share, weights = DELAYS / DT - lags, []

    def delayed(function, rows):
        near, far = (np.array(rows)[-1 - lags - tap, SOURCES] for tap in (0, 1))
        return (1 - share) * function(near) + share * function(far)

    def slope(rows):
        terms = weight * (delayed(np.tanh, rows) - 0.1 * rows[-1][TARGETS])
        return -0.5 * rows[-1] + 0.9 * np.bincount(TARGETS, terms, 4)

    for _ in range(steps):
        x, first = xs[-1], slope(xs)
        moved = x + DT * ((first + slope([*xs, x + DT * first])) / 2 if is_heun else first)
        hebb = delayed(np.asarray, xs) * x[TARGETS] * dopamine
        weight = np.minimum(weight + DT * RATES[TARGETS] * (hebb - trace * weight), 0.8)
        trace = trace + DT * (x[TARGETS] ** 2 - 0.3 * x[SOURCES] - trace)
        dopamine *= 1 - 0.1 * DT + is_heun * (0.1 * DT) ** 2 / 2
        xs.append(moved)
        weights.append(weight)
    return xs[-1], np.array(weights), trace


@pytest.mark.parametrize("is_heun", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_rule_follows_a_plain_loop(x64, is_heun):
    result = run(network(solver=jd.solvers.Heun() if is_heun else jd.solvers.Euler()), 5.0)
    x, weights, trace = plain_loop(50, is_heun)
    assert (weights == 0.8).any()
    np.testing.assert_allclose(result["w"].values, weights, atol=1e-13)
    np.testing.assert_allclose(result.state["nodes.x"], x, atol=1e-13)
    np.testing.assert_allclose(result.state["edges.trace"], trace, atol=1e-13)


def test_a_run_that_is_split_and_saved_gives_the_same_bits(tmp_path):
    net = network(monitors={"w": jd.monitors.Average("edges.weight", 1.0)})
    whole, first = run(net, 5.0), run(net, 2.5)
    jd.save(tmp_path / "run.h5", net, first.state)
    net, state = jd.load(tmp_path / "run.h5", parts=[Rule])
    second = run(net, 2.5, state)
    jax.tree.map(np.testing.assert_array_equal, second.state, whole.state)
    np.testing.assert_array_equal(second["w"].values, whole["w"].values[2:])


def pair(coupling, weight=1.0, target=None):
    """A source that stays at its value, and a target that follows it within a ms."""
    populations = {
        "source": jd.Population(jd.models.Linear(0.0), 2),
        "target": jd.Population(target or jd.models.Linear(-1.0), 1),
    }
    edges = jd.Edges([0, 1], [0, 0], weight, 0.3)
    net = jd.Network(populations, {"edges": jd.Projection("source", "target", edges, coupling)}, {})
    return net, net.init(initial={"source.x": [0.6, 0.8]})


@pytest.mark.slow
@pytest.mark.parametrize("target", [jd.models.Linear(-1.0), jd.models.Relay()])
def test_ojas_rule_ends_at_the_unit_vector_along_its_input(target):
    net, state = pair(Oja(), [0.3, -0.1], target)
    np.testing.assert_allclose(run(net, 400.0, state).state["weight"], [0.6, 0.8], rtol=1e-6)


def test_changes_far_below_a_weights_last_digit_add_up_and_changed_code_is_seen():
    rate = [1e-8]

    class Creeping(jd.couplings.AbstractPlasticCoupling):
        def drift(self, state):
            return {"weight": rate[0] * state["source"]}

    net, state = pair(Creeping())
    for rate[0] in 1e-8, -3e-8:
        expected = 1 + rate[0] * 1000 * np.array([0.6, 0.8])
        np.testing.assert_allclose(run(net, 1000.0, state).state["weight"], expected, rtol=1e-7)


@pytest.mark.slow
def test_inhibitory_plasticity_brings_each_neural_mass_to_its_goal():
    class Balancing(jd.couplings.AbstractPlasticCoupling):
        goal: float

        reads = ("post.E",)

        def drift(self, state):
            return {"weight": 2.0 * state["source"] * (state["post.E"] - self.goal)}

        def pre(self, source, target):
            return -source

    class Mass(jd.models.AbstractModel):
        variables, inputs = ("E", "I"), ("drive",)

        def drift(self, state, inputs):
            gained = jax.nn.sigmoid(state["E"] + inputs["drive"])
            return {"E": gained - state["E"], "I": 0.2 + state["E"] - state["I"]}

    edges, goals = jd.Edges([0, 1], [0, 1], 0.0, 0.2), np.array([0.2, 0.4])
    local = jd.Projection("nodes.I", "nodes.drive", edges, Balancing(goals))
    net = jd.Network({"nodes": jd.Population(Mass(), 2)}, {"local": local}, {})
    state = run(net, 500.0, net.init()).state
    np.testing.assert_allclose(state["E"], goals, rtol=1e-5)
    weights = (goals - np.log(goals / (1 - goals))) / (0.2 + goals)
    np.testing.assert_allclose(state["weight"], weights, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rate", "weights", "delays"])
def test_gradients_match_finite_differences_under_vmap(x64, name):
    net = network(edges=jd.Edges(SOURCES, TARGETS, WEIGHTS, DELAYS + 0.013))
    direction = np.random.default_rng(0).normal(size=net.get(name).shape)

    def loss(shift):
        changed = net.set({name: net.get(name) + shift * direction})
        result = run(changed, 2.0, run(changed, 2.0).state)
        return (result["w"].values ** 2).mean() + result.state["nodes.x"].sum()

    below, above = jax.jit(jax.vmap(loss))(jnp.array([-1e-6, 1e-6]))
    np.testing.assert_allclose(jax.jit(jax.grad(loss))(0.0), (above - below) / 2e-6, rtol=1e-6)


@pytest.mark.slow
def test_a_rule_at_rest_is_a_fixed_coupling_with_the_states_weights(x64):
    """The relay's past, too, follows from the weights in the state."""

    def relayed(coupling, weights):
        nodes, relay = jd.Population(jd.models.Linear(-0.5), 4), jd.Population(jd.models.Relay(), 4)
        edges = jd.Edges(SOURCES, TARGETS, weights, DELAYS)
        projections = {
            "out": jd.Projection("nodes", "relay", edges, coupling),
            "back": jd.Projection(
                "relay", "nodes", edges._set("weights", 0.3), jd.couplings.Linear(1)
            ),
        }
        net = jd.Network({"nodes": nodes, "relay": relay}, projections, solver=jd.solvers.RK4())
        return net, net.init(initial={"nodes.x": START})

    net, state = relayed(Oja(0.0), 1.0)
    fixed, same = relayed(jd.couplings.Linear(1.0), WEIGHTS)
    found = run(net, 3.0, state.set({"out.weight": WEIGHTS}))["x"].values
    np.testing.assert_allclose(found, run(fixed, 3.0, same)["x"].values, atol=1e-13)


@pytest.mark.slow
def test_a_projection_may_have_no_edges():
    none = np.zeros(0, int)
    net = network(edges=jd.Edges(none, none), monitors={"x": jd.monitors.Sample("nodes.x")})
    np.testing.assert_allclose(run(net, 1.0).state["nodes.x"], START * np.exp(-0.5), rtol=1e-3)


@pytest.mark.slow
def test_a_module_learns_as_it_does_alone():
    net = network()
    system = jd.modules.connect({name: jd.modules.Module(net) for name in "ab"})
    system = jd.modules.place(system, {"a": 0, "b": len(jax.devices()) - 1})
    state = system.init(initial={"b/nodes.x": START, "b/dopamine.x": 2.0})
    found = run(system, 5.0, state).state["b/edges.weight"]
    np.testing.assert_allclose(found, plain_loop(50, True)[1][-1], atol=1e-6)


def test_what_cannot_take_a_rule_says_so(tmp_path):
    net = network()
    state = start(net)
    with pytest.raises(RuntimeError, match="plastic couplings"):
        jd.simulate(net, 1.0, engine="fused")
    with pytest.raises(TypeError, match="variables of their own"):
        jd.linearise(net)
    with pytest.raises(ValueError, match=r"state\.set"):
        run(net.set(weights=0.1), 1.0, state)
    for other in network(name="renamed"), network(edges=jd.Edges([0], [1], 0.5)):
        with pytest.raises(ValueError, match="belong to another projection"):
            run(other, 1.0, state)
    with pytest.raises(ValueError, match="no place"):
        jd.save(tmp_path / "run.h5", network(name="renamed"), state)
    with pytest.raises(ValueError, match="beyond the `bounds`"):
        net.set(weights=0.9)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"drift": lambda self, state: {"wieght": 0.0}}, "Did you mean 'weight'"),
        ({"drift": lambda self, state: state["source"]}, "must give a dict"),
        ({"drift": lambda self, state: {"weight": state["post.x"]}}, "`initial` or `reads`"),
        ({"initial": {"target": 0.0}}, "has 'target' already"),
        ({"bounds": {"w": (0, 1)}}, r"In `Wrong\.bounds`"),
        ({"reads": "post.x"}, "is a string"),
        ({"reads": ("nodes.x",)}, "has 4 nodes"),
    ],
)
def test_mistakes_in_a_rule_are_named(body, message):
    with pytest.raises((ValueError, TypeError), match=message):
        network(type("Wrong", (Oja,), body)())


@pytest.mark.slow
def test_a_rule_must_be_periodic_in_a_wrapped_phase(connectome):
    class Phases(Oja):
        def pre(self, source, target):
            return jnp.sin(source - target)

    class Periodic(Phases):
        def drift(self, state):
            return {"weight": self.rate * jnp.cos(state["source"] - state["target"])}

    jd.Network.from_connectome(connectome, jd.models.Kuramoto(), Periodic())
    with pytest.raises(ValueError, match="not periodic"):
        jd.Network.from_connectome(connectome, jd.models.Kuramoto(), Phases(1e-9))


@pytest.mark.slow
def test_a_sweep_gives_what_single_runs_give():
    def learnt(net):
        return run(net, 3.0).state["edges.weight"]

    net = network(Rule())
    found = jd.sweep(learnt, net, {"rate": [0.0, 0.4]})
    np.testing.assert_allclose(found, [WEIGHTS, learnt(net.set(rate=0.4))], atol=1e-6)

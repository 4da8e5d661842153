"""The public names, used as a script would use them."""

import zipfile

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd


class Leaky(jd.models.AbstractModel):
    tau: float = 10.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)

    def drift(self, state, inputs):
        return {"x": (jnp.tanh(inputs["drive"]) - state["x"]) / self.tau}


@pytest.mark.slow
def test_from_a_zip_file_to_a_batch_and_a_gradient(tmp_path):
    rng, labels = np.random.default_rng(0), [f"region{index}" for index in range(76)]
    matrices = {"weights": rng.random((76, 76)), "tract_lengths": rng.uniform(0, 30, (76, 76))}
    matrices["weights"] *= rng.random((76, 76)) < 0.1
    with zipfile.ZipFile(tmp_path / "connectivity_76.zip", "w") as archive:
        archive.writestr("centres.txt", "".join(f"{label} 0 0 0\n" for label in labels))
        for name, matrix in matrices.items():
            with archive.open(f"{name}.txt", "w") as file:
                np.savetxt(file, matrix)

    conn = jd.load_connectome(tmp_path / "connectivity_76.zip")
    net = jd.Network.from_connectome(
        conn,
        jd.models.Kuramoto(omega=0.25),
        jd.couplings.Sine(gain=0.01),
        speed=3.0,
        noise=0.01,
        dt=0.1,
        monitors={
            "theta": jd.monitors.Sample("theta", period=1.0),
            "sync": jd.monitors.OrderParameter("theta", period=10.0),
        },
    )
    key = jax.random.key(0)

    run = jd.simulate(net, 1000.0, key=key)
    assert run.engine == "fused"
    assert run["theta"].values.shape == (1000, 76)
    np.testing.assert_array_equal(run["theta"].times, np.arange(1, 1001))
    np.testing.assert_array_equal(run.state["theta"], run["theta"].values[-1])
    order = abs(np.exp(1j * np.asarray(run["theta"].values))[9::10].mean(1))
    np.testing.assert_allclose(run["sync"].values, order, atol=1e-6)
    table = run.to_xarray()
    assert table["theta"].sel(node="region7", theta_time=3.0) == run["theta"].values[2, 7]

    more = jd.simulate(net.set(gain=0.02), 500.0, state=run.state)
    np.testing.assert_array_equal(more["sync"].times, np.arange(1010, 1501, 10))
    start = net.init(key=key, initial={"theta": jnp.zeros(76)})
    np.testing.assert_array_equal(start.past["nodes"]["theta"], 0)

    def synchrony(net, key):
        return jd.simulate(net, 1000.0, key=key)["sync"].values.mean()

    curve = jax.vmap(lambda g: synchrony(net.set(gain=g), key))(jnp.linspace(0, 0.1, 64))
    np.testing.assert_allclose(curve[0], synchrony(net.set(gain=0.0), key), rtol=1e-5)
    assert curve.max() > 2 * curve[0]
    slope = jax.grad(lambda g: synchrony(net.set(gain=g), key))(0.01)
    with jax.enable_x64(True):
        low, high = (float(synchrony(net.set(gain=0.01 + by), key)) for by in (-1e-8, 1e-8))
    np.testing.assert_allclose(slope, (high - low) / 2e-8, rtol=0.02)


def test_a_model_of_ones_own_with_a_parameter_for_each_node(connectome, engine):
    tau = np.array([5.0, 10.0, 20.0, 40.0, 80.0])
    coupling = jd.couplings.Linear(gain=0.0, offset=0.5)
    net = jd.Network.from_connectome(connectome, Leaky(tau), coupling)
    run = jd.simulate(net, 10.0, engine=engine)
    expected = -np.tanh(0.5) * np.expm1(-run["x"].times[:, None] / tau[None])
    assert run.engine == engine
    np.testing.assert_allclose(run["x"].values, expected, rtol=1e-4)


class Rotor(jd.models.AbstractModel):
    variables = ("u", "v")
    inputs = ("left", "right")
    bounds = {"v": (None, 2.5)}
    initial = {"u": 3.0, "v": (1.0, 3.0)}

    def drift(self, state, inputs):
        return {"u": 0.0, "v": inputs["left"] - inputs["right"]}

    def derived(self, state, inputs):
        return {"square": state["u"] ** 2, "balance": inputs["left"] - inputs["right"]}


def test_named_ends_bounds_and_derived_quantities(engine):
    def link(source, target, weight):
        return jd.Projection(
            source, target, jd.Edges([0], [1], weight, 0.5), jd.couplings.Linear(1)
        )

    net = jd.Network(
        {"a": jd.Population(Rotor(), 1), "b": jd.Population(Rotor(), 2)},
        {"one": link("a.square", "b.left", 1.0), "two": link("a.u", "b.right", 2.0)},
        {name: jd.monitors.Sample(f"b.{name}") for name in ("left", "balance", "v")},
    )
    run = jd.simulate(net, 0.2, engine=engine)
    np.testing.assert_allclose(run["left"].values, [[0, 9], [0, 9]])
    np.testing.assert_allclose(run["balance"].values, [[0, 3], [0, 3]])
    np.testing.assert_allclose(run["v"].values, [[2, 2.3], [2, 2.5]], rtol=1e-6)


def test_get_gives_back_what_was_set_and_the_old_network_stays(net, connectome):
    values = {"omega": np.arange(5.0), "gain": 2.0, "noise": 0.3, "speed": 6.0, "dt": 0.5}
    values |= {"weights": 2 * connectome.weights, "max_delay": 20.0}
    changed = net.set(values)
    for name, value in values.items():
        np.testing.assert_array_equal(changed.get(name), value)
        assert np.any(net.get(name) != value)
    assert changed.get("edges.gain") == changed.get("gain")
    has_edge = connectome.weights != 0
    np.testing.assert_array_equal(changed.get("delays"), has_edge * connectome.lengths / 6)
    np.testing.assert_array_equal(changed.set(delays=2.0).get("lengths"), has_edge * 12.0)


def test_changing_what_get_gave_leaves_the_network_alone(build):
    omega = np.ones(5)
    net = build(jd.models.Kuramoto(omega))
    for value in (omega, net.get("omega"), net.get("gain")):
        value *= 2
    assert (net.get("omega").sum(), net.get("gain")) == (5, 0.05)


def test_dense_makes_every_weight_settable(build):
    np.testing.assert_array_equal(
        build(dense=True).set(weights=np.eye(5)).get("weights"), np.eye(5)
    )


@pytest.mark.parametrize("name", ["nodes", "edges", "stimulus", "gain"])
def test_adding_a_monitor_or_a_stimulus_breaks_no_name(build, name):
    pulse = jd.stimuli.Pulse(1.0, 0.0, 1.0, weights=0.5)
    net = build(stimuli=pulse, monitors={name: jd.monitors.Sample("theta")})
    values = {"omega": 1.0, "gain": 2.0, "stimulus.amplitude": 3.0, "stimulus.weights": 4.0}
    assert {name: net.set(values).get(name) for name in values} == values
    assert net.get("weights").shape == (5, 5)


def test_editing_a_state_changes_the_present_and_keeps_the_past(net, key):
    state = net.init(key=key, past="random")
    edited = state.set(theta=1.0)
    np.testing.assert_array_equal(edited["nodes.theta"], np.ones(5))
    assert (state["theta"] != 1).all()
    assert eqx.tree_equal(edited.past, state.past)
    assert len(np.unique(state.past["nodes"]["theta"])) == state.past["nodes"]["theta"].size


def test_noise_of_zero_needs_no_key(net):
    run = jd.simulate(net.set(noise=0.0, gain=0.0), 20.0, state=net.init(initial={"theta": 0.0}))
    np.testing.assert_allclose(run.state["theta"], 0.25 * 20, rtol=1e-5)

"""Systems that the tests share with the processes that they start."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxdelay as jd
from jaxdelay.modules import AbstractStepper, Module, Pattern, connect

DT = 0.5
DURATION = 23.5


class Leaky(jd.models.AbstractModel):
    tau: float = 4.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)
    initial = {"x": (-1.0, 1.0)}

    def drift(self, state, inputs):
        return {"x": (jnp.tanh(inputs["drive"]) - state["x"]) / self.tau}

    def derived(self, state, inputs):
        return {"square": state["x"] ** 2}


class Mixer(AbstractStepper):
    keep: float = 0.8

    variables = ("y",)
    inputs = ("hits",)

    def step(self, state, inputs, dt):
        return {"y": self.keep * jnp.roll(state["y"], 1) + inputs["hits"] - state["y"].mean() / 4}


def alone(model, size, **settings):
    return jd.Network({"nodes": jd.Population(model, size, **settings)}, monitors={}, dt=DT)


def rates(name, size=3, noise=0.05):
    conn = jd.Connectome(*np.random.default_rng(size).random((2, size, size)))
    coupling = jd.couplings.Linear(0.4)
    net = jd.Network.from_connectome(
        conn, Leaky(), coupling, speed=0.5, noise=noise, dt=DT, monitors={}
    )
    outputs = {f"/{name}/out[0:{size}]": "x", f"/{name}/square[0:{size}]": "square"}
    return Module(net, inputs={f"/{name}/in[0:{size}]": "drive"}, outputs=outputs)


def loop():
    """Rates drive neurons, whose spikes reach a step function, which feeds back."""
    neuron = jd.neurons.LIF(tau=3.0, v_rest=1.2, v_threshold=1.0, refractory=1.0)
    modules = {
        "a": rates("a"),
        "b": Module(
            alone(neuron, 4, noise=0.1),
            inputs={"/b/in[0:4]": "drive"},
            spike_outputs={"/b/out[0:4]": "nodes"},
        ),
        "c": Module(
            alone(Mixer(), 2, noise=0.02),
            spike_inputs={"/c/in[0:2]": "hits"},
            outputs={"/c/out[0:2]": "y"},
        ),
    }
    patterns = {
        "ab": Pattern("/a/out[2,0,0],/a/square[1]", "/b/in[0:4]", 0.7, [2.0, 2.2, 3.5, 2.5]),
        "bc": Pattern("/b/out[3,0,1]", "/c/in[0,1,1]", [0.3, 0.5, 0.2], [2, 3, 2], fan_in=True),
        "ca": Pattern.all_to_all("/c/out[0:2]", "/a/in[0,2]", [[1, -1], [0.5, 2]], 2.5),
    }
    monitors = {
        "x": jd.monitors.Sample("a/nodes.x"),
        "heard": jd.monitors.Sample("/b/in[3,1]"),
        "spikes": jd.monitors.Spikes("/b/out/*"),
        "y": jd.monitors.Average("/c/out[0:2]", period=1.5),
    }
    return connect(modules, patterns, monitors)


def pair(size=3):
    """Two continuous modules that feed each other."""
    patterns = {
        "ab": Pattern(f"/a/out[0:{size}]", f"/b/in[0:{size}]", 0.8, 2.2),
        "ba": Pattern("/b/out[0:2]", "/a/in[1,0]", -0.6, 3.0),
    }
    monitors = {"y": jd.monitors.Sample("b/nodes.x", period=1.5)}
    return connect({"a": rates("a", size), "b": rates("b", size + 1)}, patterns, monitors)


def stepped(delay=4.0, extra=False):
    """Rates that are worth a kernel, in a loop with a step function."""
    ports = {"inputs": {"/b/in[0:2]": "hits"}, "outputs": {"/b/out[0:2]": "y"}}
    modules = {"a": rates("a", 8), "b": Module(alone(Mixer(), 2, noise=0.02), **ports)}
    patterns = {
        "ab": Pattern("/a/out[5,1]", "/b/in[0:2]", 0.8, [delay, 5.2]),
        "ba": Pattern("/b/out[0:2]", "/a/in[1,0]", -0.6, 4.5),
    }
    if extra:
        modules["c"] = rates("c")
        patterns["ac"] = Pattern("/a/out[0]", "/c/in[0]", 1.0, 4.0)
        patterns["ca"] = Pattern("/c/out[0]", "/a/in[2]", 1.0, 4.0)
    return connect(modules, patterns, {"y": jd.monitors.Average("b/nodes.y", period=1.5)})


def outcome(system, engine, duration=DURATION, **settings):
    """Records, the final state and gradients from the last module back to the first."""

    def loss(values):
        key = jax.random.key(1)
        run = jd.simulate(system.set(values), duration, key=key, engine=engine, **settings)
        return jnp.mean(run["y"].values ** 2), run

    values = {"a/nodes.tau": 4.0, "a/edges.gain": 0.4}
    link = next(name for name in sorted(system.projections) if name.startswith("ab"))
    values |= {f"{link}.weights": jnp.asarray(system.get(f"{link}.weights"), float)}
    (_, run), gradient = jax.value_and_grad(loss, has_aux=True)(values)
    records = {n: run[n].raster if n == "spikes" else run[n].values for n in run}
    return jax.tree.map(np.asarray, (records, run.state.variables, run.state.past, gradient))


def assert_close(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(np.float64(a), np.float64(b), rtol=1e-4, atol=2e-6)

"""Which engine runs a user's own model, and what reaches the generated code."""

import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.engines import _choice
from jaxdelay.engines.fused.runtime import _cpu


def ring(model, population="nodes", projection="edges", monitors=None, **options):
    edges = jd.Edges([0, 1, 2], [1, 2, 0], delays=[0.0, 0.25, 1.0])
    return jd.Network(
        {population: jd.Population(model, 3, **options)},
        {projection: jd.Projection(population, population, edges, jd.couplings.Linear(0.5))},
        monitors,
    )


class Sorting(jd.models.AbstractModel):
    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)

    def drift(self, state, inputs):
        return {"x": jnp.sort(jnp.stack([state["x"] + 2, 1.0]))[0]}


def test_an_operation_that_cannot_be_printed_falls_back_with_one_warning(monkeypatch):
    monkeypatch.setattr(_choice, "_reported", set())
    net = ring(Sorting())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        runs = [jd.simulate(net, duration) for duration in (0.1, 0.2)]
    assert [run.engine for run in runs] == ["xla", "xla"]
    assert ["`sort`" in str(warning.message) for warning in caught] == [True]
    np.testing.assert_allclose(runs[1].state["x"], 0.2, rtol=1e-6)
    with pytest.raises(RuntimeError, match=r"fused engine cannot run.*`sort`"):
        jd.simulate(net, 0.1, engine="fused")


@pytest.mark.parametrize(
    "derivative",
    [
        jax.jacfwd,
        lambda f: jax.jacfwd(jax.jit(f)),
        lambda f: jax.jit(lambda x: jax.jvp(f, (x,), (1.0,))),
        pytest.param(jax.hessian, marks=pytest.mark.slow),
        pytest.param(lambda f: jax.grad(jax.grad(f)), marks=pytest.mark.slow),
    ],
)
def test_forward_mode_and_second_derivatives_name_the_engine_that_has_them(derivative):
    net = ring(jd.models.Linear())

    def last(gain):
        return jd.simulate(net.set(gain=gain), 0.2, engine="fused").state["x"][0] ** 2

    with pytest.raises(TypeError, match='engine="xla"'):
        derivative(last)(0.5)


class Learned(jd.models.AbstractModel):
    network: eqx.nn.MLP
    tau: float = 2.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)
    initial = {"x": (-1.0, 1.0)}

    def drift(self, state, inputs):
        return {"x": self.network(jnp.stack([state["x"], inputs["drive"]])) / self.tau}


@pytest.mark.usefixtures("x64")
@pytest.mark.slow
def test_a_model_may_hold_a_neural_network():
    # The layers are as wide as the population, and must not be taken for values of each node.
    key = jax.random.key(0)
    mlp = eqx.nn.MLP(2, "scalar", width_size=3, depth=2, activation=jnp.tanh, key=key)
    net = ring(Learned(mlp))
    state = net.init(key=key)

    @eqx.filter_value_and_grad
    def fused(mlp):
        run = jd.simulate(net.set(network=mlp), 1.0, state=state, engine="fused")
        return (run.state["x"] ** 2).sum()

    @eqx.filter_jit
    @eqx.filter_value_and_grad
    def by_hand(mlp):
        def slope(history, n):
            late = (history[n - 2, 1] + history[n - 3, 1]) / 2
            drive = 0.5 * jnp.stack([history[n - 10, 2], history[n, 0], late])
            return jax.vmap(mlp)(jnp.stack([history[n], drive], axis=1)) / 2

        def step(history, n):
            first = slope(history, n)
            second = slope(history.at[n + 1].set(history[n] + 0.1 * first), n + 1)
            return history.at[n + 1].set(history[n] + 0.05 * (first + second)), None

        history, _ = jax.lax.scan(step, jnp.tile(state["x"], (21, 1)), jnp.arange(10, 20))
        return (history[-1] ** 2).sum()

    for ours, expected in zip(*(jax.tree.leaves(f(mlp)) for f in (fused, by_hand)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-10)


def test_names_and_labels_stay_text(monkeypatch):
    texts = [f'{mark} */ "); }} {{0}} %s \\\n#error é😀 $(x) <b>' for mark in "0123456"]
    population, projection, variable, drive, monitor, stimulus, label = (f"MARK{t}" for t in texts)

    class Model(jd.models.AbstractModel):
        variables = outputs = (variable,)
        inputs = (drive,)

        def drift(self, state, inputs):
            return {variable: inputs[drive]}

    sources, load = [], _cpu.load_cpu_kernel
    monkeypatch.setattr(_cpu, "load_cpu_kernel", lambda text: sources.append(text) or load(text))
    net = ring(
        Model(),
        population,
        projection,
        {monitor: jd.monitors.Sample(f"{population}.{variable}")},
        labels=[label, "time", ""],
        noise={variable: 0.0},
        stimuli={stimulus: jd.stimuli.Pulse(1.0, 0.0, 1.0)},
    )
    net = net.set({f"{projection}.gain": 0.0, f"{stimulus}.amplitude": 2.0})
    with jax.default_device(jax.devices("cpu")[0]):
        run = jd.simulate(net, 0.5, key=jax.random.key(0), engine="fused")
    assert run.to_xarray()[monitor].sel(node=label)[-1] == pytest.approx(1.0)
    assert sources
    assert not any("MARK" in source for source in sources)

"""What the cases under `conformance` leave out."""

import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import jaxdelay as jd
from jaxdelay import models

MODELS = [k for k in map(vars(models).get, models.__all__) if not inspect.isabstract(k)]


def final_state(model, size, duration, dt, engine, **initial):
    net = jd.Network({"nodes": jd.Population(model, size)}, monitors={}, dt=dt)
    return jd.simulate(net, duration, state=net.init(initial=initial), engine=engine).state


def test_a_wong_wang_node_finds_its_fixed_point(engine):
    def slope(S):
        excess = 0.27 * (0.6 * 0.2609 * S + 0.33) - 0.108
        return -S / 100 + 0.641 * (1 - S) * excess / (1 - np.exp(-154 * excess))

    state = final_state(models.ReducedWongWang(), 1, 5000.0, 1.0, engine)
    assert state["S"][0] == pytest.approx(brentq(slope, 0.0, 0.4), rel=2e-5)


def rate_and_slope(currents):
    model = models.ReducedWongWang(a=0.25, b=0.125, d=154.0, J_N=1.0, I_o=0.0)

    def rate(current):
        return model.derived({"S": 0.0}, {"drive": current})["rate"]

    return jax.jit(jax.vmap(jax.value_and_grad(rate)))(jnp.asarray(currents, float))


def test_the_wong_wang_rate_at_threshold_and_far_from_it():
    rates, slopes = rate_and_slope([0.5, -1e20, 1e20])
    np.testing.assert_allclose(rates, [1 / 154, 0, 0.25e20], rtol=1e-6)
    np.testing.assert_allclose(slopes, [0.125, 0, 0.25], rtol=1e-6)


def test_the_wong_wang_rate_keeps_its_digits_near_threshold():
    offsets = np.geomspace(1e-5, 0.3, 200)
    currents = (0.5 + np.concatenate([-offsets, offsets])).astype(np.float32)
    z = 154 * (0.25 * currents.astype(np.float64) - 0.125)
    rates, slopes = rate_and_slope(currents)
    np.testing.assert_allclose(rates, z / -np.expm1(-z) / 154, rtol=2e-6)
    exact = 0.25 * (-np.expm1(-z) - z * np.exp(-z)) / np.expm1(-z) ** 2
    np.testing.assert_allclose(slopes, exact, rtol=2e-5)


def test_the_second_inputs_reach_the_inhibitory_pool():
    state = {"S_e": 0.2, "S_i": 0.05}
    found = models.ReducedWongWangExcInh().derived(state, {"drive_e": 0.0, "drive_i": 0.1})
    assert found["current_e"] == pytest.approx(0.382 + 1.4 * 0.15 * 0.2 - 0.05)
    assert found["current_i"] == pytest.approx(0.7 * 0.382 + 0.15 * 0.2 - 0.05 + 2 * 0.15 * 0.1)

    state = {"E": 0.2, "I": 0.1}
    driven = models.WilsonCowan().drift(state, {"drive_e": 0.0, "drive_i": 1.5})
    biased = models.WilsonCowan(Q=1.5).drift(state, {"drive_e": 0.0, "drive_i": 0.0})
    assert (driven["E"], driven["I"]) == (biased["E"], biased["I"])


@pytest.mark.slow
def test_fitzhugh_nagumo_follows_scipy(engine):
    def slopes(t, x):
        return x[0] - x[0] ** 3 / 3 - x[1] + 0.5, 0.08 * (x[0] + 0.7 - 0.8 * x[1])

    expected = solve_ivp(slopes, (0, 60), [1.0, 0.0], rtol=1e-9, atol=1e-9).y[:, -1]
    state = final_state(models.FitzHughNagumo(I=0.5), 1, 60.0, 0.01, engine, V=1.0, W=0.0)
    np.testing.assert_allclose([state["V"][0], state["W"][0]], expected, atol=2e-4)


@pytest.mark.parametrize("modification", [False, True])
def test_epileptor2_is_the_epileptor_at_rest_with_y1_settled(modification, x64):
    x1, z, drive = np.linspace(-2.0, -0.1, 5), np.linspace(2.5, 4.0, 5), 0.3
    state = {"x1": x1, "y1": 1 - 5 * x1**2, "z": z, "x2": 0.0, "y2": 0.0, "g": 0.0}
    shared = {"x0": -2.0, "tt": 0.5, "modification": modification}
    full = models.Epileptor(Ks=-1.0, **shared).drift(state, {"drive_x1": drive, "drive_x2": 0.0})
    for name, slope in models.Epileptor2(**shared).drift(state, {"drive": drive}).items():
        np.testing.assert_allclose(slope, full[name], rtol=1e-10)


@pytest.mark.slow
def test_epileptor2_has_seizures_above_its_threshold(engine):
    nodes = jd.Population(models.Epileptor2(x0=[-2.1, -2.02]), 2)
    net = jd.Network({"nodes": nodes}, monitors={"x1": jd.monitors.Sample("x1", 10.0)})
    highest = jd.simulate(net, 10_000.0, engine=engine)["x1"].values.max(axis=0)
    assert highest[0] < -4 / 3
    assert highest[1] > 0


@pytest.mark.parametrize("kind", MODELS)
def test_gradients_are_finite_far_from_rest(kind):
    model = jax.tree.map(jnp.asarray, kind())

    def total(arguments):
        model, state, inputs = arguments
        return sum(jax.tree.leaves((model.drift(state, inputs), model.derived(state, inputs))))

    def slopes(value):
        given = (dict.fromkeys(names, value) for names in (model.variables, model.inputs))
        return jnp.stack(jax.tree.leaves(eqx.filter_grad(total)((model, *given))))

    assert np.isfinite(jax.jit(jax.vmap(slopes))(jnp.array([-1e3, 0.0, 1e3]))).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_random_initial_states_do_not_diverge(kind, engine):
    dt = {models.Epileptor: 0.05, models.MontbrioPazoRoxin: 0.02}.get(kind, 0.1)
    net = jd.Network({"nodes": jd.Population(kind(), 64)}, monitors={}, dt=dt)
    state = jd.simulate(net, 2000.0, key=jax.random.key(0), engine=engine).state
    assert all(np.isfinite(state[variable]).all() for variable in kind.variables)


def test_bad_settings():
    with pytest.raises(TypeError, match=r"shift_sigmoid.*True or False"):
        models.WilsonCowan(shift_sigmoid=[True, False])
    with pytest.raises(ValueError, match=r"Sigmoidal\.sigma"):
        jd.couplings.Sigmoidal(1.0, sigma=0.0)

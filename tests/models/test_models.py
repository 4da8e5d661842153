"""What the cases under `conformance` leave out."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import jaxdelay as jd
from jaxdelay import models

MODELS = [
    getattr(models, name) for name in models.__all__ if name not in ("AbstractModel", "Relay")
]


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


# Rates, concentrations and tables have a domain, outside which these give NaN.
CONFINED = {
    models.ALN: (0.0, 0.1),
    models.KIonEx: (0.0, 1.0),
    models.ZerlautAdaptationFirstOrder: (0.0, 0.01, 1.0),
    models.ZerlautAdaptationSecondOrder: (0.0, 0.01, 1.0),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_gradients_are_finite_far_from_rest(kind):
    model = jax.tree.map(jnp.asarray, kind())

    def total(arguments):
        model, state, inputs = arguments
        return sum(jax.tree.leaves((model.drift(state, inputs), model.derived(state, inputs))))

    def slopes(value):
        given = (dict.fromkeys(names, value) for names in (model.variables, model.inputs))
        return jnp.stack(jax.tree.leaves(eqx.filter_grad(total)((model, *given))))

    places = jnp.array(CONFINED.get(kind, (-1e3, 0.0, 1e3)))
    assert np.isfinite(jax.jit(jax.vmap(slopes))(places)).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_random_initial_states_do_not_diverge(kind):
    net = jd.Network({"nodes": jd.Population(kind(), 64)}, monitors={})
    state = jd.simulate(net, 2000.0, key=jax.random.key(0)).state
    assert all(np.isfinite(state[variable]).all() for variable in kind.variables)


def test_bad_settings():
    with pytest.raises(TypeError, match=r"shift_sigmoid.*True or False"):
        models.WilsonCowan(shift_sigmoid=[True, False])
    with pytest.raises(ValueError, match=r"Sigmoidal\.sigma"):
        jd.couplings.Sigmoidal(1.0, sigma=0.0)
    with pytest.raises(ValueError, match="Pass 1, 2 or 3"):
        models.EpileptorCodim3(N=0)
    with pytest.raises(ValueError, match="10 coefficients"):
        models.ZerlautAdaptationFirstOrder(P_e=[1.0, 2.0])
    with pytest.raises(ValueError, match=r"Rose\.sigma"):
        models.ReducedSetHindmarshRose(sigma=0.0)


def triangle(model, gain, **options):
    connectome = jd.Connectome(1 - np.eye(3), np.full((3, 3), 15.0))
    return jd.Network.from_connectome(connectome, model, jd.couplings.Difference(gain), **options)


def test_an_epileptor_hears_its_stimulus_and_refuses_a_coupling_that_it_would_ignore(key):
    shock = {"shock": jd.stimuli.Pulse(0.0, 50.0, 100.0)}
    net = triangle(models.Epileptor(x0=[-1.6, -2.2, -2.2]), 0.0, stimuli=shock)

    def x1(values):
        return jd.simulate(net.set(values), 200.0, key=key)["x1"].values

    # With tt = 1 the stimulus is a change of `Iext`.
    steady = {"shock.start": 0.0, "shock.width": 200.0, "shock.amplitude": -0.5}
    np.testing.assert_allclose(x1(steady), x1({"Iext": 2.6}), atol=1e-4)
    assert abs(x1({"shock.amplitude": 10.0}) - x1({})).max() > 1
    assert abs(x1({"gain": 5.0, "Kvf": 0.1}) - x1({})).max() > 0.01
    with pytest.raises(ValueError, match=r"Epileptor.*Ks = Kvf = Kf = 0"):
        x1({"gain": 5.0})


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (models.Epileptor2D(), "nodes"),
        (models.EpileptorCodim3(), "nodes"),
        (models.EpileptorCodim3SlowMod(), "nodes"),
        (models.Epileptor(Ks=-1.0), "nodes.drive_x2"),
        (models.EpileptorRestingState(), "nodes.drive_x1"),
        (models.MontbrioPazoRoxin(), "nodes.drive_V"),
        (models.GastSchmidtKnosche_SF(), "nodes.drive_V"),
        (models.Hopfield(), "nodes.drive_theta"),
    ],
)
def test_no_model_ignores_a_projection_in_silence(model, target):
    link = jd.Projection("nodes", target, jd.Edges([0], [1]), jd.couplings.Linear(1.0))
    with pytest.raises(ValueError, match="would ignore"):
        jd.simulate(jd.Network({"nodes": jd.Population(model, 2)}, {"link": link}), 1.0)


def test_nor_a_stimulus():
    model, pulse = models.MontbrioPazoRoxin(cr=0.0, cv=1.0), jd.stimuli.Pulse(1.0, 0.0, 1.0)
    with pytest.raises(ValueError, match="ignore what arrives at drive_r"):
        jd.simulate(triangle(model, 1.0, stimuli=pulse), 1.0)


def test_weights_that_are_meant_pass():
    models.Epileptor(allow_uncoupled=True).check_coupling()
    models.Epileptor(Ks=[0.0, -1.0]).check_coupling()
    models.Epileptor().check_coupling(["x1"])
    jax.eval_shape(lambda Ks: models.Epileptor(Ks=Ks).check_coupling(), 0.0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", MODELS)
def test_a_stimulus_reaches_every_model_by_default(kind):
    flat = models.ALN.Tables.from_arrays([0, 1], [1, 2], *np.ones((3, 2, 2)))
    model, pulse = kind(flat) if kind is models.ALN else kind(), jd.stimuli.Pulse(1.0, 0.0, 1.0)
    onto = jd.Population(model, 1, stimuli=pulse).stimuli["stimulus"].onto
    if onto not in model.variables:
        state, quiet = dict.fromkeys(model.variables, 0.01), dict.fromkeys(model.inputs, 0.0)
        assert model.drift(state, quiet | {onto: 0.1}) != model.drift(state, quiet)


def test_jansen_rit_says_that_its_threshold_is_not_the_papers():
    assert models.JansenRit().v0 == 5.52
    assert "5.52 mV is TVB's" in models.JansenRit.__doc__

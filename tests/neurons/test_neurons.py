"""One neuron at a time, against SciPy and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, linalg

import jaxdelay as jd
from jaxdelay import neurons


class Resonator(neurons.AbstractNeuron):
    stiffness: float = 1.0

    variables = ("v", "w", "fast")
    inputs = ("drive",)
    held = ("v",)

    def drift(self, state, inputs):
        v, w, fast = (state[name] for name in self.variables)
        return {
            "v": -0.1 * v - w + fast + inputs["drive"],
            "w": v - 0.2 * w,
            "fast": -self.stiffness * fast,
        }

    def threshold(self, state):
        return state["v"] - 10


def stepped(neuron, start, dt, steps=1, drive=0.0, is_refractory=False):
    state = {name: jnp.asarray(x, float) for name, x in zip(neuron.variables, start, strict=True)}
    for _ in range(steps):
        state = neuron.step(state, {"drive": jnp.asarray(drive)}, dt, jnp.bool(is_refractory))
    return np.array([state[name] for name in neuron.variables])


@pytest.mark.parametrize("is_refractory", [False, True])
@pytest.mark.parametrize("stiffness", [0.0, 1.0, 500.0])
def test_exact_solves_a_users_linear_neuron(stiffness, is_refractory, x64):
    matrix = np.array([[-0.1, -1, 1, 3], [1, -0.2, 0, 0], [0, 0, -stiffness, 0], [0, 0, 0, 0]])
    matrix[0] *= not is_refractory
    neuron = Resonator(stiffness, method=neurons.Exact())
    found = stepped(neuron, [1, 2, 3], 0.5, drive=3.0, is_refractory=is_refractory)
    np.testing.assert_allclose(found, (linalg.expm(0.5 * matrix) @ [1, 2, 3, 1])[:3], atol=1e-10)


@pytest.mark.parametrize("tau_exc", [0.5, 20.0, 20.0001])
def test_current_lif_is_exact_even_if_time_constants_agree(tau_exc, x64):
    matrix = np.array([[-1 / 20, 1 / 20, 1 / 20], [0, -1 / tau_exc, 0], [0, 0, -1 / 10]])
    found = stepped(neurons.CurrentLIF(tau_exc=tau_exc), [1, 5, -2], 1.0)
    np.testing.assert_allclose(found, linalg.expm(matrix) @ [1, 5, -2], atol=1e-13)


@pytest.mark.parametrize(
    ("method", "order"), [(neurons.Euler(), 1), (neurons.ExponentialEuler(), 1), (neurons.RK4(), 4)]
)
def test_methods_have_their_order(method, order, x64):
    def slope(_, y):
        v, exc, inh = y
        return [(-60 - v - exc * v + inh * (-80 - v)) / 20, -exc / 5, -inh / 10]

    start, neuron = [-55.0, 2.0, 1.0], neurons.ConductanceLIF(method=method)
    truth = integrate.solve_ivp(slope, (0, 2), start, "DOP853", rtol=1e-13, atol=1e-13).y[0, -1]
    coarse, fine = (abs(stepped(neuron, start, 2 / n, n)[0] - truth) for n in (8, 16))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


def test_hodgkin_huxley_starts_at_rest_and_is_smooth_where_its_rates_are_zero_over_zero():
    neuron = neurons.HodgkinHuxley()
    rest = {name: jnp.asarray(neuron.initial.get(name, 0.0)) for name in neuron.variables}
    assert max(map(abs, neuron.drift(rest, {"drive": 0.0}).values())) < 0.01

    def opening(v):
        return neuron.drift(rest | {"v": v, "m": 0.0}, {"drive": 0.0})["m"]

    assert jax.value_and_grad(opening)(-40.0) == pytest.approx((1.0, 0.05))


def test_adex_survives_an_upstroke_within_a_step_of_rk4():
    v, w, *_ = stepped(neurons.AdEx(v_threshold=0.0, method=neurons.RK4()), [-30, 0, 0, 0], 0.1)
    assert 0 < v < np.inf
    assert 0 < w < 1


@pytest.mark.parametrize("name", ["Arctan", "FastSigmoid", "Gaussian", "Triangle"])
def test_a_surrogate_is_a_step_whose_slope_has_an_area_of_one(name):
    surrogate = getattr(neurons, name)(width=2.0)
    np.testing.assert_array_equal(surrogate(jnp.array([-1e-6, 0.0, 1e-6])), [0, 0, 1])
    x = np.sinh(np.linspace(-11, 11, 4001))
    assert np.trapezoid(jax.vmap(jax.grad(surrogate))(x), x) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_every_neuron_fires_under_a_current_on_both_engines(engine):
    models = {
        "lif": neurons.LIF(v_rest=30.0, v_reset=10.0, refractory=2.0),
        "conductance": neurons.ConductanceLIF(v_rest=-45.0),
        "izhikevich": neurons.Izhikevich(current=10.0, method=neurons.RK4()),
        "squid": neurons.HodgkinHuxley(current=10.0),
        "own": Resonator(method=neurons.Exact()),
    }
    net = jd.Network(
        {name: jd.Population(model, 1) for name, model in models.items()},
        monitors={name: jd.monitors.Spikes(name) for name in models},
        dt=0.01,
    )
    run = jd.simulate(net, 200.0, state=net.init(initial={"own.fast": 1.0}), engine=engine)
    periods = {name: np.diff(run[name].times)[-1] for name in models if name != "own"}
    assert periods["lif"] == pytest.approx(2 + 20 * np.log(2), abs=0.02)
    assert periods["conductance"] == pytest.approx(20 * np.log(3), abs=0.02)

    def slope(_, y):
        return [0.04 * y[0] ** 2 + 5 * y[0] + 150 - y[1], 0.02 * (0.2 * y[0] - y[1])]

    def peak(_, y):
        return y[0] - 30

    peak.terminal, start = True, [-65, -13]
    for _ in run["izhikevich"].times:
        rise = integrate.solve_ivp(slope, (0, 100), start, events=peak, rtol=1e-9)
        start = [-65, rise.y[1, -1] + 8]
    assert periods["izhikevich"] == pytest.approx(rise.t[-1], abs=0.05)
    # The squid axon fires at 68 Hz under 10 uA per square cm.
    assert 1000 / periods["squid"] == pytest.approx(68, abs=1)
    matrix = np.array([[-0.1, -1, 1], [1, -0.2, 0], [0, 0, -1]])
    assert run.state["own.v"][0] == pytest.approx(linalg.expm(200 * matrix)[0, 2], rel=1e-2, abs=0)

"""Convergence to the continuous-time solutions of delay equations."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd

FOLDER = Path(__file__).parent / "reference" / "dde"
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]

pytestmark = pytest.mark.usefixtures("x64")
slow = pytest.mark.slow


def load(name):
    return CASES[name]["parameters"], dict(np.load(FOLDER / f"{name}.npz"))


def network(model, coupling, data, dt, *, solver=None, **options):
    targets, sources = np.nonzero(data["weights"])
    weights, delays = data["weights"][targets, sources], data["delays"][targets, sources]
    edges = jd.Edges(sources=sources, targets=targets, weights=weights, delays=delays)
    return jd.Network(
        {"nodes": jd.Population(model, len(data["weights"]))},
        {"edges": jd.Projection("nodes", "nodes", edges, coupling, **options)},
        {v: jd.monitors.Sample(v, data["times"][1]) for v in model.variables},
        dt=dt,
        solver=solver,
    )


def with_loop(data, delay):
    return data | {"weights": np.ones((1, 1)), "delays": np.full((1, 1), delay)}


def solve(net, data, engine):
    """The trajectory without its first row, as [time, variable, node]."""
    variables = net.populations["nodes"].model.variables
    start = net.init(initial=dict(zip(variables, data["initial_state"], strict=True)))
    run = jd.simulate(net, data["times"][-1], state=start, engine=engine)
    return jnp.stack([run[variable].values for variable in variables], axis=1)


def error(found, expected):
    assert found.shape == expected.shape
    return np.abs(found - expected).max()


def order(steps, errors):
    return np.polyfit(np.log(steps), np.log(errors), 1)[0]


def stuart_landau(parameters, data, dt, **options):
    model = jd.models.SupHopf(a=parameters["a"], omega=parameters["omega"])
    return network(model, jd.couplings.Difference(parameters["K"]), data, dt, **options)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("stuart_landau_4", {}, 2),
        ("stuart_landau_4", {"solver": jd.solvers.Euler()}, 1),
        pytest.param("stuart_landau_4_on_grid", {"interpolation": "nearest"}, 2, marks=slow),
    ],
    ids=["defaults", "euler", "on_grid"],
)
def test_order_on_stuart_landau(name, options, expected, engine):
    (parameters, data), steps = load(name), [0.05, 0.02, 0.00625]
    nets = [stuart_landau(parameters, data, dt, **options) for dt in steps]
    errors = [error(solve(net, data, engine), data["trajectory"][1:]) for net in nets]
    assert order(steps, errors) == pytest.approx(expected, abs=0.1)
    assert errors[-1] < {1: 5e-3, 2: 2e-5}[expected]


@slow
def test_gradients_of_weights_and_delays_converge(engine):
    parameters, data = load("stuart_landau_4_gradient")
    mask, steps, errors = data["edge_mask"] == 1, [0.05, 0.00625], []

    def loss(values, net):
        return jnp.mean((solve(net.set(values), data, engine)[:, 0] - data["target"][1:]) ** 2)

    for dt in steps:
        net = stuart_landau(parameters, data, dt)
        values = {name: data[name][mask] for name in ("weights", "delays")}
        value, slopes = jax.value_and_grad(loss)(values, net)
        pairs = [(slopes[name], data[f"dloss_d{name}"][mask]) for name in values]
        errors.append([error(a, b) / np.abs(b).max() for a, b in [(value, data["loss"]), *pairs]])
    of_loss, of_weights, of_delays = np.transpose(errors)
    assert order(steps, of_loss) > 1.8
    assert order(steps, of_weights) > 1.8
    # The slope of a linear interpolation is first order.
    assert order(steps, of_delays) > 0.8
    assert of_weights[-1] < 1e-4
    assert of_delays[-1] < 1e-2


@slow
def test_linear_unit_delay_and_its_slope_for_the_delay(engine):
    parameters, data = load("linear_unit_delay")
    data, steps, errors = with_loop(data, parameters["tau"]), [0.01, 0.0025], []
    # Reverse mode, which both engines have, gives weighted sums of the slopes over time.
    probes = np.cos(np.outer(np.arange(4), data["times"][1:])) * data["times"][1]

    def path(delay, net):
        return solve(net.set(delays=delay), data, engine)[:, 0, 0]

    for dt in steps:
        net = network(jd.models.Linear(gamma=0.0), jd.couplings.Linear(-1.0), data, dt)
        found, pullback = jax.vjp(lambda delay, net=net: path(delay, net), parameters["tau"])
        slopes = np.array([pullback(probe)[0] for probe in probes])
        expected = probes @ data["dx_dtau"][1:, 0, 0]
        errors.append([error(found, data["trajectory"][1:, 0, 0]), error(slopes, expected)])
    of_path, of_slopes = np.transpose(errors)
    assert order(steps, of_path) == pytest.approx(2, abs=0.1)
    assert order(steps, of_slopes) > 0.9
    assert of_path[-1] < 1e-5
    assert of_slopes[-1] < 1e-2


@slow
def test_dx_dtau_converges_at_every_time():
    parameters, data = load("linear_unit_delay")
    data, steps, errors = with_loop(data, parameters["tau"]), [0.01, 0.0025], []
    for dt in steps:
        net = network(jd.models.Linear(gamma=0.0), jd.couplings.Linear(-1.0), data, dt)
        slopes = jax.jacfwd(lambda tau, net=net: solve(net.set(delays=tau), data, "xla"))(1.0)
        # At t = 1 the slope jumps, and has no one value.
        is_smooth = ~np.isclose(data["times"][1:], 1.0)
        errors.append(error(slopes[is_smooth], data["dx_dtau"][1:][is_smooth]))
    assert order(steps, errors) > 0.9
    assert errors[-1] < 2 * steps[-1]


@slow
def test_mackey_glass(engine):
    p, data = load("mackey_glass")
    data, steps = with_loop(data, p["tau"]), [0.125, 0.03125]
    coupling = jd.couplings.Custom(lambda u, _: u / (1 + u ** p["n"]), gain=p["beta"])
    nets = [network(jd.models.Linear(gamma=-p["gamma"]), coupling, data, dt) for dt in steps]
    paths = [np.asarray(solve(net, data, engine)) for net in nets]
    errors = [error(path, data["trajectory"][1:]) for path in paths]
    assert order(steps, errors) == pytest.approx(2, abs=0.1)
    assert errors[-1] < 1e-3

    x, times = paths[-1][:, 0, 0] - 1, data["times"][1:]
    i = np.flatnonzero((x[:-1] < 0) & (x[1:] >= 0))[-2:]
    crossings = times[i] + times[0] * x[i] / (x[i] - x[i + 1])
    period = CASES["mackey_glass"]["limit_cycle_period"]
    assert crossings[1] - crossings[0] == pytest.approx(period, abs=5e-3)


@slow
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("kuramoto_pair")])
def test_a_kuramoto_pair_locks(name, engine):
    p, data = load(name)
    model = jd.models.Kuramoto(omega=p["omega"], wrap=False)
    net = network(model, jd.couplings.Sine(p["K"]), data, 0.0125, max_delay=3.0)

    def frequency(delay):
        phases = solve(net.set(delays=delay), data, engine)[:, 0]
        return (phases[-1, 0] - phases[-41, 0]) / data["times"][40], phases

    (locked, phases), slope = jax.value_and_grad(frequency, has_aux=True)(p["tau"])
    assert error(phases, data["trajectory"][1:, 0]) < 1e-3
    assert locked == pytest.approx(data["locked_frequency"], abs=1e-5)
    lead = phases[-1, 1] - phases[-1, 0] - data["phase_difference"]
    assert abs(np.angle(np.exp(1j * lead))) < 1e-5
    assert slope == pytest.approx(CASES[name]["dfrequency_dtau"], rel=1e-2)

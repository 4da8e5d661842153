"""Runs every case of `cases.json` against the output of The Virtual Brain."""

import functools
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest

import jaxdelay as jd

FOLDER = Path(os.environ.get("JAXDELAY_REFERENCE") or Path(__file__).parent / "reference") / "tvb"
INDEX = json.loads((FOLDER / "cases.json").read_text())
CASES = INDEX["cases"]
DERIVATIVES = INDEX.get("model_rhs", {}) if (FOLDER / "model_rhs.npz").exists() else {}

# For each class: ours, the parameters that have other names here, and TVB's default of `a`.
COUPLINGS = {
    "Linear": (jd.couplings.Linear, {"b": "offset"}, 0.00390625),
    "Scaling": (jd.couplings.Linear, {}, 0.00390625),
    "Difference": (jd.couplings.Difference, {}, 0.1),
    "Kuramoto": (jd.couplings.Sine, {}, 1.0),
    "HyperbolicTangent": (jd.couplings.HyperbolicTangent, {"b": "scale"}, 1.0),
    "Sigmoidal": (jd.couplings.Sigmoidal, {}, 1.0),
    "SigmoidalJansenRit": (jd.couplings.SigmoidalJansenRit, {"r": "steepness"}, 1.0),
}
SOLVERS = {"Euler": jd.solvers.Euler, "Heun": jd.solvers.Heun, "RungeKutta4thOrder": jd.solvers.RK4}


def model_of(name, parameters):
    unwrapped = {"wrap": False} if name == "Kuramoto" else {}
    return getattr(jd.models, name)(**parameters, **unwrapped)


def projection_of(case, data):
    kind, names, gain = COUPLINGS[case["coupling"]]
    given = {names.get(name, name): value for name, value in case["coupling_parameters"].items()}
    coupling = kind(gain=given.pop("a", gain), **given)
    source = "nodes"
    if case["model"] == "JansenRit" and case["coupling"] != "SigmoidalJansenRit":
        source = "nodes.y1"
    connectome = jd.Connectome(data["weights"], data["tract_lengths"])
    edges = jd.Edges.from_connectome(connectome, case["speed"])
    return jd.Projection(source, "nodes", edges, coupling, interpolation="nearest")


def stimuli_of(case, data):
    if not case["stimulus"]:
        return {}
    # Whether TVB counts an edge that lies exactly on a step depends on its rounding errors.
    make = functools.partial(jd.stimuli.Sampled, data["stimulus_temporal"], case["dt"])
    if case["stimulus"]["equation"] == "PulseTrain":
        amp, onset, tau, T = map(case["stimulus"]["parameters"].get, ("amp", "onset", "tau", "T"))
        rises = np.arange(onset, case["steps"] * case["dt"], T)
        edges = np.concatenate([rises, rises + tau]) / case["dt"]
        if (abs(edges - edges.round()) > 0.02).all():
            make = functools.partial(jd.stimuli.Pulse, amp, onset, tau, T)
    variables = [case["state_variables"][i] for i in case["stimulus"]["variable_indices"]]
    return {f"onto_{v}": make(onto=v, weights=data["stimulus_weights"]) for v in variables}


def noise_of(case):
    if not case["noise"]:
        return None
    kind, variables = getattr(jd.noise, case["noise"]["kind"]), case["state_variables"]
    sigmas = np.sqrt(2 * np.atleast_1d(case["noise"]["nsig"]))
    return {v: kind(sigmas[i % len(sigmas)]) for i, v in enumerate(variables)}


def monitor_of(settings, variable, dt, data):
    kind, period = settings["class"], settings["period_steps"] * dt
    parameters = settings.get("parameters", {})
    if kind == "EEG":
        is_average = settings["reference"] == "average"
        return jd.monitors.LeadField(
            variable, period, matrix=data["gain"], average_reference=is_average
        )
    if kind == "Bold":
        return jd.monitors.KernelBold(variable, period, length=settings["hrf_length"], **parameters)
    if kind == "BalloonModel":
        return jd.monitors.Bold(variable, period, step=period, **parameters)
    simple = {"SubSample": jd.monitors.Sample, "TemporalAverage": jd.monitors.Average}
    return simple[kind](variable, period)


def outputs_of(case):
    everything = {
        "class": "SubSample",
        "period_steps": case["record_every"],
        "variable_indices": range(len(case["state_variables"])),
    }
    return {"trajectory": everything, **case["monitors"]}


def reproduce(case, data, engine):
    """The values and times of each output, in TVB's layout and by its clock."""
    variables, dt, outputs = case["state_variables"], case["dt"], outputs_of(case)
    model = model_of(case["model"], case["parameters"])
    assert list(model.variables) == variables
    assert {name: list(limits) for name, limits in model.bounds.items()} == case["bounds"]
    nodes = jd.Population(
        model, case["nodes"], noise=noise_of(case), stimuli=stimuli_of(case, data)
    )
    solver = SOLVERS[case["integrator"].removesuffix("Deterministic").removesuffix("Stochastic")]
    monitors = {
        (name, i): monitor_of(settings, variables[i], dt, data)
        for name, settings in outputs.items()
        for i in settings["variable_indices"]
    }
    # TVB's Balloon model skips the first period, so that monitor joins the run after it.
    joins = {
        name: settings["period_steps"] if settings["class"] == "BalloonModel" else 0
        for name, settings in outputs.items()
    }
    cuts = sorted({*joins.values(), case["steps"]})
    state, pieces = None, {key: [] for key in monitors}
    for begin, end in itertools.pairwise(cuts):
        active = {f"{n}_{i}": m for (n, i), m in monitors.items() if joins[n] <= begin}
        net = jd.Network(
            {"nodes": nodes},
            {"edges": projection_of(case, data)},
            active,
            dt=dt,
            solver=solver(hold_coupling=True),
        )
        if state is None and "history" in data:
            state = net.init(past=by_variable(case, data["history"]))
        elif state is None:
            state = net.init(initial=dict(zip(variables, data["initial_state"], strict=True)))
        draws = by_variable(case, data["noise_draws"][begin:end]) if case["noise"] else None
        run = jd.simulate(net, (end - begin) * dt, state=state, draws=draws, engine=engine)
        assert run.engine == engine
        state = run.state
        for (name, i), found in pieces.items():
            if f"{name}_{i}" in active:
                found.append(run[f"{name}_{i}"])

    results = {}
    for name, settings in outputs.items():
        columns = [pieces[name, i] for i in settings["variable_indices"]]
        values = np.stack([np.concatenate([r.values for r in found]) for found in columns], axis=1)
        times = np.concatenate([recording.times for recording in columns[0]])
        if settings["class"] == "BalloonModel":
            values, times = np.concatenate([np.zeros_like(values[:1]), values]), None
        elif settings["class"] in ("TemporalAverage", "EEG"):
            times = times - settings["period_steps"] * dt / 2
        results[name] = values, times
    return results


def by_variable(case, rows):
    return {variable: rows[:, i] for i, variable in enumerate(case["state_variables"])}


def assert_within(found, expected, tolerance, name):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_case_in_float64(name, engine, x64):
    data = dict(np.load(FOLDER / f"{name}.npz"))
    for output, (values, times) in reproduce(CASES[name], data, engine).items():
        assert_within(values, data[f"{output}_f64"], 1e-9, output)
        assert_within(values, data[output], 1e-5, output)
        if times is not None:
            stamps = "times" if output == "trajectory" else f"{output}_times"
            assert_within(times, data[stamps], 1e-9, stamps)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_case_in_float32(name, engine):
    data, errors = dict(np.load(FOLDER / f"{name}.npz")), CASES[name]["achieved_error"]
    for output, (values, _) in reproduce(CASES[name], data, engine).items():
        assert values.dtype == np.float32
        assert_within(values, data[output], 10 * errors["float32_loop_vs_tvb"][output], output)


@pytest.mark.parametrize("name", DERIVATIVES)
def test_defaults(name):
    model, defaults = getattr(jd.models, name)(), DERIVATIVES[name]["defaults"]
    assert {parameter: getattr(model, parameter) for parameter in defaults} == defaults


def draws_of(name):
    """For each choice of flags: a model with a node a draw, its state, inputs and derivative."""
    about, data = DERIVATIVES[name], np.load(FOLDER / "model_rhs.npz")
    parameters = dict(zip(about["parameter_order"], data[f"{name}_parameters"], strict=True))
    flags = [key for key, default in about["defaults"].items() if isinstance(default, bool)]
    state, coupling, expected = (data[f"{name}_{x}"] for x in ("state", "coupling", "derivative"))
    choices = [tuple(bool(parameters[flag][i]) for flag in flags) for i in range(state.shape[1])]
    for choice in set(choices):
        draws = np.array([choice == other for other in choices])
        chosen = {key: values[draws] for key, values in parameters.items()}
        model = model_of(name, chosen | dict(zip(flags, choice, strict=True)))
        assert list(model.variables) == about["state_variables"]
        inputs = dict.fromkeys(model.inputs, np.zeros(draws.sum()))
        inputs |= {model.inputs[i]: coupling[i, draws] for i in range(len(model.outputs))}
        variables = dict(zip(model.variables, state[:, draws], strict=True))
        yield model, variables, inputs, expected[:, draws]


@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivative(name, x64):
    for model, state, inputs, expected in draws_of(name):
        drift = model.drift(state, inputs)
        assert_within(np.array([drift[v] for v in model.variables]), expected, 1e-9, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", DERIVATIVES)
def test_derivative_in_an_engine(name, engine, x64):
    # A short step keeps clear of the bounds, and a power of two divides out exactly.
    dt = 2.0**-12
    for model, state, inputs, expected in draws_of(name):
        nodes = jd.Population(model, expected.shape[1])
        net = jd.Network({"nodes": nodes}, dt=dt, solver=jd.solvers.Euler())
        start, rows = net.init(initial=state), {key: row[None] for key, row in inputs.items()}
        end = jd.simulate(net, dt, state=start, inputs=rows, engine=engine).state
        assert_within(np.array([(end[v] - start[v]) / dt for v in state]), expected, 1e-9, name)

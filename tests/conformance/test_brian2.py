"""Runs every case of `cases.json` against the output of Brian2."""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdelay as jd

ROOT = Path(os.environ.get("JAXDELAY_REFERENCE") or Path(__file__).parent / "reference")
FOLDER = ROOT / "brian2"
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]

METHODS = {
    None: jd.neurons.Euler(),
    "euler": jd.neurons.Euler(),
    "exact": jd.neurons.Exact(),
    "exponential_euler": jd.neurons.ExponentialEuler(),
    "rk4": jd.neurons.RK4(),
}
PARAMETERS = {
    **{"tau_m": "tau", "mu": "v_rest", "e_l": "v_rest", "v_th": "v_threshold", "v_t": "v_onset"},
    **{"tau_e": "tau_exc", "tau_i": "tau_inh", "e_e": "e_exc", "e_i": "e_inh", "g_l": "g_leak"},
    **{"t_ref": "refractory", "c_m": "capacitance", "drive": "current"},
}
CURRENTS = {"ge": "i_exc", "gi": "i_inh", "wad": "w"}
CONDUCTANCES = {"ge": "g_exc", "gi": "g_inh"}
# Each further set of array shapes costs a compilation, so most cases wait for the slow suite.
QUICK = {"seed_two_runs", "delay_rounding", "cuba_exact"}


class Counter(jd.neurons.AbstractNeuron):
    variables = ("v",)

    def drift(self, state, inputs):
        return {"v": 0.0}

    def threshold(self, state):
        return 0 * state["v"] - 1


class Graded(jd.couplings.AbstractCoupling):
    e_syn: float
    v_half: float
    k_syn: float

    def send(self, source):
        return jax.nn.sigmoid((source - self.v_half) / self.k_syn)

    def receive(self, summed, target):
        return summed * (self.e_syn - target)


MODELS = {
    "counter": (Counter, {}),
    "lif": (jd.neurons.LIF, {}),
    "lif_summed": (jd.neurons.LIF, {"coupling": "drive"}),
    "cuba": (jd.neurons.CurrentLIF, CURRENTS),
    "coba": (jd.neurons.ConductanceLIF, CONDUCTANCES),
    "izhikevich": (jd.neurons.Izhikevich, {}),
    "adex": (jd.neurons.AdEx, CURRENTS),
    "hh": (jd.neurons.HodgkinHuxley, CONDUCTANCES),
}


def variable_of(case, name):
    return "cells." + MODELS[case["model"]][1].get(name, name)


def neuron_of(case, data):
    given = case["parameters"] | {n: data[f"param_{n}"] for n in case["per_neuron_parameters"]}
    names = PARAMETERS | ({"e_l": "e_leak"} if case["model"] == "hh" else {})
    ours = {names.get(name, name): value for name, value in given.items()}
    if case["model"] == "coba":
        ours["v_rest"] = ours["v_rest"] + ours.pop("current")
    return MODELS[case["model"]][0](**ours, method=METHODS[case["method"]])


def changes_weights(projection):
    return any(change["set"] == "weight" for change in projection["changes"])


def synapse_of(projection):
    p = projection["parameters"]
    match projection["kind"]:
        case "static":
            return jd.synapses.Static(at_arrival=changes_weights(projection))
        case "stdp":
            rule = {name: p[name] for name in ("tau_pre", "tau_post", "w_max")}
            return jd.synapses.STDP(potentiation=p["a_plus"], depression=-p["a_minus"], **rule)
        case "tsodyks_markram":
            return jd.synapses.TsodyksMarkram(
                release=p["u_inc"], tau_facilitation=p["tau_fac"], tau_recovery=p["tau_rec"]
            )
        case "gap":
            return jd.couplings.Difference(1.0)
        case "graded":
            return Graded(**p)
    raise NotImplementedError(projection["kind"])


def network_of(case, data):
    lengths = np.concatenate([np.full(run["steps"], run["dt"]) for run in case["runs"]])
    starts = np.cumsum(lengths) - lengths
    source = jd.neurons.SpikeTimes(starts[data["input_step"]], data["input_index"])
    projections = {}
    for item in case["projections"]:
        pre, post, weights, delays = (
            data.get(f"{item['name']}_{part}") for part in ("pre", "post", "weight", "delay")
        )
        projections[item["name"]] = jd.Projection(
            "inputs" if item["source"] == "inputs" else "cells",
            variable_of(case, item["target"]),
            jd.Edges(pre, post, weights, delays),
            synapse_of(item),
        )
    populations = {
        "inputs": jd.Population(source, case["n_inputs"]),
        "cells": jd.Population(neuron_of(case, data), case["n_neurons"]),
    }
    monitors = {
        "v": jd.monitors.Sample("cells.v", nodes=data["trace_neuron"]),
        "spikes": jd.monitors.Spikes("cells"),
    }
    return jd.Network(populations, projections, monitors, dt=case["runs"][0]["dt"])


def pairs():
    for name in CASES:
        for engine in "xla", "fused":
            yield pytest.param(name, engine, marks=() if name in QUICK else pytest.mark.slow)


@pytest.mark.parametrize(("name", "engine"), list(pairs()))
def test_matches_brian2(name, engine, x64):
    case, data = CASES[name], dict(np.load(FOLDER / f"{name}.npz"))
    net = network_of(case, data)
    initial = {variable_of(case, k[5:]): v for k, v in data.items() if k.startswith("init_")}
    state = net.init(initial=initial)
    trace, spikes, done = [state["cells.v"][data["trace_neuron"]][None]], [], 0
    for number, part in enumerate(case["runs"]):
        changes = {
            f"{item['name']}.{change['set']}s": data[change["array"]]
            for item in case["projections"]
            for change in item["changes"]
            if change["before_run"] == number
        }
        net = net.set(changes, dt=part["dt"])
        run = jd.simulate(net, part["steps"] * part["dt"], state=state, engine=engine)
        steps = done + np.rint((run["spikes"].times - state.time) / part["dt"]).astype(int)
        spikes += zip(steps.tolist(), run["spikes"].indices.tolist(), strict=True)
        trace.append(run["v"].values)
        state, done = run.state, done + part["steps"]

    expected = zip(data["spike_step"].tolist(), data["spike_neuron"].tolist(), strict=True)
    assert spikes == sorted(expected)
    # Brian2 samples at the start of each step, and we at its end.
    np.testing.assert_allclose(np.concatenate(trace)[:-1].T, data["trace_v"], rtol=0, atol=1e-6)
    finals = {variable_of(case, k[6:]): v for k, v in data.items() if k.startswith("final_")}
    found = {key: state[key] for key in finals}
    for item in case["projections"]:
        if (key := f"{item['name']}_final_weight") in data:
            finals[key] = data[key]
            found[key] = state[f"{item['name']}.weight"]
    for key, values in finals.items():
        np.testing.assert_allclose(found[key], values, rtol=0, atol=1e-6, err_msg=key)

"""12,500 spiking neurons, with 15.6 million synapses that each have their own delay."""

import dataclasses

import jax
import numpy as np

import jaxdelay as jd
from benchmarks import brunel
from benchmarks.compiled import median_time
from benchmarks.workload import Contender, Engine, Measure, Outcome, Setting, Target, Unit, Workload

_PROBLEM = brunel.Brunel()
_UNIT = Unit("s per model second", lambda cost, size: 1e3 * cost / (size.steps * brunel.DT))
_CHECK_STEPS, _PERIOD_STEPS = 600, 200


def _prepare(engine: Engine, setting: Setting) -> Measure:
    size = _PROBLEM.size(setting, 10_000 if engine == "fused" else _CHECK_STEPS)
    sources, targets, weights, delays, potentials = brunel.synapses(size.nodes)
    # The refractory time counts the step of the spike.
    refractory = (brunel.HELD_STEPS + 1) * brunel.DT
    neuron = jd.neurons.LIF(
        brunel.TAU, brunel.DRIVE, brunel.THRESHOLD, brunel.RESET, refractory=refractory
    )
    edges = jd.Edges(sources, targets, weights, delays * brunel.DT)
    net = jd.Network(
        {"cells": jd.Population(neuron, size.nodes)},
        {"loop": jd.Projection("cells", "cells", edges, jd.synapses.Static(before_threshold=True))},
        {"spikes": jd.monitors.Average("cells.spikes", _PERIOD_STEPS * brunel.DT)},
        dt=brunel.DT,
    )
    state = net.init(initial={"v": potentials})

    def run() -> np.ndarray:
        """The spikes in each period."""
        result = jd.simulate(net, size.steps * brunel.DT, state=state, engine=engine)
        return jax.device_get(result["spikes"].values).sum(axis=1) * _PERIOD_STEPS

    first, _ = median_time(0, run)

    def measure() -> Outcome:
        seconds, spikes = median_time(setting.seconds, run)
        whole = brunel.outcome(size, seconds, max(first - seconds, 0), spikes.sum())
        early = spikes[: _CHECK_STEPS // _PERIOD_STEPS].sum()
        # Brian2, NEST and BrainPy all give 27,946 spikes in the first 60 ms, in float64.
        known = {} if setting.tiny else {"spikes in 60 ms": (early, 27_946)}
        return dataclasses.replace(whole, values={**whole.values, "early": early}, witnessed=known)

    return measure


def _contender(engine: Engine, setting: Setting) -> Contender:
    return Contender(engine, lambda: _prepare(engine, setting))


_TARGETS = {"cpu": Target(3, "brainevent"), "gpu": Target(0.07)}
WORKLOADS = (Workload("brunel", _UNIT, _contender, _PROBLEM, _TARGETS, tolerance=2e-2),)

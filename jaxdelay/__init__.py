"""Simulate, sweep and fit networks whose edges take time."""

from jaxdelay import (
    analysis,
    connect,
    couplings,
    datasets,
    models,
    modules,
    monitors,
    neurons,
    noise,
    plot,
    solvers,
    stimuli,
    synapses,
)
from jaxdelay.connectome import Connectome
from jaxdelay.fitting import (
    Fit,
    GradientCheck,
    Interval,
    Positive,
    Unbounded,
    check_gradient,
    fit,
    lyapunov_exponent,
)
from jaxdelay.network import Edges, Network, Population, Projection, State
from jaxdelay.readers import load_connectome
from jaxdelay.simulation import Recording, Run, SpikeRecording, simulate
from jaxdelay.store import load, save
from jaxdelay.sweeping import sweep

__all__ = [
    "Connectome",
    "Edges",
    "Fit",
    "GradientCheck",
    "Interval",
    "Network",
    "Population",
    "Positive",
    "Projection",
    "Recording",
    "Run",
    "SpikeRecording",
    "State",
    "Unbounded",
    "analysis",
    "check_gradient",
    "connect",
    "couplings",
    "datasets",
    "fit",
    "load",
    "load_connectome",
    "lyapunov_exponent",
    "models",
    "modules",
    "monitors",
    "neurons",
    "noise",
    "plot",
    "save",
    "simulate",
    "solvers",
    "stimuli",
    "sweep",
    "synapses",
]

"""Simulate, sweep and fit networks whose edges take time."""

import importlib
from typing import TYPE_CHECKING

from jaxdelay import couplings, models, monitors, neurons, noise, solvers, stimuli, synapses
from jaxdelay.connectome import Connectome, Sensors, Surface
from jaxdelay.network import Edges, Network, Population, Projection, State
from jaxdelay.simulation import Recording, Run, SpikeRecording, simulate

# What a run does not need is imported at its first use.
_LATER = {
    "analysis": (),
    "connect": (),
    "datasets": (),
    "fitting": (
        "CMAES",
        "Fit",
        "GradientCheck",
        "Interval",
        "Positive",
        "Unbounded",
        "check_gradient",
        "fit",
        "lyapunov_exponent",
        "tune_inhibition",
    ),
    "importers": ("from_tvb",),
    "linear": ("Linearisation", "fixed_point", "linearise"),
    "modules": (),
    "plot": (),
    "readers": ("load_connectome", "load_sensors", "load_surface"),
    "store": ("load", "save"),
    "sweeping": ("sweep",),
}

if TYPE_CHECKING:
    from jaxdelay import analysis, connect, datasets, importers, modules, plot
    from jaxdelay.fitting import (
        CMAES,
        Fit,
        GradientCheck,
        Interval,
        Positive,
        Unbounded,
        check_gradient,
        fit,
        lyapunov_exponent,
        tune_inhibition,
    )
    from jaxdelay.importers import from_tvb
    from jaxdelay.linear import Linearisation, fixed_point, linearise
    from jaxdelay.readers import load_connectome, load_sensors, load_surface
    from jaxdelay.store import load, save
    from jaxdelay.sweeping import sweep
else:

    def __getattr__(name: str) -> object:
        for package, names in _LATER.items():
            if name == package or name in names:
                module = importlib.import_module(f"{__name__}.{package}")
                globals()[name] = module if name == package else getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CMAES",
    "Connectome",
    "Edges",
    "Fit",
    "GradientCheck",
    "Interval",
    "Linearisation",
    "Network",
    "Population",
    "Positive",
    "Projection",
    "Recording",
    "Run",
    "Sensors",
    "SpikeRecording",
    "State",
    "Surface",
    "Unbounded",
    "analysis",
    "check_gradient",
    "connect",
    "couplings",
    "datasets",
    "fit",
    "fixed_point",
    "from_tvb",
    "importers",
    "linearise",
    "load",
    "load_connectome",
    "load_sensors",
    "load_surface",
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
    "tune_inhibition",
]

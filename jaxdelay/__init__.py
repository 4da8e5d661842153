"""Simulate, sweep and fit networks whose edges take time."""

from jaxdelay import analysis, couplings, datasets, models, monitors, noise, plot, solvers, stimuli
from jaxdelay.connectome import Connectome
from jaxdelay.network import Edges, Network, Population, Projection, State
from jaxdelay.readers import load_connectome
from jaxdelay.simulation import Recording, Run, simulate

__all__ = [
    "Connectome",
    "Edges",
    "Network",
    "Population",
    "Projection",
    "Recording",
    "Run",
    "State",
    "analysis",
    "couplings",
    "datasets",
    "load_connectome",
    "models",
    "monitors",
    "noise",
    "plot",
    "simulate",
    "solvers",
    "stimuli",
]

"""What a node does if it spikes."""

from jaxdelay.neurons._adex import AdEx
from jaxdelay.neurons._base import (
    LONG_AGO as LONG_AGO,
    AbstractNeuron,
    AbstractSource,
    Spiking as Spiking,
)
from jaxdelay.neurons._dropout import Dropout
from jaxdelay.neurons._hodgkin_huxley import HodgkinHuxley
from jaxdelay.neurons._izhikevich import Izhikevich
from jaxdelay.neurons._leaky_integrator import LeakyIntegrator
from jaxdelay.neurons._lif import LIF, ConductanceLIF, CurrentLIF
from jaxdelay.neurons._methods import RK4, Euler, Exact, ExponentialEuler
from jaxdelay.neurons._poisson import Poisson
from jaxdelay.neurons._spike_times import Listed as Listed, SpikeTimes
from jaxdelay.neurons._stepper import (
    AbstractStepper as AbstractStepper,
    check_stepper as check_stepper,
    sends_spikes as sends_spikes,
    spike_targets as spike_targets,
)
from jaxdelay.neurons._surrogates import AbstractSurrogate, Arctan, FastSigmoid, Gaussian, Triangle

__all__ = [
    "LIF",
    "RK4",
    "AbstractNeuron",
    "AbstractSource",
    "AbstractSurrogate",
    "AdEx",
    "Arctan",
    "ConductanceLIF",
    "CurrentLIF",
    "Dropout",
    "Euler",
    "Exact",
    "ExponentialEuler",
    "FastSigmoid",
    "Gaussian",
    "HodgkinHuxley",
    "Izhikevich",
    "LeakyIntegrator",
    "Poisson",
    "SpikeTimes",
    "Triangle",
]

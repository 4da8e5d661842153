"""What a node does if it spikes."""

from jaxdelay.neurons._base import AbstractNeuron, AbstractSource
from jaxdelay.neurons._lif import LIF
from jaxdelay.neurons._spike_times import SpikeTimes
from jaxdelay.neurons._surrogates import AbstractSurrogate, FastSigmoid

__all__ = [
    "LIF",
    "AbstractNeuron",
    "AbstractSource",
    "AbstractSurrogate",
    "FastSigmoid",
    "SpikeTimes",
]

"""What an edge does with a spike."""

from jaxdelay.synapses._base import (
    AbstractPlasticSynapse,
    AbstractSynapse as AbstractSynapse,
    Static,
    bounds_of as bounds_of,
    clipped as clipped,
    defines as defines,
    reads_at_arrival as reads_at_arrival,
    takes_every_step as takes_every_step,
)
from jaxdelay.synapses._stdp import STDP
from jaxdelay.synapses._tsodyks_markram import TsodyksMarkram

__all__ = ["STDP", "AbstractPlasticSynapse", "Static", "TsodyksMarkram"]

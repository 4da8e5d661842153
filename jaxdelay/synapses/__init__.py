"""What an edge does with a spike."""

from jaxdelay.synapses._base import (
    AbstractPlasticSynapse,
    AbstractSynapse as AbstractSynapse,
    Static,
    reads_at_arrival as reads_at_arrival,
)
from jaxdelay.synapses._stdp import STDP
from jaxdelay.synapses._tsodyks_markram import TsodyksMarkram

__all__ = ["STDP", "AbstractPlasticSynapse", "Static", "TsodyksMarkram"]

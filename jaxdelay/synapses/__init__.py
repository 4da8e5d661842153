"""What an edge does with a spike."""

from jaxdelay.synapses._base import AbstractPlasticSynapse, Static

__all__ = ["AbstractPlasticSynapse", "Static"]

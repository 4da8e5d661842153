"""What a node does: neural masses and oscillators."""

from jaxdelay.models._base import AbstractModel
from jaxdelay.models._kuramoto import Kuramoto
from jaxdelay.models._linear import Linear
from jaxdelay.models._sup_hopf import SupHopf

__all__ = ["AbstractModel", "Kuramoto", "Linear", "SupHopf"]

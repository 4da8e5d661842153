"""Regions, and the weight and length of each connection between them."""

from jaxdelay.connectome._connectome import Connectome

__all__ = ["Connectome"]

"""Reads connectomes from the files in which people keep them."""

from jaxdelay.readers._load import load_connectome

__all__ = ["load_connectome"]

"""Reads connectomes, surfaces and sensors from the files in which people keep them."""

from jaxdelay.readers._load import load_connectome
from jaxdelay.readers._sensors import load_sensors
from jaxdelay.readers._surfaces import load_surface

__all__ = ["load_connectome", "load_sensors", "load_surface"]

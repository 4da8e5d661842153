"""Files that hold networks, states and the progress of long jobs."""

from jaxdelay.store._save import load, save

__all__ = ["load", "save"]

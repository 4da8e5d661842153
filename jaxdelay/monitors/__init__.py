"""What a run records."""

from jaxdelay.monitors._average import Average
from jaxdelay.monitors._base import AbstractMonitor, AbstractPool, Signal
from jaxdelay.monitors._bold import Bold
from jaxdelay.monitors._sample import OrderParameter, Sample

__all__ = [
    "AbstractMonitor",
    "AbstractPool",
    "Average",
    "Bold",
    "OrderParameter",
    "Sample",
    "Signal",
]

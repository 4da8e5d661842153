"""What a run records."""

from jaxdelay.monitors._average import AbstractAveragingMonitor as AbstractAveragingMonitor, Average
from jaxdelay.monitors._base import (
    AbstractMonitor,
    AbstractPool,
    AbstractSelectingMonitor as AbstractSelectingMonitor,
    Monitor as Monitor,
    Signal,
    source_of as source_of,
)
from jaxdelay.monitors._bold import Balloon as Balloon, Bold
from jaxdelay.monitors._counts import PopulationRate, SpikeCount
from jaxdelay.monitors._covariance import (
    AbstractMomentPool as AbstractMomentPool,
    Covariance,
    FunctionalConnectivity,
)
from jaxdelay.monitors._kernel_bold import KernelBold
from jaxdelay.monitors._lead_field import LeadField
from jaxdelay.monitors._maximum import Maximum
from jaxdelay.monitors._port_monitor import PortMonitor as PortMonitor
from jaxdelay.monitors._resampled import Resampled
from jaxdelay.monitors._sample import (
    AbstractInstantMonitor as AbstractInstantMonitor,
    OrderParameter,
    Sample,
)
from jaxdelay.monitors._spatial_average import SpatialAverage as SpatialAverage
from jaxdelay.monitors._spikes import Spikes

__all__ = [
    "AbstractMonitor",
    "AbstractPool",
    "Average",
    "Bold",
    "Covariance",
    "FunctionalConnectivity",
    "KernelBold",
    "LeadField",
    "Maximum",
    "OrderParameter",
    "PopulationRate",
    "Resampled",
    "Sample",
    "Signal",
    "SpikeCount",
    "Spikes",
]

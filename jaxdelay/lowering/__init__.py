"""From a network to a `Plan`. All work on edges that the host can do is done here, and cached."""

from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._continuous import SortedEdges, Taps
from jaxdelay.lowering._delays import lag_slopes, round_delays, slope_reach, split_delays
from jaxdelay.lowering._events import Arrivals, Events, draws_of
from jaxdelay.lowering._groups import Groups, starts_of, wired_ports
from jaxdelay.lowering._incoming import Incoming, incoming
from jaxdelay.lowering._links import Link, SpikeLink
from jaxdelay.lowering._listed import with_spikes_passed
from jaxdelay.lowering._lower import lower
from jaxdelay.lowering._nodewise import Nodewise
from jaxdelay.lowering._plan import Parts, Plan
from jaxdelay.lowering._sums import Grids, bounds_above, summed_weights, total_of
from jaxdelay.lowering._synapses import with_weights_noted, with_weights_on_device

__all__ = [
    "Arrivals",
    "Events",
    "Grids",
    "Groups",
    "Incoming",
    "Link",
    "Nodewise",
    "Parts",
    "Plan",
    "SortedEdges",
    "SpikeLink",
    "Taps",
    "bounds_above",
    "cached",
    "draws_of",
    "incoming",
    "lag_slopes",
    "lower",
    "round_delays",
    "slope_reach",
    "split_delays",
    "starts_of",
    "summed_weights",
    "total_of",
    "wired_ports",
    "with_spikes_passed",
    "with_weights_noted",
    "with_weights_on_device",
]

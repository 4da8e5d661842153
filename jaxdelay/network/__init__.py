"""The description of a network, and its state."""

from jaxdelay.network._edges import Edges
from jaxdelay.network._ends import Labels, Route, Watch, find
from jaxdelay.network._initial import as_key, confine, past_rows
from jaxdelay.network._memories import with_memories
from jaxdelay.network._network import Network, by_name
from jaxdelay.network._population import Noise, Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._retiming import retimed
from jaxdelay.network._sizes import record_bytes, record_needs, state_needs
from jaxdelay.network._state import SINCE, State
from jaxdelay.network._summaries import time_of
from jaxdelay.network._topology import Topology

__all__ = [
    "SINCE",
    "Edges",
    "Labels",
    "Network",
    "Noise",
    "Population",
    "Projection",
    "Route",
    "State",
    "Topology",
    "Watch",
    "as_key",
    "by_name",
    "confine",
    "find",
    "past_rows",
    "record_bytes",
    "record_needs",
    "retimed",
    "state_needs",
    "time_of",
    "with_memories",
]

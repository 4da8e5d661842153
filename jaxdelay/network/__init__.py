"""The description of a network, and its state."""

from jaxdelay.network._bounds import confine, confine_compensated
from jaxdelay.network._cadence import Cadence as Cadence
from jaxdelay.network._code import Code, code_of
from jaxdelay.network._continuing import fitted_state, with_wiring_noted
from jaxdelay.network._coupling_memory import CouplingMemory
from jaxdelay.network._delays import Interpolation, longest_lag, queue_slots
from jaxdelay.network._description import Runner
from jaxdelay.network._edges import Edges, Timing
from jaxdelay.network._initial import as_key, initial_state
from jaxdelay.network._memory import AbstractMemory, MissingPast, MonitorMemory, PopulationMemory
from jaxdelay.network._names import find
from jaxdelay.network._network import Network, by_name
from jaxdelay.network._parameters import names as parameters_of, resolve
from jaxdelay.network._population import Noise, Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._routes import Route, route
from jaxdelay.network._sent import is_blank
from jaxdelay.network._sizes import past_rows, record_bytes, record_needs, state_needs
from jaxdelay.network._soundness import check_is_heard
from jaxdelay.network._spike_memory import SINCE, SpikeMemory, checksum, sum_exactly
from jaxdelay.network._state import Fields, State, time_of
from jaxdelay.network._surfaces import RegionMap, local_edges, region_projections, region_relay
from jaxdelay.network._topology import Topology
from jaxdelay.network._watches import Watch, for_program

__all__ = [
    "SINCE",
    "AbstractMemory",
    "Code",
    "CouplingMemory",
    "Edges",
    "Fields",
    "Interpolation",
    "MissingPast",
    "MonitorMemory",
    "Network",
    "Noise",
    "Population",
    "PopulationMemory",
    "Projection",
    "RegionMap",
    "Route",
    "Runner",
    "SpikeMemory",
    "State",
    "Timing",
    "Topology",
    "Watch",
    "as_key",
    "by_name",
    "check_is_heard",
    "checksum",
    "code_of",
    "confine",
    "confine_compensated",
    "find",
    "fitted_state",
    "for_program",
    "initial_state",
    "is_blank",
    "local_edges",
    "longest_lag",
    "parameters_of",
    "past_rows",
    "queue_slots",
    "record_bytes",
    "record_needs",
    "region_projections",
    "region_relay",
    "resolve",
    "route",
    "state_needs",
    "sum_exactly",
    "time_of",
    "with_wiring_noted",
]

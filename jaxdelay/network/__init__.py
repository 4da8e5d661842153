"""The description of a network, and its state."""

from jaxdelay.network._edges import Edges
from jaxdelay.network._network import Network
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._state import State

__all__ = ["Edges", "Network", "Population", "Projection", "State"]

"""Networks with named ports, the patterns that wire them, and their placement on devices."""

from jaxdelay.modules._module import Module
from jaxdelay.modules._pattern import Pattern
from jaxdelay.modules._placement import place
from jaxdelay.modules._selectors import expand
from jaxdelay.modules._system import connect
from jaxdelay.modules._timing import profile
from jaxdelay.neurons import AbstractStepper

__all__ = ["AbstractStepper", "Module", "Pattern", "connect", "expand", "place", "profile"]

"""Keeps `max_delay`, which is static, ahead of delays that move."""

import math
from collections.abc import Mapping, Sequence
from typing import final

from jaxdelay.network import Network

# A bound that allows delays of more than this times the longest one would waste time and memory.
_FARTHEST_USEFUL_BOUND = 16.0
# Without a useful bound, `max_delay` is this times the longest delay.
_HEADROOM = 1.5
# It is raised again once it is less than this times the longest delay.
_LEAST_HEADROOM = 1.1
# A delay has run away once it passes both this times the longest at the start, and so many steps.
_RUNAWAY_RATIO = 100.0
_RUNAWAY_STEPS = 2**14
# A delay on its bound may come out this much longer in float32.
_ROUNDING = 1 + 4e-7


@final
class DelayBudget:
    """The `max_delay` of each projection whose delays move.

    Args:
        nets: The networks at the start.
        bounds: The longest delay that each of those projections can reach, which may be infinite.

    Attributes:
        max_delays: By projection. A function must be traced again once they have changed.
    """

    def __init__(self, nets: Sequence[Network], bounds: Mapping[str, float]) -> None:
        self._dt, self._bounds = nets[0].dt, bounds
        self.max_delays: dict[str, float] = {}
        self._limits = {}
        for name, bound in bounds.items():
            projections = [net.projections[name] for net in nets]
            longest = max(float(item.edges.delays.max(initial=0)) for item in projections)
            given = max(item.max_delay for item in projections)
            is_useful = bound <= _FARTHEST_USEFUL_BOUND * max(longest, 16 * self._dt)
            needed = bound if is_useful else self._ahead(name, longest, _HEADROOM)
            self.max_delays[name] = max(given, needed)
            meant = max(given, bound) if math.isfinite(bound) else given
            self._limits[name] = max(_RUNAWAY_RATIO * longest, _RUNAWAY_STEPS * self._dt, meant)

    def allows(self, longest: Mapping[str, float]) -> bool:
        """Whether these delays are short enough to be meant."""
        return all(delay <= self._limits[name] * _ROUNDING for name, delay in longest.items())

    def grow(self, longest: Mapping[str, float]) -> None:
        """Raises `max_delays` if these delays come close to them."""
        for name, delay in longest.items():
            if self._ahead(name, float(delay), _LEAST_HEADROOM) > self.max_delays[name]:
                self.max_delays[name] = self._ahead(name, float(delay), _HEADROOM)

    def _ahead(self, name: str, delay: float, ratio: float) -> float:
        ahead, bound = ratio * (delay + 4 * self._dt), self._bounds[name]
        # Through `apply` the longest delay need not lie at a bound.
        return min(ahead, bound) if delay <= bound * _ROUNDING else ahead

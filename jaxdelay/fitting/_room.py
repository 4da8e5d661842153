"""Keeps `max_delay`, which is static, ahead of delays that are being fitted."""

import math
from collections.abc import Mapping
from typing import final

import jax
import numpy as np

from jaxdelay.fitting._problem import Problem, stack

# Ratios to the longest delay: the most reserved for the sake of a bound, the room that an open
# range gets, and the room that is left when it gets more.
_MOST_RESERVED, _AMPLE, _TIGHT = 16.0, 1.5, 1.1
# A fit has run away if a delay passes both this ratio to the start and this number of steps.
_RUNAWAY, _RUNAWAY_STEPS = 100.0, 2**14


@final
class Room:
    """Sizes `problem.room` from the bounds, and grows it where there are none or they are far."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._dt = problem, problem.first[0].dt
        self._bounds = _longest_within_bounds(problem)
        self._limits, longest = {}, {}
        for name, bound in self._bounds.items():
            projections = [net.projections[name] for net in problem.first]
            longest[name] = max(float(item.edges.delays.max(initial=0)) for item in projections)
            is_near = bound <= _MOST_RESERVED * max(longest[name], 16 * self._dt)
            given = max(item.max_delay for item in projections)
            problem.room[name] = max(
                given, bound if is_near else self._ahead(name, longest, _AMPLE)
            )
            meant = max(given, bound) if math.isfinite(bound) else given
            self._limits[name] = max(_RUNAWAY * longest[name], _RUNAWAY_STEPS * self._dt, meant)

    def allows(self, longest: Mapping[str, float]) -> bool:
        """Whether these delays are short enough to be meant."""
        return all(delay <= self._limits[name] * (1 + 4e-7) for name, delay in longest.items())

    def grow(self, longest: Mapping[str, float]) -> bool:
        """Makes room for these delays, and says whether that changed anything."""
        room = self._problem.room
        tight = [name for name in longest if self._ahead(name, longest, _TIGHT) > room[name]]
        room.update({name: self._ahead(name, longest, _AMPLE) for name in tight})
        return bool(tight)

    def _ahead(self, name: str, longest: Mapping[str, float], ratio: float) -> float:
        delay, bound = float(longest[name]), self._bounds[name]
        ahead = ratio * (delay + 4 * self._dt)
        # Through `apply` the longest delay need not lie at a bound.
        return min(ahead, bound) if delay <= bound * (1 + 4e-7) else ahead


def _longest_within_bounds(problem: Problem) -> dict[str, float]:
    """Moves one quantity after another to whichever of its bounds gives the longer delay."""
    reach = jax.jit(jax.vmap(problem.reach))
    origin = stack([problem.origin] * len(problem.first))
    bounds = {}
    for name, causes in problem.moving.items():
        corner, bounds[name] = origin, 0.0
        for cause in causes:
            for end in (-math.inf, math.inf):
                moved = jax.tree.map(lambda x, end=end: np.full_like(x, end), origin[cause])
                legal, longest = jax.device_get(reach(corner | {cause: moved}, problem.members))
                delay = float(longest[name].max()) if legal.all() else math.inf
                if not delay < bounds[name]:
                    corner, bounds[name] = corner | {cause: moved}, delay
    return {name: math.inf if math.isnan(bound) else bound for name, bound in bounds.items()}

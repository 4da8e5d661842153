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
# What counts as on a bound here must pass the test in `Problem.evaluate`, which allows a bit more.
_ROUNDING = 1 + 4e-7


@final
class Room:
    """Sizes `problem.room` from the bounds, and grows it where there are none or they are far."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._dt = problem, problem.first[0].dt
        self._bounds = _longest_within_bounds(problem)
        self._limits = {}
        for name, bound in self._bounds.items():
            projections = [net.projections[name] for net in problem.first]
            longest = max(float(item.edges.delays.max(initial=0)) for item in projections)
            given = max(item.max_delay for item in projections)
            is_near = bound <= _MOST_RESERVED * max(longest, 16 * self._dt)
            needed = bound if is_near else self._ahead(name, longest, _AMPLE)
            problem.room[name] = max(given, needed)
            meant = max(given, bound) if math.isfinite(bound) else given
            self._limits[name] = max(_RUNAWAY * longest, _RUNAWAY_STEPS * self._dt, meant)

    def allows(self, longest: Mapping[str, float]) -> bool:
        """Whether these delays are short enough to be meant."""
        return all(delay <= self._limits[name] * _ROUNDING for name, delay in longest.items())

    def grow(self, longest: Mapping[str, float]) -> bool:
        """Makes room for these delays, and says whether that changed anything."""
        grown = {
            name: self._ahead(name, float(delay), _AMPLE)
            for name, delay in longest.items()
            if self._ahead(name, float(delay), _TIGHT) > self._problem.room[name]
        }
        self._problem.room.update(grown)
        return bool(grown)

    def _ahead(self, name: str, delay: float, ratio: float) -> float:
        ahead, bound = ratio * (delay + 4 * self._dt), self._bounds[name]
        # Through `apply` the longest delay need not lie at a bound.
        return min(ahead, bound) if delay <= bound * _ROUNDING else ahead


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

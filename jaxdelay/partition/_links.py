"""Which modules the projections of a plan join, and in how few steps."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from jaxdelay._base import Numbers, is_traced
from jaxdelay.lowering import Plan, cached
from jaxdelay.network import Route


def module_of(population: str) -> str:
    """The module that a population of a system belongs to."""
    return population.partition("/")[0]


def modules_of(populations: Iterable[str]) -> tuple[str, ...]:
    """The modules of a system with these populations, or none if it is no system."""
    names = list(populations)
    return tuple(sorted(set(map(module_of, names)))) if all("/" in x for x in names) else ()


def ends(route: Route) -> tuple[str, str]:
    """The modules of a projection's source and target."""
    return module_of(route.source), module_of(route.target)


def between(plan: Plan, homes: Mapping[str, object]) -> list[str]:
    """The projections that join modules with different homes."""
    return [name for name, x in plan.routes.items() if len({homes[end] for end in ends(x)}) == 2]


def can_wait(plan: Plan, name: str) -> bool:
    """Whether a projection is of a kind that a pattern makes, and so can wait for an exchange."""
    if name in plan.links:
        return plan.links[name].is_wire
    return plan.spike_links[name].is_early and name not in plan.parts.synapses


def lags_of(plan: Plan, name: str) -> tuple[Numbers, int]:
    """A number for each edge of a projection, and by what to divide it for its lag in steps."""
    if name in plan.links:
        return plan.taps[name].lags, 1
    return plan.events[name].places, plan.size(plan.routes[name].target)


def least_lag(plan: Plan, name: str) -> float | None:
    """The fewest whole steps that a projection's links take, or `None` if that is traced."""
    values, unit = lags_of(plan, name)
    # Under `grad` alone the whole steps are concrete, and only the exact delays are traced.
    if is_traced(values) or (name in plan.events and plan.events[name].delays is not None):
        return None
    return _least(values) // unit if len(values) else math.inf


@cached
def _least(values: Numbers) -> int:
    return int(np.min(np.asarray(values)))

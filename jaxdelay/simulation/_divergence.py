"""Says when and where a run stopped being finite."""

import math
import warnings

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import is_traced
from jaxdelay.monitors import source_of
from jaxdelay.network import MonitorMemory, Network, State
from jaxdelay.simulation._pieces import Course

_MOST_NAMED = 3


def report_divergence(course: Course, end: State) -> None:
    """Warns of variables that are no longer finite. Traced ones are left to the caller."""
    _report_monitors(course, end)
    # Synapses can be too many to look at after every run, and soon pass their NaN on to a neuron.
    variables = jax.tree.leaves(end.variables)
    if is_traced(variables) or all(np.isfinite(x).all() for x in jax.device_get(variables)):
        return
    if start := _not_finite(course.state):
        found = (
            f"It starts from NaN or infinity in {_places(course.net, start)}. Use another `state`."
        )
    else:
        state = _first_bad(course, end)
        found = (
            f"NaN or infinity first appears at {state.time:.10g} ms (step {int(state.step)}), in "
            f"{_places(course.net, _not_finite(state))}. Try a smaller `dt` or a weaker coupling."
        )
        found += "".join({x.model._other_cause_of_nan for x in course.net.populations.values()})
    ended = ", ".join(f"{owner}.{variable}" for owner, variable in _not_finite(end))
    warnings.warn(f"The run diverged in {ended}. {found}", RuntimeWarning, stacklevel=3)


def _report_monitors(course: Course, end: State) -> None:
    for name, watch in course.watches.items():
        monitor = course.net.monitors[name]
        source = source_of(monitor)
        memory: PyTree = end.memory[MonitorMemory.owner(name)]
        if not is_traced(memory) and (fault := source._fault(memory.nodes, watch.signal)):
            warnings.warn(f"Monitor {name!r} records NaN. {fault}", RuntimeWarning, stacklevel=4)


def _first_bad(course: Course, end: State) -> State:
    """Runs again in stretches, and the first bad one step by step, so healthy runs pay nothing."""
    state, done, last = course.state, 0, int(end.step) - int(course.state.step)
    periods = [watch.cadence.steps for watch in course.watches.values()]
    stretch = math.isqrt(last)
    # Stretches that hold equally many records compile once.
    unit = max((every for every in periods if every <= 2 * stretch), default=1)
    for length in (-(-stretch // unit) * unit, 1):
        while done + length < last:
            after = course.piece(state, done, length).state
            if _not_finite(after):
                end, last = after, done + length
                break
            state, done = after, done + length
    return end


def _not_finite(state: State) -> dict[tuple[str, str], np.ndarray]:
    """The nodes or edges at which each variable is NaN or infinite."""
    return {
        (owner, variable): np.flatnonzero(~is_finite)
        for owner, items in state._named.items()
        for variable, values in items.items()
        if not (is_finite := np.isfinite(values)).all()
    }


def _places(net: Network, found: dict[tuple[str, str], np.ndarray]) -> str:
    places = []
    for (owner, variable), indices in found.items():
        named = list(map(str, indices[:_MOST_NAMED]))
        if population := net.populations.get(owner):
            labels = (population._labels[index] for index in indices[:_MOST_NAMED])
            named = [i if i == x else f"{i} ({x})" for i, x in zip(named, labels, strict=True)]
        noun = ("node" if population else "edge") + "s" * (len(indices) > 1)
        more = f" and {len(indices) - len(named)} more" if len(indices) > len(named) else ""
        places.append(f"{owner}.{variable} at {noun} {', '.join(named)}{more}")
    return "; ".join(places)

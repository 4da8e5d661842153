"""Lowers a projection that carries spikes, so that each finds its edges side by side."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxdelay._base import Numbers, array_module, chunks, is_traced, refusing
from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._delays import round_delays
from jaxdelay.lowering._groups import Groups, arranged, order_of, starts_of
from jaxdelay.lowering._sums import exactly_summable
from jaxdelay.network import Projection, Timing, longest_lag, queue_slots
from jaxdelay.synapses import reads_at_arrival


class Arrivals(NamedTuple):
    """The edges of synapses that read their weight on arrival, in the user's order.

    Attributes:
        degree: The most edges that any target has.
        by_age: The edges by `source * slots + delay in steps`. It is `None` if there are more
            sources than edges, since it would be larger than the queue that it indexes.
    """

    targets: Numbers
    degree: Numbers
    by_target: Groups
    by_age: Groups | None = None


class Events(NamedTuple):
    """What a spike adds to a [slot, column] queue, with the edges sorted by source.

    Attributes:
        starts: Where each source's edges start.
        places: `delay in steps * columns + column`.
        amounts: What is added there.
        delays: The delays in steps before rounding, if they are traced.
        width: Over how many steps the gradient for a delay looks.
    """

    starts: Numbers
    places: Numbers
    amounts: Numbers
    delays: Numbers | None
    width: Numbers
    arrivals: Arrivals | None = None


def lower_synapses(name: str, projection: Projection, shape: tuple[int, int], dt: float) -> Events:
    """The events of a projection with a [target, source] `shape`."""
    edges, synapse, (targets, sources) = projection.edges, projection.coupling, shape
    by_edge, timing = reads_at_arrival(synapse), edges._timing
    columns = len(edges.topology) if by_edge else targets
    slots = queue_slots(projection.max_delay, dt)
    if slots * columns >= 2**30:
        raise ValueError(
            f"The queue of {name!r} would have over 2**30 places. Lower `max_delay`, raise `dt`, "
            "or split the projection."
        )
    starts, order = _by_source(edges.sources, sources)
    limits = dt, int(synapse.before_threshold), projection.max_delay
    events = Events(
        starts,
        _places(name, timing, edges.targets, order, by_edge, columns, *limits),
        _ones(edges.targets) if by_edge else _amounts(edges.weights, edges.targets, order, targets),
        arranged(timing.delays / dt, order) if is_traced(timing) else None,
        synapse.gradient_width / dt,
    )
    if not by_edge:
        return events
    arrivals = _arrivals(edges.targets, targets)
    if sources <= columns:
        arrivals = arrivals._replace(by_age=_by_age(edges.sources, timing, sources, slots, dt))
    return events._replace(arrivals=arrivals)


@cached
def _by_source(sources: np.ndarray, size: int) -> Groups:
    order = order_of(sources)
    return Groups(starts_of(arranged(sources, order), size), order)


@cached
def _places(
    name: str,
    timing: Timing,
    targets: np.ndarray,
    order: Numbers | None,
    by_edge: bool,
    columns: int,
    dt: float,
    least: int,
    max_delay: float,
) -> Numbers:
    delays, most = timing.delays, longest_lag(max_delay, dt)
    column = np.arange(columns, dtype=np.int32) if by_edge else targets
    message = (
        f"A delay of {name!r} is negative, NaN or above its `max_delay` of {max_delay:g} ms"
        + (", or under the one step that `before_threshold` needs" if least else "")
        + ". Keep the delays in that range, or build the network with a larger `max_delay`."
    )

    def of(part: slice) -> Numbers:
        steps = round_delays(delays[part], dt, most)
        is_bad = ~((delays[part] >= 0) & (steps >= least) & (steps <= most))
        lags = array_module(steps).where(is_bad, 0, steps).astype(np.int32)
        return refusing(lags, is_bad, message) * columns + column[part]

    if is_traced(delays):
        return arranged(of(slice(None)), order)
    places = np.empty(len(column), np.int32)
    for part in chunks(len(column)):
        places[part] = of(part)
    return arranged(places, order)


@cached
def _amounts(weights: Numbers, targets: np.ndarray, order: Numbers | None, size: int) -> Numbers:
    weights = array_module(weights).asarray(weights)
    return arranged(exactly_summable(weights, targets, size), order)


@cached
def _ones(targets: np.ndarray) -> Numbers:
    return np.ones(len(targets), jnp.result_type(float))


@cached
def _arrivals(targets: np.ndarray, size: int) -> Arrivals:
    by_target = Groups.of(targets, size)
    degree = np.array(np.diff(by_target.starts).max(), float)
    return Arrivals(targets.copy(), degree, by_target)


@cached
def _by_age(sources: np.ndarray, timing: Timing, size: int, slots: int, dt: float) -> Groups:
    lags = round_delays(timing.delays, dt, slots).astype(np.int32)
    return Groups.of(sources * slots + lags, size * slots)

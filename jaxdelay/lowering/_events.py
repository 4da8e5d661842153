"""Lowers a projection that carries spikes, so that each finds its edges side by side."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay._base import Numbers, array_module, chunks, is_traced, refusing
from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._delays import round_delays
from jaxdelay.lowering._groups import Groups, arranged, order_of, starts_of
from jaxdelay.lowering._sums import Grids, fan_in, spacings_for, summable
from jaxdelay.network import Projection, Timing, longest_lag, queue_slots
from jaxdelay.noise import normal, uniform
from jaxdelay.synapses import AbstractPlasticSynapse, reads_at_arrival

_LEAST_EDGES_ON_DEVICE = 2**14


class Arrivals(NamedTuple):
    """The edges of synapses that read their weight on arrival, in the user's order.

    Attributes:
        degree: The most edges that any target has.
        spacings: Those of the `Grids` on which a target's effects are added up.
        by_age: The edges by `source * slots + delay in steps`.
        origins: `delay in steps * sources + source`.
        learning: The edges of `by_target`, as places in `by_age`.
        by_source: The order of the `Events`, unless that is the user's.
    """

    targets: Numbers
    degree: Numbers
    spacings: Numbers
    by_target: Groups
    by_age: Groups
    origins: Numbers
    learning: Numbers
    by_source: Numbers | None


class Events(NamedTuple):
    """What a spike adds to a [slot, column] queue, with the edges sorted by source.

    Attributes:
        starts: Where each source's edges start.
        places: `delay in steps * columns + column`. With `arrivals` they are the delays alone.
        amounts: What is added there. With `arrivals` it is empty.
        grids: Those of the amounts, unless the columns are edges and count spikes.
        shortest: The shortest delay in steps.
        delays: The delays in steps before rounding, if they are traced.
        width: Over how many steps the gradient for a delay looks.
    """

    starts: Numbers
    places: Numbers
    amounts: Numbers
    grids: Grids | None
    shortest: Numbers
    delays: Numbers | None
    width: Numbers
    arrivals: Arrivals | None = None

    def for_queue_of_edges(self) -> "Events":
        """The events with `places` and `amounts` that count the spikes on each edge, if any do."""
        if self.arrivals is None:
            return self
        # On several devices, `places` is padded to the length of the longest.
        count = len(self.arrivals.targets)
        # The barrier keeps XLA from spending minutes on folding the edges of a constant network.
        lags, edges = jax.lax.optimization_barrier((self.places, self.arrivals.by_source))
        edges = jnp.arange(count, dtype=jnp.int32) if edges is None else edges
        return self._replace(places=lags[:count] * count + edges, amounts=jnp.ones(count))


def draws_of(kind: type) -> dict[str, Callable[..., Array]]:
    """The distribution behind each random number of a kind of synapse."""
    if not issubclass(kind, AbstractPlasticSynapse):
        return {}
    kinds = {"uniform": uniform, "normal": normal}
    return {name: draw for field, draw in kinds.items() for name in getattr(kind, field)}


def lower_synapses(name: str, projection: Projection, shape: tuple[int, int], dt: float) -> Events:
    """The events of a projection with a [target, source] `shape`."""
    edges, synapse, (targets, sources) = projection.edges, projection.coupling, shape
    by_edge, timing = reads_at_arrival(synapse), edges._timing
    columns = 1 if by_edge else targets
    slots = queue_slots(projection.max_delay, dt)
    if slots * max(columns, sources * by_edge) >= 2**30:
        raise ValueError(
            f"The queue of {name!r} would have over 2**30 places. Lower `max_delay`, raise `dt`, "
            "or split the projection."
        )
    starts, order = _by_source(edges.sources, sources)
    limits = dt, int(synapse.before_threshold), projection.max_delay
    places = _places(name, timing, edges.targets, order, by_edge, columns, *limits)
    amounts: Numbers
    if by_edge:
        amounts, grids = np.zeros(0), None
    else:
        amounts, bounds = _amounts(edges.weights, edges.targets, order, targets)
        grids = Grids(bounds, _spacings(edges.targets, targets))
    events = Events(
        starts,
        places,
        amounts,
        grids,
        _shortest(places, columns, slots),
        arranged(timing.delays / dt, order) if is_traced(timing) else None,
        synapse.gradient_width / dt,
    )
    if not by_edge:
        return events
    by_target = _by_target(edges.targets, targets)
    by_age = _by_age(edges.sources, timing, by_target[-1].edges, sources, slots, dt)  # type: ignore[arg-type]
    return events._replace(arrivals=Arrivals(*by_target, *by_age, order))


@cached
def _by_source(sources: np.ndarray, size: int) -> Groups:
    order = order_of(sources)
    return Groups(_on_device(starts_of(arranged(sources, order), size), sources), order)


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
    message = (
        f"A delay of {name!r} is negative, NaN or above its `max_delay` of {max_delay:g} ms"
        + (", or under the one step that `before_threshold` needs" if least else "")
        + ". Keep the delays in that range, or build the network with a larger `max_delay`."
    )

    def of(part: slice) -> Numbers:
        steps = round_delays(delays[part], dt, most)
        is_bad = ~((delays[part] >= 0) & (steps >= least) & (steps <= most))
        lags = array_module(steps).where(is_bad, 0, steps).astype(np.int32)
        return refusing(lags, is_bad, message) * columns + (0 if by_edge else targets[part])

    if is_traced(delays):
        return arranged(of(slice(None)), order)
    places = np.empty(len(targets), np.int32)
    for part in chunks(len(targets)):
        places[part] = of(part)
    return arranged(places, order)


@cached
def _shortest(places: Numbers, columns: int, slots: int) -> Numbers:
    if is_traced(places):
        return places.min(initial=slots * columns) // columns
    return _on_device(
        np.array(np.min(np.asarray(places), initial=slots * columns) // columns), places
    )


def _on_device(values: Numbers, edges: Numbers) -> Numbers:
    """A small array of a large projection. Sending those of many with each call would add up."""
    return jax.device_put(values) if len(edges) >= _LEAST_EDGES_ON_DEVICE else values


@cached
def _amounts(
    weights: Numbers, targets: np.ndarray, order: Numbers | None, size: int
) -> tuple[Numbers, Numbers]:
    amounts, bounds = summable(array_module(weights).asarray(weights), targets, size)
    return arranged(amounts, order), _on_device(bounds, targets)


@cached
def _spacings(targets: np.ndarray, size: int) -> Numbers:
    return spacings_for(fan_in(targets, size))


@cached
def _by_target(targets: np.ndarray, size: int) -> tuple[Numbers, Numbers, Numbers, Groups]:
    by_target = Groups.of(targets, size)
    degree = np.diff(by_target.starts).max()
    return targets.copy(), np.array(degree, float), spacings_for(degree), by_target


@cached
def _by_age(
    sources: np.ndarray, timing: Timing, by_target: Numbers, size: int, slots: int, dt: float
) -> tuple[Groups, Numbers, Numbers]:
    lags = round_delays(timing.delays, dt, slots).astype(np.int32)
    by_age = Groups.of(sources * slots + lags, size * slots)
    xp = array_module(lags)
    numbers, places = xp.arange(len(lags), dtype=np.int32), xp.zeros(len(lags), np.int32)
    if xp is np:
        places[by_age.edges] = numbers
    else:
        places = places.at[by_age.edges].set(numbers)
    return by_age, (lags * size + sources).astype(np.int32), arranged(places, by_target)

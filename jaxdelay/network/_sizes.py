"""How much memory a state and the records of a run take."""

import math
from collections.abc import Iterator, Mapping

from jaxdelay._base import Need, float_bytes
from jaxdelay.monitors import Spikes
from jaxdelay.network._delays import longest_lag, queue_slots
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._watches import Watch
from jaxdelay.synapses import reads_at_arrival


def past_rows(net: AbstractNetwork) -> dict[tuple[str, str], int]:
    """How many steps of each variable's past the projections may read."""
    rows: dict[tuple[str, str], int] = {}
    for name, route in net._routes.items():
        reach = longest_lag(net.projections[name].max_delay, net.dt) + 1
        for variable in route.remembers:
            rows[route.source, variable] = max(reach, rows.get((route.source, variable), 0))
    return rows


def queue_shape(net: AbstractNetwork, name: str) -> tuple[int, int]:
    """The slots and columns of a queue. A column is a target, or an edge if it reads on arrival."""
    projection = net.projections[name]
    slots = queue_slots(projection.max_delay, net.dt)
    if reads_at_arrival(projection.coupling):
        return slots, len(projection.edges.topology)
    return slots, net.populations[net._routes[name].target].size


def state_needs(net: AbstractNetwork) -> Iterator[Need]:
    """The variables, the pasts and the queues. A past that several projections read counts once."""
    for owner, population in net.populations.items():
        size = 2 * len(population.model.variables) * population.size * float_bytes()
        yield Need(size, f"The {population.size:,} nodes of {owner!r}", "Lower its `size`.")
    pasts: dict[tuple[str, str], Need] = {}
    for name, route in net._routes.items():
        projection = net.projections[name]
        rows = longest_lag(projection.max_delay, net.dt) + 1
        remedy = (
            f"It spans the `max_delay` of {name!r}, {projection.max_delay:g} ms, in steps of "
            f"{net.dt:g} ms. Lower `max_delay` and the delays, or raise `dt`."
        )
        if route.is_spiking:
            slots, columns = queue_shape(net, name)
            if reads_at_arrival(projection.coupling):
                columns = net.populations[route.source].size
            yield Need(2 * slots * columns * float_bytes(), "A queue of spikes", remedy)
        for variable in route.remembers:
            size = rows * net.populations[route.source].size * float_bytes()
            need = Need(size, f"The past of '{route.source}.{variable}'", remedy)
            pasts[route.source, variable] = max(need, pasts.get((route.source, variable), need))
    yield from pasts.values()


def record_bytes(net: AbstractNetwork, watches: Mapping[str, Watch]) -> dict[str, int]:
    """The size of one record of each monitor. An axis without labels counts as one entry."""
    sizes = {}
    for name, watch in watches.items():
        monitor = net.monitors[name]
        if isinstance(monitor, Spikes):
            sizes[name] = -(-monitor._raster_bits(watch.signal) // 8)
        else:
            axes = monitor.axes(watch.signal).values()
            sizes[name] = math.prod(len(x) for x in axes if x is not None) * float_bytes()
    return sizes


def record_needs(
    net: AbstractNetwork, watches: Mapping[str, Watch], counts: Mapping[str, int]
) -> Iterator[Need]:
    """The records of the monitors in `counts`, which says how many each makes."""
    sizes = record_bytes(net, watches)
    for name, count in counts.items():
        finer = "" if isinstance(net.monitors[name], Spikes) else "raise its `period`, "
        remedy = (
            f"Shorten `duration`, {finer}leave it out of `monitors`, or outside `jit` pass "
            "`store='run.nc'` to `simulate`, which keeps the records on the disk."
        )
        yield Need(count * sizes[name], f"The {count} records of the monitor {name!r}", remedy)

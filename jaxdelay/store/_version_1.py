"""Reads format version 1, which release 0.1.0 wrote.

There a state had a dict for each kind of memory. A saved state holds those by name, and the store
of a run holds just their arrays, in order.
"""

import collections
import dataclasses
import warnings

import jax
from jaxtyping import Array, PyTree

from jaxdelay._base import replace
from jaxdelay.network import AbstractMemory, MonitorMemory, Network, State, route
from jaxdelay.store._decode import Decoder, built
from jaxdelay.store._registry import field_names
from jaxdelay.store._states import Flat, flat, state_as_data

# Each of those dicts, in order, and where its entries now lie within their owner's memory.
_MOVED = {
    "_noise": "noise",
    "_monitors": "nodes",
    "_pools": "pool",
    "_neurons": "",
    "_synapses": "synapses",
    "_anchors": "at_last_event",
    "_queues": "queue",
}


def saved_network(decoder: Decoder, node: PyTree) -> Network:
    """A network opens even if it would now be refused, since its file may be the only copy."""
    try:
        return decoder.decode(node)
    except ValueError as error:
        net = dataclasses.replace(decoder, build=_unchecked).decode(node)
        warnings.warn(f"This network of release 0.1.0 would now be refused. {error}", stacklevel=3)
        return net


def _unchecked(kind: type, values: dict[str, PyTree]) -> PyTree:
    if "allow_uncoupled" in field_names(kind):
        values = values | {"allow_uncoupled": True}
    if kind is not Network:
        return built(kind, values)
    net, projections = (
        built(kind, values | {"projections": {}, "monitors": {}}),
        values["projections"],
    )
    routes = sorted((name, route(name, x, net.populations)) for name, x in projections.items())
    return replace(
        net, projections=projections, monitors=values["monitors"], _route_items=tuple(routes)
    )


def saved_state(net: Network, decoder: Decoder, node: PyTree) -> dict[str, PyTree]:
    """A saved `State`, as `state_as_data` would give it."""
    fields = {name: decoder.decode(item) for name, item in node["fields"].items()}
    # The earliest files lack these, and then each synapse's last event counts as now.
    fields["_anchors"] = fields["_synapses"] | fields.get("_anchors", {})
    memory: dict[str, Flat] = collections.defaultdict(dict, {name: {} for name in net.populations})
    for kind, place in _MOVED.items():
        for name, entries in fields[kind].items():
            owner = MonitorMemory.owner(name) if kind in ("_monitors", "_pools") else name
            if kind in ("_queues", "_synapses", "_anchors") and name not in net.projections:
                continue  # A run of that release dropped these too.
            memory[owner] |= {f"{place}.{p}".strip("."): x for p, x in flat(entries).items()}
    data = {name: fields[name] for name in ("variables", "past", "key", "step", "dt")}
    return data | {"origin": fields["_origin"], "epoch": fields["_epoch"], "memory": dict(memory)}


def state_of_a_run(net: Network, start: State, arrays: list[Array]) -> dict[str, PyTree]:
    """The same for the `arrays` in the store of a run. A wrong number of them is a `ValueError`."""
    data = state_as_data(net, start)
    plain, structure = jax.tree.flatten(
        [data[name] for name in ("variables", "past", "key", "step")]
    )
    data["variables"], data["past"], data["key"], data["step"] = jax.tree.unflatten(
        structure, arrays[: len(plain)]
    )
    places = [
        (owner, path)
        for place in _MOVED.values()
        for owner, memory in sorted(start.memory.items())
        for path in _paths_in_version_1(memory, place)
    ]
    data["memory"] = {owner: {} for owner in start.memory}
    for (owner, path), array in zip(places, arrays[len(plain) :], strict=True):
        data["memory"][owner][path] = array
    return data


def _paths_in_version_1(memory: AbstractMemory, place: str) -> list[str]:
    """The paths under `place` that version 1 had. It lacked most rounding errors."""
    if place == "":
        return ["since", "spikes"] if getattr(memory, "spikes", None) is not None else []
    paths = list(flat({place: getattr(memory, place, None)}))
    if "nodes.1.deoxygenated" in paths:
        return [path for path in paths if path.startswith(("nodes.0", "nodes.1"))]
    if paths == ["nodes.total", "nodes.excess"]:
        return paths[:1]
    return [path for path in paths if not path.endswith(".count_excess")]

"""A state as plain data, whatever classes hold its memories."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay.network import AbstractMemory, MonitorMemory, Network, SpikeMemory, State, is_blank

# The arrays of one owner's memory by their paths, such as `noise.x` or `pool.mean.total`.
Flat = dict[str, Array]

_FIELDS = {name: name for name in ("variables", "past", "key", "step", "dt")} | {
    "origin": "_origin",
    "epoch": "_epoch",
}
_REMEDY = "Save a state together with the network that made it."


def state_as_data(net: Network, state: State) -> dict[str, PyTree]:
    """`state` with the memories that `net` would go on with."""
    found = {
        f"{o}.{v}": x.shape[-1] for o, items in state.variables.items() for v, x in items.items()
    }
    needed = {f"{o}.{v}": p.size for o, p in net.populations.items() for v in p.model.variables}
    if found != needed:
        raise ValueError(f"`state` holds {found} values, but the network needs {needed}. {_REMEDY}")
    fresh, kept = jax.eval_shape(net.init).memory, {}
    for owner, memory in state.memory.items():
        if _belongs(memory, fresh.get(owner)):
            paths = flat(fresh[owner])
            is_by_edge = isinstance(memory, SpikeMemory) and "sent" not in paths
            entries = flat(memory.by_edge() if is_by_edge else memory).items()  # type: ignore[attr-defined]
            kept[owner] = {path: x for path, x in entries if path in paths and not is_blank(x)}
        elif memory.variables or (isinstance(memory, SpikeMemory) and memory.has_spikes):
            raise ValueError(
                f"`state` holds spikes in flight or plastic synapses of {owner!r}, for which the "
                f"network has no place. {_REMEDY}"
            )
    return {name: getattr(state, field) for name, field in _FIELDS.items()} | {"memory": kept}


def state_from_data(net: Network, data: dict[str, PyTree]) -> State:
    """The inverse of `state_as_data`. What a memory has gained since gets its first value."""
    fresh, batch = jax.eval_shape(net.init).memory, np.shape(data["step"])
    starts: dict[str, AbstractMemory] = {}
    memory = {}
    for owner, stored in data["memory"].items():
        paths = flat(fresh[owner])
        # A plain sum may since have become one that keeps its rounding error.
        stored = {f"{p}.total" if f"{p}.total" in paths else p: x for p, x in stored.items()}
        if stored.keys() - paths.keys():
            raise ValueError(
                f"The memory of {owner!r} has the entries {list(stored)}, but its class now needs "
                f"{list(paths)}. Pass the class as it was when you saved."
            )
        if missing := paths.keys() - stored.keys():
            starts = starts or net.init().memory
            first = flat(starts[owner])
            stored |= {path: _for_batch(first[path], batch) for path in missing}
        memory[owner] = jax.tree.unflatten(jax.tree.structure(fresh[owner]), map(stored.get, paths))
    return State(**{field: data[name] for name, field in _FIELDS.items()}, memory=memory)


def flat(tree: PyTree) -> Flat:
    """The leaves of a pytree by their paths."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def _for_batch(values: Array, batch: tuple[int, ...]) -> Array:
    xp = np if is_blank(values) else jnp
    return xp.broadcast_to(values, batch + values.shape)  # type: ignore[no-any-return]


def _belongs(memory: AbstractMemory, fresh: AbstractMemory | None) -> bool:
    if isinstance(memory, MonitorMemory) and isinstance(fresh, MonitorMemory):
        return memory.identity == fresh.identity
    if isinstance(memory, SpikeMemory) and isinstance(fresh, SpikeMemory):
        return memory.layout == fresh.layout
    return type(memory) is type(fresh)

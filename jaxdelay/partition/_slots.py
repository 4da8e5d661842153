"""Gives the unlike pytrees of several devices one type, which `shard_map` needs.

A *slot* is a flat array of which each device fills its own copy. The largest leaves of the devices
share the first slot, the next largest the second, and so on. So a device needs about the memory of
the largest tree, not that of all.
"""

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import KeyPath, PyTreeDef
from jaxtyping import Array, PyTree

from jaxdelay._base import AXIS, Numbers, is_traced
from jaxdelay.lowering import cached

# A smaller slot goes to every device whole, which takes less time than sharing it out.
_LEAST_TO_SHARE = 1024

# A sharded [device, size] array, or each device's own leaf, if it has one, for all to choose from.
Loaded = Array | tuple[Numbers | None, ...]


class Slot(NamedTuple):
    """Only leaves of one `kind` and type share a slot."""

    kind: Hashable
    dtype: np.dtype
    size: int


@final
@dataclasses.dataclass(frozen=True)
class Slots:
    """The place of each leaf of each device's tree, as its slot and its shape."""

    slots: tuple[Slot, ...]
    structures: tuple[PyTreeDef, ...]
    places: tuple[tuple[tuple[int, tuple[int, ...]], ...], ...]

    @classmethod
    def of(
        cls, trees: Sequence[PyTree], kind_of: Callable[[KeyPath], Hashable] = lambda path: None
    ) -> "Slots":
        """The slots for `trees`, whose leaves need only have shapes."""
        sizes: dict[tuple[Hashable, np.dtype, int], int] = {}
        chosen = []
        for tree in trees:
            leaves, ranks = jax.tree.leaves_with_path(tree), collections.Counter[Hashable]()
            keys = {}
            for index, (path, leaf) in sorted(enumerate(leaves), key=lambda x: -x[1][1].size):
                group = kind_of(path), jax.dtypes.canonicalize_dtype(leaf.dtype)
                keys[index] = key = (*group, ranks[group])
                # An empty array must not enter or leave `shard_map`: see `without_empty_inputs`.
                sizes[key] = max(sizes.get(key, 1), leaf.size)
                ranks[group] += 1
            chosen.append([(keys[index], leaf.shape) for index, (_, leaf) in enumerate(leaves)])
        numbers = {key: number for number, key in enumerate(sizes)}
        return cls(
            tuple(Slot(kind, dtype, size) for (kind, dtype, _), size in sizes.items()),
            tuple(map(jax.tree.structure, trees)),
            tuple(tuple((numbers[key], shape) for key, shape in own) for own in chosen),
        )

    def pack(self, device: int, tree: PyTree) -> list[Array]:
        """The slots of one device."""
        return list(map(_flat, self.slots, self._leaves(device, tree)))

    def unpack(self, device: int, arrays: Sequence[Numbers], *, padded: bool = False) -> PyTree:
        """The tree of one device. With `padded`, leaves that have a kind keep their padding."""
        leaves = []
        for slot, shape in self.places[device]:
            flat, lead = arrays[slot], arrays[slot].shape[:-1]
            is_whole = padded and self.slots[slot].kind
            leaves.append(flat if is_whole else flat[..., : math.prod(shape)].reshape(lead + shape))
        return self.structures[device].unflatten(leaves)

    def load(
        self, trees: Sequence[PyTree], mesh: Mesh | None, *, keep: bool = False
    ) -> list[Loaded]:
        """The slots as arguments of a program. Large concrete ones go to their own devices alone.

        With `keep` they stay there for the next run. Without a `mesh`, nothing is shared out.
        """
        loaded: list[Loaded] = []
        share = _kept_sharded if keep else _sharded
        for slot, *leaves in zip(
            self.slots, *map(self._leaves, range(len(trees)), trees), strict=True
        ):
            is_shared = slot.size >= _LEAST_TO_SHARE and not is_traced(leaves)
            loaded.append(
                share(leaves, slot.dtype, slot.size, mesh) if mesh and is_shared else tuple(leaves)
            )
        return loaded

    def own(self, loaded: Sequence[Loaded]) -> list[Array]:
        """Under `shard_map`, this device's slots."""

        def one(slot: Slot, given: Loaded) -> Array:
            if not isinstance(given, tuple):
                return given[0]
            return lax.select_n(lax.axis_index(AXIS), *(_flat(slot, leaf) for leaf in given))

        return list(map(one, self.slots, loaded))

    def _leaves(self, device: int, tree: PyTree) -> list[Numbers | None]:
        leaves = zip(self.places[device], jax.tree.leaves(tree), strict=True)
        filled = {slot: leaf for (slot, _), leaf in leaves if leaf.size}
        return [filled.get(slot) for slot in range(len(self.slots))]


def specs_of(loaded: Sequence[Loaded]) -> list[PartitionSpec]:
    """How `shard_map` is to take what `Slots.load` gave."""
    return [PartitionSpec() if isinstance(x, tuple) else PartitionSpec(AXIS) for x in loaded]


def _flat(slot: Slot, leaf: Numbers | None) -> Array:
    if leaf is None:
        return jnp.zeros(slot.size, slot.dtype)
    return jnp.pad(jnp.ravel(leaf).astype(slot.dtype), (0, slot.size - leaf.size))


def _sharded(leaves: list[Numbers | None], dtype: np.dtype, size: int, mesh: Mesh) -> Array:
    def row(index: PyTree) -> np.ndarray:
        flat = np.zeros((1, size), dtype)
        if (leaf := leaves[index[0].start or 0]) is not None:
            flat[0, : leaf.size] = np.asarray(leaf).ravel()
        return flat

    sharding = NamedSharding(mesh, PartitionSpec(AXIS))
    return jax.make_array_from_callback((len(leaves), size), sharding, row)


_kept_sharded = cached(_sharded)

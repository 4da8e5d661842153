"""Moves between pytrees of [node] arrays and the [width, node] arrays of a kernel.

Populations differ in size, so the smaller ones are padded with copies of their last node.
"""

import math
from typing import Any, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import replace
from jaxdelay.lowering import Nodewise, Parts


def pad_nodes(values: Array, nodes: int) -> Array:
    """`values` with `nodes` entries on its last axis. The padding has no gradient."""
    if values.shape[-1] == nodes:
        return values
    last = lax.stop_gradient(values[..., -1:])
    return jnp.concatenate([values, jnp.repeat(last, nodes - values.shape[-1], axis=-1)], -1)


@final
class Packing:
    """Packs trees like `example`, whose leaves are [node] or [node, channel]."""

    def __init__(self, example: PyTree) -> None:
        leaves = jax.tree.leaves(example)
        self._structure: Any = jax.tree.structure(example)
        self._shapes = [leaf.shape for leaf in leaves]
        self._widths = [math.prod(shape[1:]) for shape in self._shapes]
        self.width = sum(self._widths)

    def pack(self, tree: PyTree, nodes: int) -> Float[Array, "width node"]:
        """One array for a kernel. With one node, its column is what a turn sees."""
        leaves = self._structure.flatten_up_to(tree)
        rows = [pad_nodes(leaf.reshape(len(leaf), -1).T, nodes) for leaf in leaves]
        return jnp.concatenate(rows) if rows else jnp.zeros((0, nodes))

    def unpack(self, packed: Float[Array, "width node"]) -> PyTree:
        """The inverse of `pack`."""
        leaves, start = [], 0
        for (size, *rest), width in zip(self._shapes, self._widths, strict=True):
            values = packed[start : start + width, :size].T
            leaves.append(values.reshape(len(values), *rest))
            start += width
        return jax.tree.unflatten(self._structure, leaves)

    def pack_rows(self, tree: PyTree, nodes: int, rows: int) -> Float[Array, "row width node"]:
        """`pack` for leaves that are [row, node]."""
        leaves = [pad_nodes(leaf, nodes) for leaf in self._structure.flatten_up_to(tree)]
        return jnp.stack(leaves, axis=1) if leaves else jnp.zeros((rows, 0, nodes))

    def unpack_rows(self, packed: Float[Array, "row width node"]) -> PyTree:
        """The inverse of `pack_rows`."""
        return jax.vmap(self.unpack)(packed)


def _is_nodewise(value: Any) -> bool:
    return isinstance(value, Nodewise)


def one_node(parts: Parts) -> Parts:
    """The abstract parameters of a single node."""

    def shrink(part: Nodewise) -> Nodewise:
        part = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), part)
        each = {name: jax.ShapeDtypeStruct((1,), leaf.dtype) for name, leaf in part.each.items()}
        return replace(part, each=each)

    return jax.tree.map(shrink, parts, is_leaf=_is_nodewise)


def are_shared(parts: Parts) -> list[bool]:
    """For each leaf of `parts`, whether all nodes share it."""
    return [
        index >= len(part.each)
        for part in jax.tree.leaves(parts, is_leaf=_is_nodewise)
        for index in range(len(jax.tree.leaves(part)))
    ]


def spread(parts: Parts, wanted: list[bool], nodes: int) -> list[Float[Array, "width node"]]:
    """The `wanted` leaves of `parts`, with a copy of the shared ones for each node."""
    leaves = [
        (leaf, part.size, index < len(part.each))
        for part in jax.tree.leaves(parts, is_leaf=_is_nodewise)
        for index, leaf in enumerate(jax.tree.leaves(part))
    ]
    return [
        pad_nodes(leaf[None] if is_own else jnp.repeat(leaf.reshape(-1, 1), size, axis=1), nodes)
        for (leaf, size, is_own), is_wanted in zip(leaves, wanted, strict=True)
        if is_wanted
    ]

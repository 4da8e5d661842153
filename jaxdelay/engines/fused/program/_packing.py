"""Moves between pytrees and the flat arrays of a kernel."""

import math
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import arguments_read, replace
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._program import Fixed
from jaxdelay.lowering import Nodewise

Tree = TypeVar("Tree")


@final
class Packing:
    """Packs trees like `example`, whose leaves are [node] or [node, channel], for any nodes."""

    def __init__(self, example: PyTree) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        self._shapes = [leaf.shape[1:] for leaf in leaves]
        self.width = sum(map(math.prod, self._shapes))

    def pack(self, tree: PyTree, nodes: int) -> Float[Array, "width node"]:
        """One array for a kernel. With one node, its column is what a turn sees."""
        rows = [leaf.reshape(nodes, -1).T for leaf in jax.tree.leaves(tree)]
        return jnp.concatenate(rows) if rows else jnp.zeros((0, nodes))

    def unpack(self, packed: Float[Array, "width node"]) -> PyTree:
        """The inverse of `pack`."""
        leaves, start = [], 0
        for shape in self._shapes:
            values = packed[start : start + math.prod(shape)].T
            leaves.append(values.reshape(len(values), *shape))
            start += math.prod(shape)
        return jax.tree.unflatten(self._structure, leaves)

    def unpack_rows(self, packed: Float[Array, "row width node"]) -> PyTree:
        """`unpack` for each row."""
        return jax.vmap(self.unpack)(packed)


def _is_nodewise(value: object) -> bool:
    return isinstance(value, Nodewise)


def one_node(parts: Tree) -> Tree:
    """The abstract parameters of a single node."""

    def shrink(part: Nodewise) -> Nodewise:
        part = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), part)
        each = {name: jax.ShapeDtypeStruct((1,), leaf.dtype) for name, leaf in part.each.items()}
        return replace(part, each=each, size=1)

    return jax.tree.map(shrink, parts, is_leaf=_is_nodewise)


@final
class Parameters(Generic[Tree]):
    """The leaves of one node's `parts` that `function(parts, *args)` reads.

    Only a trace can tell which those are.
    """

    def __init__(self, parts: Tree, function: Callable[..., PyTree], *args: PyTree) -> None:
        self._leaves, self._structure = jax.tree.flatten(parts)
        self._is_read = jax.tree.leaves(arguments_read(function, parts, *args)[0])
        are_shared = [
            index >= len(part.each)
            for part in jax.tree.leaves(parts, is_leaf=_is_nodewise)
            for index in range(len(jax.tree.leaves(part)))
        ]
        if any(leaf.dtype != jnp.result_type(float) for leaf in self._read(self._leaves)):
            raise UnavailableError("a parameter is not a float. Make it one, or a static field.")
        widths = (leaf.size for leaf in self._read(self._leaves))
        self.fixed = tuple(map(Fixed, widths, self._read(are_shared)))

    def values(self, parts: Tree) -> tuple[Array, ...]:
        """The flat values of those leaves, for all nodes or for one, as `parts` has them."""
        return tuple(jnp.ravel(leaf) for leaf in self._read(jax.tree.leaves(parts)))

    def parts(self, values: Sequence[Array]) -> Tree:
        """The inverse of `values`, for one node. What is not read is zero."""
        given = iter(values)
        leaves = [
            next(given).reshape(leaf.shape) if is_read else jnp.zeros(leaf.shape, leaf.dtype)
            for leaf, is_read in zip(self._leaves, self._is_read, strict=True)
        ]
        return jax.tree.unflatten(self._structure, leaves)

    def _read(self, items: list) -> list:
        return [item for item, is_read in zip(items, self._is_read, strict=True) if is_read]

"""Applies a module that is written for one node to many."""

from collections.abc import Callable
from typing import Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import parameter_names, replace


@final
class Nodewise(eqx.Module):
    """A module, with its arrays sorted into those of each node and those that nodes share."""

    each: dict[str, Array]
    shared: list[Array | None]
    size: int = eqx.field(static=True)
    _structure: Any = eqx.field(static=True)
    _constants: tuple[Any, ...] = eqx.field(static=True)

    def __init__(self, module: eqx.Module, size: int) -> None:
        values = {name: getattr(module, name) for name in parameter_names(module)}
        self.each = {name: v for name, v in values.items() if jnp.shape(v) == (size,)}
        leaves, self._structure = jax.tree.flatten(replace(module, **dict.fromkeys(self.each)))
        self.shared = [leaf if eqx.is_array(leaf) else None for leaf in leaves]
        self._constants = tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
        self.size = size

    def module(self, each: dict[str, Array]) -> Any:
        """The module of one node, whose own parameters are `each`."""
        pairs = zip(self.shared, self._constants, strict=True)
        leaves = [constant if array is None else array for array, constant in pairs]
        return replace(jax.tree.unflatten(self._structure, leaves), **each)

    @property
    def first(self) -> Any:
        """The module of the first node."""
        return self.module({name: value[0] for name, value in self.each.items()})

    def pick(self, nodes: Array | None) -> "Nodewise":
        """The module of some `nodes` alone, or with `None` of all."""
        if nodes is None:
            return self
        return replace(
            self, each={name: x[nodes] for name, x in self.each.items()}, size=len(nodes)
        )

    def map(self, function: Callable[..., Any], *args: Any, **settings: Any) -> Any:
        """`function(module, *args, **settings)` for each node, with floats as results."""

        def one(each: dict[str, Array], *args: Any) -> Any:
            results = function(self.module(each), *args, **settings)
            return jax.tree.map(lambda x: jnp.asarray(x, float), results)

        return jax.vmap(one)(self.each, *args)

"""What a rule of one's own for `vmap` has to find out about functions, and do with them."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.sharding import AxisType
from jaxtyping import Array, PyTree

from jaxdelay.engines.xla._rows import take

Function = Callable[..., PyTree]


def axes_of(is_batched: PyTree) -> PyTree:
    """The `in_axes` or `out_axes` of leaves that have the batch first, or not at all."""
    return jax.tree.map(lambda flag: 0 if flag else None, is_batched)


def batched_results(function: Function, axes: PyTree, argument: PyTree) -> PyTree:
    """Whether each result of `function` varies over the batch."""
    seen, note = [], custom_vmap(lambda *results: results)

    @note.def_vmap
    def rule(_: int, batched: list[PyTree], *results: PyTree) -> tuple[PyTree, PyTree]:
        seen.append(batched[0])
        return results, tuple(batched)

    # With the argument beside them, the rule is called even if no result varies.
    jax.eval_shape(jax.vmap(lambda x: note(function(x), x), (axes,)), argument)
    return seen[0]


def map_in_groups(
    function: Function, given: PyTree, made: PyTree, group: int, argument: PyTree
) -> PyTree:
    """`vmap` of `function`, `group` members at a time.

    `given` says which leaves of the argument have the batch, and `made` which of the results.
    """
    own, shared = eqx.partition(argument, given)
    results = lax.map(lambda x: function(eqx.combine(x, shared)), own, batch_size=group)
    return jax.tree.map(lambda x, has_batch: x if has_batch else x[0], results, made)


def map_over_neighbours(
    function: Function, given: PyTree, made: PyTree, order: Array, few: int, argument: PyTree
) -> PyTree:
    """`vmap` by a `function` that takes a batch of `few` members, which are neighbours in `order`.

    The last member fills the last batch up.
    """
    members = jnp.pad(order, (0, -len(order) % few), "edge").reshape(-1, few)
    places = jnp.argsort(order)
    argument = jax.tree.map(lambda x, has: take(x, members) if has else x, argument, given)
    results = jax.vmap(function, (axes_of(given),), axes_of(made))(argument)
    return jax.tree.map(
        lambda x, has: take(lax.collapse(x, 0, 2), places) if has else x, results, made
    )


def with_closure(function: Function, *args: PyTree) -> tuple[Function, list[Array]]:
    """`function` with its closure as a first argument, and that closure."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    jaxpr, structure = closed.jaxpr, jax.tree.structure(shapes)

    @jax.jit
    def hoisted(closure: list[Array], *args: PyTree) -> PyTree:
        results = jax.core.eval_jaxpr(jaxpr, closure, *jax.tree.leaves(args))
        return jax.tree.unflatten(structure, results)

    return hoisted, list(map(jnp.asarray, closed.consts))


def is_partitioned(tree: PyTree) -> bool:
    """Whether XLA may split an array of `tree` over devices, as it does outside `shard_map`."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return any(
        size > 1 and kind != AxisType.Manual
        for mesh in meshes
        for size, kind in zip(mesh.axis_sizes, mesh.axis_types, strict=True)
    )

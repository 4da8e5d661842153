"""Spreads work over the devices of a mesh, in one process or several."""

import contextlib
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxdelay._base._values import is_traced

AXIS = "jaxdelay_devices"


def devices_of(mesh: object) -> list[jax.Device]:
    """The devices of a user's mesh, of any shape."""
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"`mesh` is {mesh!r}. Pass one such as `jax.sharding.Mesh(jax.devices(), 'devices')`."
        )
    return list(mesh.devices.flat)


def line_of(devices: Sequence[jax.Device]) -> Mesh:
    """A mesh with the one axis `AXIS`."""
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def on_the_host(is_wanted: bool) -> contextlib.AbstractContextManager:
    """Makes new arrays in the host's memory, for a network that no single device is to hold."""
    if not is_wanted or "cpu" not in (jax.config.jax_platforms or "cpu"):  # type: ignore[attr-defined]
        return contextlib.nullcontext()
    return jax.default_device(jax.local_devices(backend="cpu")[0])


def onto(mesh: Mesh, tree: PyTree) -> PyTree:
    """`tree` with its arrays moved to the mesh, if they are tied to other devices."""

    def moved(leaf: PyTree) -> PyTree:
        is_tied = not is_traced(leaf) and getattr(leaf, "committed", False)
        if not is_tied or leaf.sharding.device_set == set(mesh.devices.flat):
            return leaf
        return jax.device_put(leaf, NamedSharding(mesh, PartitionSpec()))

    return jax.tree.map(moved, tree)


def least(value: float, mesh: Mesh | None) -> int:
    """The least `value` among the processes, which must agree on the shapes of a program."""
    if mesh is None or not mesh.is_multi_process:
        return int(value)
    return int(multihost_utils.process_allgather(np.float32(value)).min())


def spread(function: Callable[..., PyTree], mesh: Mesh | None) -> Callable[..., PyTree]:
    """`function(shared, *batches)` with the first axis of the batches shared out among devices.

    Every device gets the whole result. The last member pads a batch that does not divide evenly.
    """
    if mesh is None:
        return function
    line = line_of(devices_of(mesh))

    def gathered(shared: PyTree, batches: PyTree) -> PyTree:
        return lax.all_gather(function(shared, *batches), AXIS, tiled=True)

    def on_mesh(shared: PyTree, *batches: PyTree) -> PyTree:
        count = len(jax.tree.leaves(batches)[0])
        rows = np.minimum(np.arange(count + -count % line.size), count - 1)
        run = jax.shard_map(
            without_empty_inputs(gathered),
            mesh=line,
            in_specs=(PartitionSpec(), PartitionSpec(AXIS)),
            out_specs=PartitionSpec(),
            check_vma=False,
        )
        results = run(shared, jax.tree.map(lambda x: jnp.asarray(x)[rows], batches))
        return jax.tree.map(lambda x: x[:count], results)

    return on_mesh


def without_empty_inputs(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, with its empty arguments and constants made on the spot.

    XLA crashes in JAX 0.11 when it compiles a `shard_map` that reads an empty array from outside.
    """

    def fresh(array: PyTree) -> PyTree:
        return array if np.size(array) else jnp.zeros(array.shape, array.dtype)

    def call(*args: PyTree) -> PyTree:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        run = jaxpr_as_fun(ClosedJaxpr(program.jaxpr, list(map(fresh, program.consts))))
        results = run(*map(fresh, jax.tree.leaves(args)))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call

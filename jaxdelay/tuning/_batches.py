"""The one way in which sweeps and fits make a batch."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import PyTree

from jaxdelay._base import devices_of, spread
from jaxdelay.network import Network
from jaxdelay.store import check_one_writer


def check_mesh(mesh: Mesh | None, nets: Sequence[Network], store: object) -> None:
    """Checks the `mesh` of a sweep or a fit against its other arguments."""
    is_placed = any(net._is_placed for net in nets)
    if mesh is not None and devices_of(mesh) and is_placed:
        raise ValueError(
            "The system is placed on devices, so its runs cannot be shared out as well. Leave out "
            "`mesh`, or remove the placement with `modules.place(system, None)`."
        )
    if store is not None:
        check_one_writer(spans_processes=mesh is not None or is_placed)


def batched(function: Callable[..., PyTree], mesh: Mesh | None = None) -> Callable[..., PyTree]:
    """`function(shared, *batches)` along the first axis of the batches, which `mesh` shares out."""

    def run(shared: PyTree, *batches: PyTree) -> PyTree:
        if mesh is None and len(jax.tree.leaves(batches)[0]) == 1:
            # Under `vmap` even a batch of one would make each condition evaluate both its branches.
            alone = function(shared, *jax.tree.map(lambda x: x[0], batches))
            return jax.tree.map(lambda x: jnp.asarray(x)[None], alone)
        return spread(jax.vmap(function, (None, *[0] * len(batches))), mesh)(shared, *batches)

    return run

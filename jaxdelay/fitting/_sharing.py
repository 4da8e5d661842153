"""Shares out among devices the runs that a loss makes under `vmap`, such as one for each example.

A loss gets a whole mini-batch, and may reduce it in any way. So the batch is not cut up. Only the
calls of `simulate` are, and every device works out the rest of the loss from all of their results.
"""

from collections.abc import Callable
from typing import final

import equinox as eqx
import jax
from jax.sharding import Mesh
from jaxtyping import Array, PyTree

from jaxdelay.tuning import batched

Leaves = list[Array]


@final
class Sharing:
    """Stands in for the compiled call of a run, so that a batch of runs is shared out.

    Attributes:
        was_used: Whether such a batch has been traced.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self.was_used = mesh, False

    def call(self, function: Callable[..., PyTree], *args: PyTree) -> PyTree:
        """`function(*args)`, which like its gradient is shared out under `vmap`."""
        arrays, static = eqx.partition(args, eqx.is_array)
        leaves, structure = jax.tree.flatten(arrays)
        returned: dict[str, PyTree] = {}

        def flat(leaves: Leaves) -> Leaves:
            result = function(*eqx.combine(jax.tree.unflatten(structure, leaves), static))
            arrays, returned["static"] = eqx.partition(result, eqx.is_array)
            results, returned["structure"] = jax.tree.flatten(arrays)
            return results

        # JAX cannot transpose a rule for `vmap`, so the backward pass gets one of its own.
        def backward(_: None, cotangents: Leaves, varies: list[bool], leaves: Leaves) -> Leaves:
            def pull(leaves: Leaves, cotangents: Leaves) -> Leaves:
                moving, fixed = eqx.partition(leaves, varies)
                used = [cotangent is not None for cotangent in cotangents]
                _, back = jax.vjp(lambda x: eqx.filter(flat(eqx.combine(x, fixed)), used), moving)
                return back(cotangents)[0]

            return self._under_vmap(pull)(leaves, cotangents)

        forward = self._under_vmap(flat)
        run = eqx.filter_custom_vjp(lambda leaves: forward(leaves))
        run.def_fwd(lambda _, leaves: (forward(leaves), None))
        run.def_bwd(backward)
        results = run(leaves)
        return eqx.combine(returned["structure"].unflatten(results), returned["static"])

    def _under_vmap(self, function: Callable[..., Leaves]) -> Callable[..., Leaves]:
        def rule(_: int, is_batched: PyTree, *args: PyTree) -> tuple[Leaves, PyTree]:
            self.was_used = True
            batches, common = eqx.partition(list(args), list(is_batched))
            each = batched(lambda common, own: function(*eqx.combine(common, own)), self._mesh)
            results = each(common, batches)
            return results, jax.tree.map(lambda _: True, results)

        shared = jax.custom_batching.custom_vmap(function)
        shared.def_vmap(rule)
        return shared

"""Makes a batch into one wider simulation, whose rings hold the members side by side.

The nodes' work is mapped over the batch as usual. Only the rings and their sums see the difference.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.engines.xla._batching import Function, axes_of
from jaxdelay.engines.xla._lines import Reads
from jaxdelay.engines.xla._turns import Body, Scanned

# The axes of a ring and of a sum.
NODES, CHANNELS = 0, 1


class Fold(NamedTuple):
    """A batch of `size` members that lies along `axis`. In `CHANNELS` they share their edges.

    Attributes:
        given: Which of a scan's arrays have the batch.
        made: Which of its results do.
    """

    axis: int
    size: int
    given: Scanned
    made: tuple[PyTree, PyTree]

    def scan(self, scan_of: Callable[[Body], Function], body: Body, arrays: Scanned) -> PyTree:
        """What `vmap` of `scan_of(body)` gives."""
        loop, rings = scan_of(self._body(body))(self._arrays(arrays))
        return loop, jax.tree.map(
            lambda x, has_batch: x if has_batch else x[0], self._apart(rings), self.made[1]
        )

    def _body(self, body: Body) -> Body:
        axes = axes_of(self.given._replace(loop=self.made[0]))

        def speak(*args: PyTree) -> PyTree:
            in_axes = axes.for_speak, axes.loop, axes.turns
            return _together(self.axis, jax.vmap(body.speak, in_axes, axis_size=self.size)(*args))

        def listen(closure: PyTree, loop: PyTree, turn: PyTree, sums: PyTree) -> PyTree:
            each = jax.vmap(body.listen, (axes.for_listen, axes.loop, axes.turns, 0), axes.loop)
            return each(closure, loop, turn, self._apart(sums))

        return body._replace(speak=speak, listen=listen)

    def _arrays(self, arrays: Scanned) -> Scanned:
        """What will vary over the batch must have it from the start."""
        given, size = self.given, self.size

        def spread(x: Array, has_batch: bool, needs_batch: bool = True) -> Array:
            return jnp.broadcast_to(x, (size, *x.shape)) if needs_batch and not has_batch else x

        def time_first(x: Array, has_batch: bool) -> Array:
            return x.swapaxes(0, 1) if has_batch else x

        def interleaved(table: Reads) -> Reads:
            rows = table.rows * size + jnp.arange(size, dtype=jnp.int32)[:, None, None]
            return _together(1, Reads(rows, table.taps))

        reads = arrays.reads
        if self.axis == NODES:
            reads = jax.tree.map(spread, reads, given.reads)
            reads = {name: list(map(interleaved, tables)) for name, tables in reads.items()}
        return arrays._replace(
            loop=jax.tree.map(spread, arrays.loop, given.loop, self.made[0]),
            turns=jax.tree.map(time_first, arrays.turns, given.turns),
            rings=_together(self.axis, jax.tree.map(spread, arrays.rings, given.rings)),
            reads=reads,
        )

    def _apart(self, tree: PyTree) -> PyTree:
        def members_first(x: Array) -> Array:
            shape = list(x.shape)
            shape[self.axis : self.axis + 1] = shape[self.axis] // self.size, self.size
            return jnp.moveaxis(x.reshape(shape), self.axis + 1, 0)

        return jax.tree.map(members_first, tree)


def _together(axis: int, tree: PyTree) -> PyTree:
    """`tree`, whose leaves have the batch first, with it as the fastest part of their `axis`."""
    return jax.tree.map(lambda x: lax.collapse(jnp.moveaxis(x, 0, axis + 1), axis, axis + 2), tree)

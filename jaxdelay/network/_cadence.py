"""When a monitor makes its records, which need not be every so many steps."""

import dataclasses
import math
from fractions import Fraction
from typing import final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PyTree

from jaxdelay._base import is_traced

# Those of a step, which is an int32 and not negative.
_BITS = 31


@final
@dataclasses.dataclass(frozen=True)
class Cadence:
    """So many `records` fall due in so many `steps`, at even times.

    Each is made at the first multiple of `grain` steps from its time on.
    """

    steps: int
    records: int = 1
    grain: int = 1

    def count(self, step: PyTree) -> PyTree:
        """The records from time 0 up to a step."""
        return step // self.steps if self.records == 1 else self._divided(step)[0]

    def lateness(self, step: ArrayLike) -> Array:
        """By how many grains a step at which a record is made follows that record's time."""
        rest = jnp.zeros_like(step) if self.records == 1 else self._divided(step)[1]
        return rest.astype(float) / self.records

    def most_in(self, steps: int) -> int:
        """The most records that any stretch of `steps` can hold. It holds at most two fewer."""
        spanned = math.ceil(steps / self.grain) * self.grain
        return math.ceil(Fraction(spanned * self.records, self.steps))

    def _divided(self, step: PyTree) -> tuple[PyTree, PyTree]:
        """`divmod(grains * records, grains in steps)`, whose product an int32 could not hold."""
        grains, cycle = step // self.grain, self.steps // self.grain
        if not is_traced(step):
            whole, rest = np.divmod(np.asarray(grains, np.int64) * self.records, cycle)
            return whole.astype(np.int32), rest

        def add_bit(place: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            doubled, rest = jnp.divmod(2 * pair[1], cycle)
            added, rest = jnp.divmod(rest + (grains >> _BITS - 1 - place) % 2 * self.records, cycle)
            return 2 * pair[0] + doubled + added, rest

        grains = jnp.asarray(grains, jnp.int32)
        return lax.fori_loop(jnp.int32(0), jnp.int32(_BITS), add_bit, (0 * grains, 0 * grains))

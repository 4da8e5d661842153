"""A coupling that needs both ends of each edge, as an edge program."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay.engines.fused.program._packing import Parameters
from jaxdelay.engines.fused.program._program import EdgeProgram, Reading
from jaxdelay.lowering import Link, Nodewise


@final
class Pairwise:
    """The `program` of a link, given its `coupling` for one node.

    A target gives its edges the values that are compared, and then those of its own parameters that
    an edge reads. The parameters that all targets share are the program's.
    """

    def __init__(self, link: Link, coupling: Nodewise) -> None:
        self._link, self._signals = link, len(link.route.reads)
        values = jnp.zeros(self._signals)
        self._parameters = Parameters(
            coupling, lambda part, *ends: link.terms(part.first, *ends), values, values
        )
        shared = tuple(width for width, is_shared in self._parameters.fixed if is_shared)
        self._own = len(self._parameters.fixed) - len(shared)
        self.program = EdgeProgram(self._read, shared, self._signals, self._signals + self._own)

    def shared(self, coupling: Nodewise) -> tuple[Array, ...]:
        """The values of the program's parameters."""
        return self._parameters.values(coupling)[self._own :]

    def own(self, coupling: Nodewise, compared: Float[Array, " signal"]) -> Float[Array, " own"]:
        """What one target gives its edges."""
        return jnp.concatenate([compared, *self._parameters.values(coupling)[: self._own]])

    def _read(self, reading: Reading) -> tuple[Array, Array]:
        compared, own = jnp.split(reading.own, [self._signals])
        coupling = self._parameters.parts([*own, *reading.fixed]).first
        terms = self._link.terms(coupling, reading.said, compared)
        return reading.share * reading.weight * terms, reading.state

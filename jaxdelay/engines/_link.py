"""A projection as the engines see it: numbers to sum over whole-step edges."""

import dataclasses
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdelay._base import arguments_read
from jaxdelay.couplings import AbstractCoupling, Coupling
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.network import Route, Topology


class Taps(NamedTuple):
    """Each edge reads `lags` steps back with `weights[0]`, and one more with any `weights[1]`."""

    lags: Int[Array, " edge"]
    weights: Float[Array, "tap edge"]


@final
@dataclasses.dataclass(frozen=True)
class Link:
    """Brings both forms of coupling to one: `terms` on each edge, a sum, and `finish`.

    Attributes:
        pairwise: Whether the terms depend on the target. If not, each source works them out once.
        structure: The pytree structure of what the coupling sums.
        constants: For each of its leaves, the value if it is a plain number, or else `None`.
    """

    route: Route
    topology: Topology
    pairwise: bool
    structure: Any
    constants: tuple[float | None, ...]

    @classmethod
    def of(cls, route: Route, topology: Topology, coupling: Nodewise) -> "Link":
        """Finds out by tracing how a coupling can be summed."""
        seen: list[Any] = []

        def term(each: dict[str, Any], source: Array, target: Array) -> Any:
            value = _term(coupling.module(each), source, target)
            leaves, structure = jax.tree.flatten(value)
            if not leaves or any(jnp.shape(leaf) for leaf in leaves):
                raise ValueError(
                    f"`{type(coupling.first).__name__}` puts {value} on each edge. "
                    "Write it for one edge, and return a scalar or a tuple of scalars."
                )
            seen.extend([structure, [x if isinstance(x, int | float) else None for x in leaves]])
            return value

        each, _, target = arguments_read(term, dict.fromkeys(coupling.each, 0.0), 0.0, 0.0)
        structure, constants = seen
        if None not in constants:
            constants = [None] * len(constants)
        return cls(route, topology, target or any(each.values()), structure, tuple(constants))

    @property
    def channels(self) -> int:
        """How many numbers are summed for each target."""
        return len(self.route.reads) * self.constants.count(None)

    def terms(
        self, coupling: Coupling, sources: Float[Array, " signal"], targets: Float[Array, " signal"]
    ) -> Float[Array, " channel"]:
        """What one edge adds to the sums, before its weight."""
        terms = []
        for source, target in zip(sources, targets, strict=True):
            leaves = jax.tree.leaves(_term(coupling, source, target))
            terms += [x for x, known in zip(leaves, self.constants, strict=True) if known is None]
        return jnp.stack(terms).astype(float)

    def finish(
        self,
        coupling: Coupling,
        sums: Float[Array, " channel"],
        targets: Float[Array, " signal"],
        strength: Float[Array, ""],
    ) -> list[Array]:
        """The inputs of one target, whose weights add up to `strength`."""
        channels, inputs = iter(sums), []
        for target in targets:
            leaves = [next(channels) if c is None else c * strength for c in self.constants]
            summed = jax.tree.unflatten(self.structure, leaves)
            if isinstance(coupling, AbstractCoupling):
                inputs.append(coupling.receive(summed, target))
            else:
                inputs.append(coupling.post(summed))
        return inputs


def _term(coupling: Coupling, source: Array, target: Array) -> Any:
    if isinstance(coupling, AbstractCoupling):
        return coupling.send(source)
    return coupling.pre(source, target)


class SpikeLink(NamedTuple):
    """A projection that carries spikes.

    Attributes:
        is_early: Whether it delivers before the threshold test.
        width: Over how many steps the gradient for a delay looks.
    """

    route: Route
    topology: Topology
    is_early: bool
    width: Any

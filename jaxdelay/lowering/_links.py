"""A projection as the engines see it: numbers to sum over whole-step edges."""

import dataclasses
from typing import final

import jax
import jax.numpy as jnp
from jax.tree_util import PyTreeDef
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import arguments_read, by_shape
from jaxdelay.couplings import AbstractCoupling, AbstractPlasticCoupling, Coupling
from jaxdelay.lowering._nodewise import Nodewise
from jaxdelay.network import Code, Route

_NOWHERE = Route("", "", (), (), (), ())


@final
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Link:
    """Brings both forms of coupling to one: `terms` on each edge, a sum, and `finish`.

    Attributes:
        pairwise: Whether the terms depend on the target. If not, each source works them out once.
        structure: The pytree structure of what the coupling sums.
        constants: For each of its leaves, the value if it is a plain number, or else `None`.
        compares: Whether the coupling reads its target's value at all.
        count: The number of edges.
        depth: The greatest lag that a tap may read. It is 0 if no edge has a delay.
        is_wire: Whether it is a `Wire`, which acts like data.
        is_plastic: Whether its weights are in the state. Its taps are then those of weights of 1.
        exchanges: The numbers of the exchanges that it takes part in. The first feeds its past.
        is_held: Whether its value at the start of a step holds through all stages.
        is_ahead: Whether its sum is read before it has sent, which closes a circle.
    """

    pairwise: bool
    structure: PyTreeDef
    constants: tuple[float | None, ...]
    compares: bool
    route: Route = _NOWHERE
    count: int = 0
    depth: int = 0
    is_wire: bool = False
    is_plastic: bool = False
    exchanges: tuple[int, ...] = ()
    is_held: bool = False
    is_ahead: bool = False

    @property
    def is_relayed(self) -> bool:
        """Whether what it sends depends on its source's inputs."""
        return bool(self.route.relayed)

    @property
    def needs(self) -> list[tuple[str, str]]:
        """The inputs, each with its population, that must be known before it is summed."""
        compared = self.route.compared if self.compares else ()
        sent = [(self.route.source, name) for name in self.route.relayed]
        return sent + [(self.route.target, name) for name in compared]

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


@final
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class SpikeLink:
    """A projection that carries spikes.

    Attributes:
        count: The number of edges.
        is_early: Whether it delivers before the threshold test.
    """

    route: Route
    count: int
    is_early: bool


@by_shape
def link_of(coupling: Nodewise, code: Code) -> Link:
    """Finds out by tracing how a coupling can be summed. The link has no ends or edges yet."""
    seen: list[PyTree] = []

    def term(each: dict[str, Array], source: Array, target: Array) -> PyTree:
        value = _term(coupling.module(each), source, target)
        leaves, structure = jax.tree.flatten(value)
        if not leaves or any(jnp.shape(leaf) for leaf in leaves):
            raise ValueError(
                f"`{coupling.kind.__name__}` puts {value} on each edge. "
                "Write it for one edge, and return a scalar or a tuple of scalars."
            )
        seen.extend([structure, [x if isinstance(x, int | float) else None for x in leaves]])
        return value

    each, _, target = arguments_read(term, dict.fromkeys(coupling.each, 0.0), 0.0, 0.0)
    structure, constants = seen
    is_plastic = issubclass(coupling.kind, AbstractPlasticCoupling)
    if None not in constants or is_plastic:
        constants = [None] * len(constants)
    link = Link(is_plastic or target or any(each.values()), structure, tuple(constants), target)
    _, compares = arguments_read(
        lambda sums, target: link.finish(coupling.first, sums, target, jnp.zeros(())),
        jnp.zeros(constants.count(None)),
        jnp.zeros(1),
    )
    return dataclasses.replace(link, compares=target or compares, is_plastic=is_plastic)


def _term(coupling: Coupling, source: Array, target: Array) -> PyTree:
    if isinstance(coupling, AbstractCoupling):
        return coupling.send(source)
    return coupling.pre(source, target)

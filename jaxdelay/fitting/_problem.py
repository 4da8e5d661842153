"""The loss as a function of unbounded offsets, for one network or several side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay import tuning
from jaxdelay._base import spread
from jaxdelay.fitting._constraints import as_constraints
from jaxdelay.fitting._quantity import Quantity
from jaxdelay.network import Network

Offsets = dict[str, PyTree]

# A delay on its bound may come out this much longer in float32.
_ROUNDING = 1 + 5e-7


class Member(NamedTuple):
    """What sets one network of a batch apart: leaves by their index, and starting values."""

    leaves: dict[int, Any]
    starts: dict[str, PyTree]


@final
class Problem:
    """Builds networks from offsets.

    Whatever the networks have in common stays concrete, so that delays which are not fitted are
    rounded just as in a plain run.

    Attributes:
        quantities: For each network, what is freed, by name.
        first: The networks at the start.
        members: The networks' differences, stacked along a first axis.
        origin: The offsets of one network at the start, all 0.
        moving: For each projection whose delays are fitted, the quantities they depend on.
        room: The least `max_delay` of those, which `Room` sets. Trace again after changing it.
    """

    def __init__(self, nets: list[Network], free: Any, apply: tuning.Apply | None) -> None:
        for net in nets:
            tuning.check_network(net)
        if apply is not None:
            tuning.check_function("apply", apply, ["net", "values"])
        constraints = as_constraints(free)
        self._nets, self._user_apply = nets, apply
        self._apply = None if apply is None else self._apply_to_matrices
        self.quantities = [
            {name: Quantity(net, name, item, apply) for name, item in constraints.items()}
            for net in nets
        ]
        self._leaves, self._structure, differing = _compare(nets)
        members = [
            Member(leaves, {name: item.start for name, item in quantities.items()})
            for leaves, quantities in zip(differing, self.quantities, strict=True)
        ]
        self.members = jax.device_put(stack(members))
        self.origin = jax.tree.map(
            lambda x: np.zeros(x.shape, x.dtype), take(self.members, 0).starts
        )
        self.room: dict[str, float] = {}

        def build(offsets: Offsets) -> Any:
            return self.build(offsets, members[0])

        own = [name for name, item in self.quantities[0].items() if item.place is None]
        tuning.check_all_used(nets[0], own, tuning.names_read(build, self.origin))
        self.first = [self.concrete(self.origin, index)[0] for index in range(len(nets))]
        self.moving = _fitted_delays(self.first[0], build, self.origin)

    def build(self, offsets: Offsets, member: Member) -> Any:
        """What the loss receives, traced."""
        leaves = [member.leaves.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        values = {
            name: item.value(member.starts[name], offsets[name])
            for name, item in self.quantities[0].items()
        }
        return tuning.tuned(self._structure.unflatten(leaves), values, self._apply, self.room)

    def concrete(self, offsets: Offsets, index: int) -> tuple[Network, dict[str, Any]]:
        """One of the networks with plain float64 values, and those values by name."""
        quantities = self.quantities[index].items()
        values = {name: item.value(item.start, offsets[name]) for name, item in quantities}
        return tuning.networks(tuning.tuned(self._nets[index], values, self._apply))[0], values

    def refusal(self, offsets: Offsets, index: int) -> str | None:
        """What a part has against its values, such as a time constant: it cannot check traced ones.

        Edges take long to set and `reach` has checked them, so they are set only for `apply`.
        """
        values = {
            name: item.value(item.start, offsets[name])
            for name, item in self.quantities[index].items()
            if item.edges is None or self._apply is not None
        }
        try:
            tuning.tuned(self._nets[index], values, self._apply)
        except ValueError as error:
            return str(error)
        return None

    def reach(self, offsets: Offsets, member: Member) -> tuple[Array, dict[str, Array]]:
        """Whether the values are legal, and the longest of the fitted delays by projection."""
        result = self.build(offsets, member)
        longest = tuning.longest_delays(result)
        return tuning.is_legal(result), {name: longest[name] for name in self.moving}

    def evaluate(
        self,
        loss: Callable[..., Any],
        offsets: Offsets,
        member: Member,
        keys: PRNGKeyArray | None,
        data: PyTree,
        *,
        mesh: jax.sharding.Mesh | None = None,
    ) -> tuple[Array, dict[str, Array]]:
        """The loss and the metrics, averaged over any axis of `keys`, which `mesh` shares out.

        A line search may try values that cannot be simulated. Their loss is infinite.
        """
        is_possible, longest = self.reach(offsets, member)
        for name, delay in longest.items():
            is_possible &= delay <= self.room[name] * _ROUNDING
        offsets = jax.tree.map(lambda x: jnp.where(is_possible, x, 0), offsets)
        shared = offsets, member, data

        def once(shared: PyTree, key: PRNGKeyArray | None) -> tuple[Array, dict[str, Array]]:
            offsets, member, data = shared
            net = self.build(offsets, member)
            return _as_loss(loss(net, key) if data is None else loss(net, key, data))

        if keys is None or keys.ndim == 0:
            value, metrics = once(shared, keys)
        else:
            each = spread(jax.vmap(once, (None, 0)), mesh)(shared, keys)
            value, metrics = jax.tree.map(lambda x: x.mean(axis=0), each)
        return jnp.where(is_possible, value, jnp.inf), metrics

    def _apply_to_matrices(self, net: Network, values: dict[str, Any]) -> Any:
        """Hands `apply` the quantities of edges in the shape that `Network.get` gives them."""
        assert self._user_apply is not None
        on_edges = [name for name, item in self.quantities[0].items() if item.edges is not None]
        return self._user_apply(net, values | {name: net.get(name) for name in on_edges})


def stack(trees: list[PyTree]) -> PyTree:
    """One pytree with a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take(tree: PyTree, index: int) -> PyTree:
    """One entry along the first axis of a pytree, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)


def _compare(nets: list[Network]) -> tuple[list[Any], Any, list[dict[int, Any]]]:
    """The leaves and structure of the first network, and for each those leaves that differ."""
    room = {
        name: max(net.projections[name].max_delay for net in nets if name in net.projections)
        for name in nets[0].projections
    }
    flat: list[Any] = [jax.tree.flatten(tuning.tuned(net, {}, None, room)) for net in nets]
    first, structure = flat[0]
    for index, (leaves, other) in enumerate(flat):
        if other != structure or list(map(np.shape, leaves)) != list(map(np.shape, first)):
            raise ValueError(
                f"`net[{index}]` differs from `net[0]` in more than its numbers. Networks that are "
                "fitted together need the same parts, labels, edges and shapes: build those of "
                "different subjects with `dense=True`, or fit them one by one."
            )
    differing = [
        at
        for at, leaf in enumerate(first)
        if not all(np.array_equal(leaf, leaves[at]) for leaves, _ in flat[1:])
    ]
    return first, structure, [{at: leaves[at] for at in differing} for leaves, _ in flat]


def _fitted_delays(
    net: Network, build: Callable[[Offsets], Any], origin: Offsets
) -> dict[str, list[str]]:
    moving = {}
    for name, projection in net.projections.items():

        def longest(offsets: Offsets, name: str = name) -> Array:
            return tuning.longest_delays(build(offsets))[name]

        if not (causes := tuning.names_read(longest, origin)):
            continue
        if projection.interpolation == "nearest":
            raise ValueError(
                f"{causes[0]!r} cannot be fitted: {name!r} has `interpolation='nearest'`, which "
                "rounds its delays to whole steps, so their gradient is 0. Build the network with "
                "`interpolation='linear'`, the default."
            )
        moving[name] = causes
    return moving


def _as_loss(result: Any) -> tuple[Array, dict[str, Array]]:
    value, metrics = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    is_number = isinstance(value, jax.Array | np.ndarray | np.number | float | int)
    if not is_number or np.size(value) != 1 or jnp.iscomplexobj(value):
        found = jax.typeof(value) if is_number else f"a {type(value).__name__}"
        raise TypeError(
            f"The loss returned {found}. Return one real number, such as a mean, or the pair "
            "`(loss, {name: metric})`."
        )
    if not isinstance(metrics, dict):
        raise TypeError("Metrics need names. Have the loss return `(loss, {name: metric})`.")
    return jnp.asarray(value, float).reshape(()), {n: jnp.asarray(m) for n, m in metrics.items()}

"""The loss as a function of unbounded offsets, for one network or several side by side."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, final

import jax
import numpy as np
from jax.tree_util import PyTreeDef
from jaxtyping import Array, ArrayLike, PyTree

from jaxdelay import tuning
from jaxdelay.fitting._constraints import Free, as_constraints
from jaxdelay.fitting._quantity import Quantity
from jaxdelay.network import Network
from jaxdelay.tuning import stack, take

Offsets = dict[str, PyTree]


class Member(NamedTuple):
    """What sets one network of a batch apart: leaves by their index, and starting values."""

    leaves: dict[int, PyTree]
    starts: dict[str, PyTree]


@final
class Problem:
    """Builds networks from offsets.

    Whatever the networks have in common stays concrete, so that delays which are not fitted are
    rounded just as in a plain run.

    Attributes:
        nets: The networks that were given.
        quantities: For each network, what is freed, by name.
        first: The networks at the start.
        members: The networks' differences, stacked along a first axis.
        origin: The offsets of one network at the start, all 0.
        moving: For each projection whose delays are fitted, the quantities they depend on.
        budget: The `max_delay` of those.
    """

    def __init__(self, nets: list[Network], free: Free, apply: tuning.Apply | None) -> None:
        for net in nets:
            tuning.check_network(net)
        if apply is not None:
            tuning.check_function("apply", apply, ["net", "values"])
        constraints = as_constraints(free)
        self.nets, self._user_apply = nets, apply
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
        self.budget = tuning.DelayBudget(nets, {})

        def build(offsets: Offsets) -> PyTree:
            return self.build(offsets, members[0])

        own = [name for name, item in self.quantities[0].items() if item.place is None]
        tuning.check_all_used(nets[0], own, tuning.names_read(build, self.origin))
        self.first = [self.concrete(self.origin, index)[0] for index in range(len(nets))]
        self.moving = _fitted_delays(self.first[0], build, self.origin)
        self.budget = tuning.DelayBudget(self.first, self._longest_within_bounds())

    def check_gradients_exist(self) -> None:
        """Refuses to follow a gradient that is 0 by construction."""
        for name, causes in self.moving.items():
            if self.first[0].projections[name].interpolation == "nearest":
                raise ValueError(
                    f"{causes[0]!r} cannot be fitted: {name!r} has `interpolation='nearest'`, "
                    "which rounds its delays to whole steps, so their gradient is 0. Build the "
                    "network with `interpolation='linear'`, the default, or use `CMAES`."
                )

    def values(self, offsets: Offsets, member: Member) -> tuning.Values:
        """The freed quantities, traced."""
        quantities = self.quantities[0].items()
        return {name: item.value(member.starts[name], offsets[name]) for name, item in quantities}

    def build(self, offsets: Offsets, member: Member) -> PyTree:
        """What the loss receives, traced."""
        leaves = [member.leaves.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        net, values = self._structure.unflatten(leaves), self.values(offsets, member)
        return tuning.tuned(net, values, self._apply, self.budget.max_delays)

    def concrete(self, offsets: Offsets, index: int) -> tuple[Network, tuning.Values]:
        """One of the networks with plain float64 values, and those values by name."""
        quantities = self.quantities[index].items()
        values = {name: item.value(item.start, offsets[name]) for name, item in quantities}
        return tuning.networks(tuning.tuned(self.nets[index], values, self._apply))[0], values

    def refusal(
        self, offsets: Offsets, index: int, is_legal: ArrayLike, longest: Mapping[str, float]
    ) -> str | None:
        """Why a network cannot take these offsets, if it cannot, given what `reach` says of them.

        A part cannot check a traced value, such as a time constant, so it gets a concrete one here.
        Edges take long to set and `reach` has checked them, so they are set only for `apply`.
        """
        if not (is_legal and self.budget.allows(longest)):
            return "Look for a negative delay or noise, or a speed near 0."
        values = {
            name: item.value(item.start, offsets[name])
            for name, item in self.quantities[index].items()
            if item.edges is None or self._apply is not None
        }
        try:
            tuning.tuned(self.nets[index], values, self._apply)
        except ValueError as error:
            return str(error)
        return None

    def reach(self, offsets: Offsets, member: Member) -> tuple[Array, dict[str, Array]]:
        """Whether the values are legal, and the longest of the fitted delays by projection."""
        result = self.build(offsets, member)
        longest = tuning.longest_delays(result)
        return tuning.is_legal(result), {name: longest[name] for name in self.moving}

    @functools.cached_property
    def is_free(self) -> np.ndarray:
        """For each number of the flattened offsets, whether no mask holds it."""
        masks = {name: item.free_entries() for name, item in self.quantities[0].items()}
        return np.concatenate([mask.ravel() for mask in jax.tree.leaves(masks)])

    def free_numbers(self, offsets: Offsets) -> np.ndarray:
        """Those numbers, as one vector."""
        return np.concatenate(list(map(np.ravel, jax.tree.leaves(offsets))), dtype=float)[
            self.is_free
        ]

    def offsets(self, numbers: np.ndarray) -> Offsets:
        """The inverse of `free_numbers`, with any leading axes."""
        leaves, structure = jax.tree.flatten(self.origin)
        flat = np.zeros((*numbers.shape[:-1], len(self.is_free)))
        flat[..., self.is_free] = numbers
        parts = np.split(flat, np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int), axis=-1)
        return jax.tree.map(
            lambda part, leaf: part.reshape((*flat.shape[:-1], *leaf.shape)).astype(leaf.dtype),
            jax.tree.unflatten(structure, parts),
            self.origin,
        )

    def _longest_within_bounds(self) -> dict[str, float]:
        """Moves one quantity after another to whichever of its bounds gives the longer delay."""
        reach, origin = jax.jit(jax.vmap(self.reach)), stack([self.origin] * len(self.nets))
        bounds = {}
        for name, causes in self.moving.items():
            corner, bounds[name] = origin, 0.0
            for cause in causes:
                for end in (-math.inf, math.inf):
                    moved = jax.tree.map(lambda x, end=end: np.full_like(x, end), origin[cause])
                    legal, longest = jax.device_get(reach(corner | {cause: moved}, self.members))
                    delay = float(longest[name].max()) if legal.all() else math.inf
                    if not delay < bounds[name]:
                        corner, bounds[name] = corner | {cause: moved}, delay
        return {name: math.inf if math.isnan(bound) else bound for name, bound in bounds.items()}

    def _apply_to_matrices(self, net: Network, values: tuning.Values) -> PyTree:
        """Hands `apply` the quantities of edges in the shape that `Network.get` gives them."""
        assert self._user_apply is not None
        on_edges = [name for name, item in self.quantities[0].items() if item.edges is not None]
        return self._user_apply(net, values | {name: net.get(name) for name in on_edges})


def _compare(nets: list[Network]) -> tuple[list[PyTree], PyTreeDef, list[dict[int, PyTree]]]:
    """The leaves and structure of the first network, and for each those leaves that differ."""
    longest = {
        name: max(net.projections[name].max_delay for net in nets if name in net.projections)
        for name in nets[0].projections
    }
    flat: list[PyTree] = [jax.tree.flatten(tuning.tuned(net, {}, None, longest)) for net in nets]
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
    net: Network, build: Callable[[Offsets], PyTree], origin: Offsets
) -> dict[str, list[str]]:
    moving = {}
    for name in net.projections:

        def longest(offsets: Offsets, name: str = name) -> Array:
            return tuning.longest_delays(build(offsets))[name]

        if causes := tuning.names_read(longest, origin):
            moving[name] = causes
    return moving

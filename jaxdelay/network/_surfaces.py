"""The parts of a network whose nodes are a surface's vertices, joined through their regions."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import PyTree

from jaxdelay._base import Labels, by_label, is_traced, parameter_names, replace
from jaxdelay.connectome import Connectome, Surface
from jaxdelay.couplings import Linear
from jaxdelay.models import AbstractModel, Relay
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._edges import Edges
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._routes import Route
from jaxdelay.network._topology import Topology
from jaxdelay.stimuli import AbstractStimulus, Chosen, node_indices


class RegionMap(NamedTuple):
    """How nodes make up regions.

    Attributes:
        regions: The region of each node, or -1.
        shares: The weight of each node in its region's mean.
        labels: The name of each region.
        vertices: How many of the nodes are vertices. Each of the others is a region by itself.
    """

    regions: np.ndarray
    shares: np.ndarray
    labels: Labels
    vertices: int

    @classmethod
    def of(cls, connectome: Connectome, surface: Surface) -> "RegionMap":
        """The vertices of `surface`, and a node for each region of `connectome` without any."""
        if not isinstance(surface, Surface):
            raise TypeError(f"`surface` is a {type(surface).__name__}. Pass a `Surface`.")
        if Labels(len(surface.labels)) != tuple(surface.labels):
            surface = surface.in_order_of(connectome.labels)
        if (highest := surface.regions.max()) >= connectome.size:
            raise ValueError(
                f"The surface's `regions` go up to {highest}, but the connectome has "
                f"{connectome.size}. Number them from 0, in the connectome's order."
            )
        others = np.setdiff1d(np.arange(connectome.size), surface.regions)
        shares = np.append(surface.means.sum(axis=0), np.ones(len(others)))
        return cls(
            np.append(surface.regions, others), shares, Labels(connectome.labels), surface.size
        )

    @classmethod
    def within(cls, net: AbstractNetwork) -> "RegionMap | None":
        """That of a network which was built on a surface, but without its `shares`."""
        down = [name for name, route in net._route_items if leads_down(route)]
        if not down or "nodes" not in net.populations:
            return None
        labels, edges = net.populations["nodes"]._labels, net.projections[down[0]].edges
        regions, names = np.full(len(labels), -1), net.populations["regions"]._labels
        regions[edges.targets] = edges.sources
        lone = sum(not label.isdigit() for label in labels[-len(names) :])
        return cls(regions, np.zeros(0), names, len(labels) - lone)

    @property
    def node_labels(self) -> Iterable[object]:
        """A vertex goes by its number, and any other node by the name of its region."""
        names = [self.labels[region] for region in self.regions[self.vertices :]]
        names = [f"region {name}" if name.isdigit() else name for name in names]
        return [*range(self.vertices), *names] if names else Labels(self.vertices)

    def by_node(self, part: PyTree) -> PyTree:
        """`part`, with each parameter that has a value for each region given one for each node."""
        if isinstance(part, Mapping):
            return {name: self.by_node(item) for name, item in part.items()}
        if isinstance(part, AbstractStimulus):
            if part.nodes is not None:
                has_regions = set(part.nodes) & set(self.labels)
                return self._with_whole_regions(part, part.nodes) if has_regions else part
            return replace(part, weights=self.weights_by_node(part.weights))
        if isinstance(part, list | tuple) and any(isinstance(x, eqx.Module) for x in part):
            return list(map(self.by_node, part))
        part = by_label(part, self.labels)
        if isinstance(part, eqx.Module):
            return replace(
                part, **{x: self.by_node(getattr(part, x)) for x in parameter_names(part)}
            )
        if np.shape(part) != (len(self.labels),) or len(self.labels) == len(self.regions):
            return part
        if (self.regions < 0).any():
            raise ValueError(
                "A parameter has a value for each region, but some vertices are in none. Give it "
                "one for each node: `surface.by_vertex(values, default)`, followed by those of "
                "any regions that have no vertex."
            )
        return (jnp.asarray if is_traced(part) else np.asanyarray)(part)[self.regions]

    def weights_by_node(self, weights: PyTree) -> PyTree:
        """A node that the weights of a stimulus leave out gets none of it."""
        weights, size = by_label(weights, self.labels), len(self.regions)
        if np.shape(weights) in ((self.vertices,), (len(self.labels),)):
            padded = (jnp if is_traced(weights) else np.ma).append(weights, np.zeros(size + 1))
            return (
                padded[:size] if len(padded) == self.vertices + size + 1 else padded[self.regions]
            )
        return weights

    def _with_whole_regions(self, stimulus: AbstractStimulus, nodes: Chosen) -> AbstractStimulus:
        """Among a stimulus's `nodes`, the label of a region stands for all of its nodes."""
        groups = [
            np.flatnonzero(self.regions == node_indices([x], self.labels, "regions")[0]).tolist()
            if isinstance(x, str) and x in self.labels
            else [x]
            for x in nodes
        ]
        weights: PyTree = stimulus.weights
        if np.shape(weights) == (len(nodes),):
            weights = by_label(weights, list(map(str, nodes)))
            owners = np.repeat(np.arange(len(nodes)), list(map(len, groups)))
            weights = (jnp.asarray if is_traced(weights) else np.asanyarray)(weights)[owners]
        return replace(stimulus, nodes=tuple(x for group in groups for x in group), weights=weights)


def spread_over_surface(net: AbstractNetwork, owner: str, item: str, value: PyTree) -> PyTree:
    """What `set` was given for a parameter, by node if it is one of a surface's and by region."""
    is_scalar = np.isscalar(value) or getattr(value, "shape", None) == ()
    if is_scalar or (regions := RegionMap.within(net)) is None:
        return value
    nodes, local = net.populations["nodes"], net.projections.get("local")
    if np.shape(value) == (nodes.size,):
        return value
    if owner in nodes.stimuli and item == "weights" and not nodes.stimuli[owner].nodes:
        return regions.weights_by_node(value)
    is_local = local and owner == "local" and item in parameter_names(local.coupling)
    return regions.by_node(value) if is_local or owner == "nodes" else value


def region_relay(model: AbstractModel, labels: Labels) -> Population:
    """The regions, which send the means of a model's outputs and pass on what the tracts bring."""
    pairs = list(zip(model.outputs, model.inputs, strict=False))
    if not pairs or set(model.outputs) & set(model.phases):
        raise ValueError(
            f"A region sends the mean of its nodes' outputs, but `{type(model).__name__}` has "
            + ("a wrapped phase for one. Use `Kuramoto(wrap=False)`." if pairs else "none.")
        )
    means = tuple(f"mean_{output}" for output, _ in pairs)
    heard = tuple(f"tracts_{name}" for _, name in pairs)
    return Population(Relay((*heard, *means), means), len(labels), labels=labels)


def region_projections(model: AbstractModel, nodes: RegionMap) -> dict[str, Projection]:
    """For each signal, `up` from `"nodes"` to the means of `"regions"`, and `down` again."""
    (members,), projections = np.nonzero(nodes.regions >= 0), {}
    up = Edges(members, nodes.regions[members], nodes.shares[members])
    down = Edges(nodes.regions[members], members)
    for output, name in (pairs := list(zip(model.outputs, model.inputs, strict=False))):
        ending = f"_{output}" * (len(pairs) > 1)
        ends = f"nodes.{output}", f"regions.mean_{output}"
        projections[f"up{ending}"] = Projection(*ends, up, Linear(1.0))
        ends = f"regions.tracts_{name}", f"nodes.{name}"
        projections[f"down{ending}"] = Projection(*ends, down, Linear(1.0))
    return projections


def leads_down(route: Route) -> bool:
    """Whether a projection only hands on to a region's nodes what the tracts have brought."""
    return route.source == "regions" and any(x.startswith("tracts_") for x in route.reads)


def local_edges(local: PyTree, nodes: RegionMap) -> Edges:
    """The edges between vertices, among all `nodes`."""
    if not isinstance(local, Edges):
        weights = local.weights if isinstance(local, Connectome) else local
        local = Edges.from_matrix(scipy.sparse.csr_array(weights))
    size, shape = len(nodes.regions), local.topology.shape
    if shape not in (None, (nodes.vertices,) * 2, (size, size)):
        raise ValueError(
            f"`local` has shape {shape}, but the surface has {nodes.vertices} vertices. Pass "
            "`surface.local_connectome(cutoff, kernel)`."
        )
    return replace(local, topology=Topology(local.sources, local.targets, (size, size), True))

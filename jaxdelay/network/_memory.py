"""What populations and monitors remember beside the variables and their past."""

import operator
from collections.abc import Callable, Mapping
from typing import ClassVar, Self, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxdelay._base import PlainModule, parameter_names, replace
from jaxdelay.monitors import AbstractPool, Monitor, source_of
from jaxdelay.network._one_node import first_node, node_by_node
from jaxdelay.network._population import Population
from jaxdelay.network._watches import Watch
from jaxdelay.neurons import LONG_AGO, AbstractNeuron, AbstractSource, AbstractStepper, SpikeTimes


class AbstractMemory(PlainModule):
    """One owner's entry in `State.memory`. Its leaves are floats, and are saved by their paths."""

    @property
    def variables(self) -> Mapping[str, Array]:
        """What `state[name]` can read of it."""
        return {}

    def after_set(self, variable: str, values: Array) -> Self:
        """The memory once the user has given a variable of its owner new `values`."""
        return self

    def retimed(self, ratio: float) -> Self:
        """The memory at the same time, for steps that are `ratio` times as many."""
        return self

    def cut(self, stop: Callable[[Array], Array]) -> Self:
        """The memory with `stop` applied to the signals in flight, at a `gradient_horizon`."""
        return self


@final
class PopulationMemory(AbstractMemory):
    """The memory of some nodes.

    Attributes:
        errors: What rounding has left out of each variable.
        noise: The state of each variable's noise, if it has one.
        spikes: Whether each neuron fired in the last step.
        since: The steps since each neuron's latest spike.
        passed: For `SpikeTimes`, a checksum of the times that each neuron has left behind, or -1
            before the first run.
    """

    errors: dict[str, Float[Array, " node"]]
    noise: dict[str, PyTree]
    spikes: Float[Array, " node"] | None
    since: Float[Array, " node"] | None
    passed: Float[Array, " node"] | None = None

    @classmethod
    def start(cls, population: Population, kept: Self | None) -> Self:
        """What is `kept`, and a fresh start for anything else that the population needs."""
        model, size = population.model, population.size
        old = kept or cls({}, {}, None, None)
        summed = () if isinstance(model, AbstractSource | AbstractStepper) else model.variables
        errors = {v: old.errors[v] if v in old.errors else jnp.zeros(size) for v in summed}
        noise = {}
        for variable, kind in population._noise_by_variable().items():
            if jax.tree.leaves(start := first_node(kind).start()):
                if _is_like(old.noise.get(variable), start):
                    noise[variable] = old.noise[variable]
                else:
                    noise[variable] = _for_each(node_by_node(kind, lambda x: x.start()), size)
        spikes = since = None
        if isinstance(model, AbstractNeuron):
            fresh = old.spikes is None
            spikes, since = _for_each((0.0, LONG_AGO), size) if fresh else (old.spikes, old.since)
        passed = None
        if isinstance(model, SpikeTimes):
            passed = _for_each(-1.0, size) if old.passed is None else old.passed
        return replace(old, errors=errors, noise=noise, spikes=spikes, since=since, passed=passed)

    def after_set(self, variable: str, values: Array) -> Self:
        errors = {v: jnp.zeros_like(x) if v == variable else x for v, x in self.errors.items()}
        return replace(self, errors=errors)

    def retimed(self, ratio: float) -> Self:
        return self if self.since is None else replace(self, since=self.since * ratio)


@final
class MissingPast(AbstractMemory):
    """Marks with 1 each input whose past the first run is to work out, by population."""

    OWNER: ClassVar[str] = "inputs.past"

    flags: dict[str, dict[str, Float[Array, ""]]]


@final
class MonitorMemory(AbstractMemory):
    """The memory of a monitor.

    Attributes:
        nodes: What it keeps for each node.
        pool: What a pool has gathered.
        identity: What the monitor was, so that another of its name does not inherit the memory.
    """

    nodes: PyTree
    pool: PyTree
    identity: str = eqx.field(static=True)

    @staticmethod
    def owner(name: str) -> str:
        """A monitor's key in `State.memory`. It may share its plain name with any other part."""
        return f"monitor.{name}"

    @classmethod
    def start(cls, monitor: Monitor, watch: Watch, kept: Self | None) -> Self:
        """What is `kept` if that belongs to such a monitor, or else a fresh start."""
        if kept is not None and kept.belongs_to(monitor, watch):
            return kept
        source = source_of(monitor)
        signal, node = watch.signal, first_node(source)
        start, size = node.start(signal), len(signal.labels)

        def record() -> Array:
            _, sample = node.emit(jax.tree.map(jnp.asarray, start), signal)
            return source.combine(_for_each(sample, size), signal)

        pool = None
        if isinstance(monitor, AbstractPool):
            pool = jax.tree.map(jnp.asarray, monitor.start(jnp.zeros(jax.eval_shape(record).shape)))
        starts = node_by_node(source, lambda x: x.start(signal))
        return cls(_for_each(starts, size), pool, _identity(monitor, watch))

    def belongs_to(self, monitor: Monitor, watch: Watch) -> bool:
        """Whether a monitor of that class, with those settings, has made this memory."""
        return self.identity == _identity(monitor, watch)


def _identity(monitor: Monitor, watch: Watch) -> str:
    shapes = [leaf.shape for leaf in jax.tree.leaves(monitor) if getattr(leaf, "ndim", 0) > 1]
    source = source_of(monitor)
    start = first_node(source).start(watch.signal)
    layout = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(start)]
    return repr((watch.owner, watch.quantity, _settings(monitor), shapes, layout))


def _settings(monitor: eqx.Module) -> tuple[object, ...]:
    """Its class and its plain fields, but for the parameters, which may change as it goes."""
    others = {*parameter_names(monitor), "variable"}
    settings = [
        (name, _settings(x) if isinstance(x, Monitor) else x)
        for name, x in sorted(vars(monitor).items())
        if name not in others and isinstance(x, Monitor | float | int | str | tuple)
    ]
    return type(monitor).__name__, settings


def _is_like(tree: PyTree, other: PyTree) -> bool:
    return operator.eq(jax.tree.structure(tree), jax.tree.structure(other))


def _for_each(tree: PyTree, size: int) -> PyTree:
    return jax.tree.map(lambda value: jnp.full(size, value, float), tree)

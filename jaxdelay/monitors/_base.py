"""The two kinds of monitor: those that watch each node alone, and those that pool samples."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar, final

import equinox as eqx
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import PlainModule, as_time, time_field
from jaxdelay.stimuli import Chosen, as_nodes, node_indices

Axes = dict[str, Sequence[str] | None]


def _as_variable(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(
            f"A monitor's `variable` is {name!r}. Pass one name, such as 'x' or 'nodes.x', "
            "and use a monitor for each quantity."
        )
    return name


@final
@dataclasses.dataclass(frozen=True)
class Signal:
    """What a monitor may know about the quantity that it watches.

    Attributes:
        dt: The time between its values, in ms.
        is_phase: Whether it is an angle that wraps round.
        labels: The name of each node.
    """

    dt: float
    is_phase: bool
    labels: Sequence[str]
    # Whether its nodes can fire several times in a step, as all but neurons can.
    _can_repeat: bool = dataclasses.field(default=False, repr=False)


class AbstractMonitor(PlainModule):
    """Watches one quantity of each node, and gives a sample every `period`.

    `start`, `update` and `emit` are written for a single node, and run inside the engine's loop.
    Their memory and samples are pytrees of float scalars. A field with one axis holds a value for
    each node.

    Attributes:
        variable: A variable, input or derived quantity: `"name"` or `"population.name"`.
        period: The time between samples in ms, a multiple of `dt`. `None` means every step.
    """

    variable: str = eqx.field(static=True, converter=_as_variable)
    period: float | None = time_field("period", optional=True, default=None)

    @abc.abstractmethod
    def start(self, signal: Signal) -> PyTree:
        """The memory before the first step."""

    @abc.abstractmethod
    def update(self, memory: PyTree, value: Array, signal: Signal) -> PyTree:
        """The memory after one more step, at whose end the quantity has this `value`."""

    @abc.abstractmethod
    def emit(self, memory: PyTree, signal: Signal) -> tuple[PyTree, PyTree]:
        """The memory with which to go on, and a sample. It follows `update` every `interval`."""

    def interval(self, signal: Signal) -> float | None:
        """The time between calls of `emit`, which divides `period`.

        Only the samples at multiples of `period` are kept.
        """
        return self.period

    def retimed(self, memory: PyTree, ratio: float) -> PyTree | None:
        """The memory once `dt` has changed, so that a time takes `ratio` times as many steps.

        With `None`, `dt` can change only right after an `emit`.
        """
        return None

    def combine(self, samples: PyTree, signal: Signal) -> Array:
        """What to record, from the samples of all nodes at one time."""
        return samples

    def axes(self, signal: Signal) -> Axes:
        """The name of each axis of what `combine` gives, with its labels or `None`."""
        return {"node": signal.labels}

    def _check(self, signal: Signal) -> None:
        """Raises if the monitor does not fit what it watches. It runs when a network is built."""

    def _fault(self, memory: PyTree, signal: Signal) -> str | None:
        """Why the monitor records NaN of a sound signal, if it does, from all nodes' `memory`."""
        return None


class AbstractSelectingMonitor(AbstractMonitor):
    """A monitor that can leave nodes out.

    Attributes:
        nodes: The indices, labels or IDs of the nodes to record, by default all.
    """

    nodes: Chosen | None = eqx.field(default=None, static=True, kw_only=True, converter=as_nodes)

    def combine(self, samples: PyTree, signal: Signal) -> Array:
        return samples if self.nodes is None else samples[self._indices(signal)]

    def axes(self, signal: Signal) -> Axes:
        labels = signal.labels
        return {"node": [labels[i] for i in self._indices(signal)] if self.nodes else labels}

    def _check(self, signal: Signal) -> None:
        if self.nodes:
            self._indices(signal)

    def _indices(self, signal: Signal) -> np.ndarray:
        return node_indices(self.nodes, signal.labels, self.variable)


class AbstractPool(PlainModule):
    """Gathers what another monitor would record, and reports on it every `period`.

    Unlike a monitor's memory, a pool's can be arrays that span nodes and times.

    Attributes:
        source: The monitor whose records are gathered.
        period: The time between reports in ms, a multiple of the source's period.
    """

    source: AbstractMonitor
    period: float = eqx.field(static=True, converter=functools.partial(as_time, "period"))
    # A report is labelled with the time of the report that came so many before it.
    _lag: ClassVar[int] = 0

    def __check_init__(self) -> None:
        if not isinstance(self.source, AbstractMonitor):
            raise TypeError(
                f"The `source` of `{type(self).__name__}` is a {type(self.source).__name__}. "
                "Pass a monitor that watches each node, such as `Sample`, `Average` or `Bold`."
            )

    @abc.abstractmethod
    def start(self, record: Array) -> PyTree:
        """The memory before the first record, given zeros of a record's shape."""

    @abc.abstractmethod
    def update(self, memory: PyTree, record: Array) -> PyTree:
        """The memory after one more record."""

    @abc.abstractmethod
    def report(self, memory: PyTree) -> Array:
        """What to record."""

    def after_transient(self, memory: PyTree) -> PyTree:
        """The memory once a run's `transient` is over. A filter keeps it; a statistic forgets."""
        return memory

    def axes(self, signal: Signal) -> Axes:
        """The name of each axis of a report, with its labels or `None`."""
        return self.source.axes(signal)

    def _check(self, signal: Signal) -> None:
        """Raises if the pool does not fit what it watches. It runs when a network is built."""
        self.source._check(signal)

    @property
    def _records(self) -> int:
        """How many reports it makes in a `period`, at even times."""
        return 1

    def _report_late(self, memory: PyTree, lateness: Array) -> Array:
        """The report that fell due a share `lateness` of the source's period ago."""
        return self.report(memory)


Monitor = AbstractMonitor | AbstractPool


def source_of(monitor: Monitor) -> AbstractMonitor:
    """The monitor that watches the nodes: a pool's source, or else `monitor` itself."""
    return monitor.source if isinstance(monitor, AbstractPool) else monitor

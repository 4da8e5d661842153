"""Works out what a monitor watches, and how often."""

import dataclasses
from collections.abc import Container, Mapping
from typing import final

import jax
from jaxtyping import PyTree

from jaxdelay._base import (
    Labels,
    as_numbers,
    by_label,
    columns_by_label,
    has_labels,
    replace,
    whole_steps,
)
from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.monitors import (
    AbstractPool,
    AbstractSelectingMonitor,
    Monitor,
    Signal,
    Spikes,
    source_of,
)
from jaxdelay.network._cadence import Cadence
from jaxdelay.network._model_checks import check_settings
from jaxdelay.network._names import find
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.neurons import AbstractNeuron, Dropout
from jaxdelay.synapses import AbstractPlasticSynapse


@final
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Watch:
    """What a monitor watches, the steps between its `emit`s, and when it records."""

    owner: str
    quantity: str
    signal: Signal
    emit_steps: int
    cadence: Cadence

    @property
    def sample_steps(self) -> int:
        """The steps between its samples."""
        return self.cadence.grain


def watch(
    name: str,
    monitor: Monitor,
    populations: Mapping[str, Population],
    projections: Mapping[str, Projection],
    dt: float,
) -> Watch:
    """Checks a monitor's variable and periods."""
    if not isinstance(monitor, Monitor):
        raise TypeError(f"Monitor {name!r} is {monitor!r}. Pass one from `jaxdelay.monitors`.")
    source = source_of(monitor)
    quantities = {}
    for owner, population in populations.items():
        model = population.model
        spikes = ("spikes",) * isinstance(model, AbstractNeuron)
        quantities[owner] = (*model.variables, *model.inputs, *population._derived, *spikes)
    for owner, projection in projections.items():
        if isinstance(projection.coupling, AbstractPlasticSynapse | AbstractPlasticCoupling):
            quantities[owner] = (*projection.coupling.initial, "weight")
    owner, quantity = find("quantity to monitor", source.variable, quantities)
    if owner in populations:
        model, labels = populations[owner].model, populations[owner]._labels
        if isinstance(source, Spikes) and isinstance(model, Dropout):
            quantity = "kept"
        signal = Signal(dt, quantity in model.phases, labels, not isinstance(model, AbstractNeuron))
    else:
        edges = projections[owner].edges
        signal = Signal(dt, False, Labels(edges.sources, edges.targets))
    check_settings(source)
    monitor._check(signal)

    def steps(period: float | None) -> int:
        if period is not None and not period > 0:
            raise ValueError(f"The `period` of {name!r} is {period}. Use a time above 0, in ms.")
        return 1 if period is None else whole_steps(f"{name}.period", period, dt)

    record, sample = steps(monitor.period), steps(source.period)
    emit = steps(source.interval(signal))
    for longer, shorter in ((record, sample), (sample, emit)):
        if longer % shorter:
            raise ValueError(
                f"The `period` of {name!r} is {longer * dt:g} ms, but it is fed every "
                f"{shorter * dt:g} ms. Use a multiple of that."
            )
    records = monitor._records if isinstance(monitor, AbstractPool) else 1
    return Watch(owner, quantity, signal, emit, Cadence(record, records, sample))


def without_labels(monitor: Monitor, signal: Signal) -> Monitor:
    """`monitor` with indices for its `nodes`, and its labelled values in the nodes' order."""
    if isinstance(monitor, AbstractPool):
        return replace(monitor, source=without_labels(monitor.source, signal))
    if arrays := in_order(vars(monitor), signal):
        monitor = replace(monitor, **arrays)
    if isinstance(monitor, AbstractSelectingMonitor) and monitor.nodes:
        return replace(monitor, nodes=tuple(monitor._indices(signal).tolist()))
    return monitor


def in_order(values: Mapping[str, PyTree], signal: Signal) -> dict[str, PyTree]:
    """The labelled columns and tables among a monitor's fields, as arrays in the nodes' order."""
    return {
        name: as_numbers(name, by_label(columns_by_label(x, signal.labels), signal.labels))
        for name, x in values.items()
        if has_labels(x)
    }


def for_program(watches: Mapping[str, Watch], populations: Container[str]) -> dict[str, Watch]:
    """`watches` with numbers for the labels of edges, which would keep the edges alive."""

    def numbered(watch: Watch) -> Watch:
        signal = dataclasses.replace(watch.signal, labels=Labels(len(watch.signal.labels)))
        return dataclasses.replace(watch, signal=signal)

    return {name: w if w.owner in populations else numbered(w) for name, w in watches.items()}

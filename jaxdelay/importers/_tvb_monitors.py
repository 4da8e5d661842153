"""The monitors of a TVB simulator, with what they have gathered of their present periods."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import PyTree

from jaxdelay import monitors
from jaxdelay.importers._tvb_objects import Tvb, kind_of, look_up, mode_names, refuse
from jaxdelay.models import AbstractModel

_DERIVED = {
    "x2 - x1": "lfp",
    "V + W": "V_plus_W",
    "V - W": "V_minus_W",
    "E + I": "E_plus_I",
    "E - I": "E_minus_I",
}


class Carried(NamedTuple):
    """A monitor, the values of its unfinished period, and for a pool its records so far."""

    monitor: monitors.Monitor
    values: PyTree = None
    records: PyTree = None


class _Column(NamedTuple):
    """One quantity of one of TVB's monitors, and its place in that monitor's arrays."""

    quantity: str
    row: int
    mode: int

    def of(self, stock: np.ndarray) -> np.ndarray:
        return stock[:, self.row, :, self.mode]


def monitors_of(sim: Tvb, model: AbstractModel) -> dict[str, Carried]:
    """A monitor named `Class_quantity` for each quantity that each monitor of `sim` records."""
    found, counts = {}, Counter[str]()
    for monitor in sim.monitors:
        if (kind := kind_of(monitor)) == "ProgressLogger":
            continue
        carry = look_up("monitor", monitor, _MONITORS, "Take others out of `sim.monitors`.")
        counts[kind] += 1
        prefix = kind if counts[kind] == 1 else f"{kind}{counts[kind]}"
        for column in _columns(sim, monitor, model, sums_modes=carry is _sensors):
            found[f"{prefix}_{column.quantity}"] = carry(sim, monitor, column)
    return found


def _columns(sim: Tvb, monitor: Tvb, model: AbstractModel, sums_modes: bool) -> Iterator[_Column]:
    modes = sim.model.number_of_modes
    for row, index in enumerate(monitor.voi):
        if kind_of(monitor).startswith("AfferentCoupling"):
            if sim.surface is not None:
                refuse(f"`{kind_of(monitor)}` on a surface", "Record the inputs of `regions`.")
            if (index + 1) * modes > len(model.outputs):
                refuse(
                    f"`{kind_of(monitor)}` of coupling term {index}, which the model never uses",
                    "Leave it out of that monitor's `variables_of_interest`.",
                )
            names = list(model.inputs[index * modes : (index + 1) * modes])
        else:
            name = sim.model.variables_of_interest[index]
            names = (
                [_DERIVED.get(name, name)] if sums_modes or modes == 1 else mode_names(sim, name)
            )
        yield from (_Column(name, row, mode) for mode, name in enumerate(names))


def _period(sim: Tvb, steps: int) -> float:
    if steps < 1:
        refuse("a monitor whose period is shorter than a step", "Raise its `period`.")
    return steps * sim.integrator.dt


def _sample(sim: Tvb, monitor: Tvb, column: _Column) -> Carried:
    return Carried(monitors.Sample(column.quantity, _period(sim, monitor.istep)))


def _average(sim: Tvb, monitor: Tvb, column: _Column) -> Carried:
    ours = monitors.Average(column.quantity, _period(sim, monitor.istep))
    return Carried(ours, column.of(monitor._stock)[: sim.current_step % monitor.istep])


def _spatial(sim: Tvb, monitor: Tvb, column: _Column) -> Carried:
    everywhere = np.full((1, sim.number_of_nodes), 1 / sim.number_of_nodes)
    matrix: Tvb = everywhere if kind_of(monitor) == "GlobalAverage" else monitor.spatial_mean
    return Carried(
        monitors.SpatialAverage(column.quantity, _period(sim, monitor.istep), matrix=matrix)
    )


def _sensors(sim: Tvb, monitor: Tvb, column: _Column) -> Carried:
    if monitor.obsnoise is not None:
        refuse(
            f"the observation noise of `{kind_of(monitor)}`",
            "Set that monitor's `obsnoise` to None, and add noise to the recording.",
        )
    gain, labels, steps = monitor.gain, tuple(monitor.sensors.labels), monitor._period_in_steps
    reference = getattr(monitor, "reference", None) or ""
    is_average = reference.lower() == "average"
    matrix = gain - gain[labels.index(reference)] if reference and not is_average else gain
    ours = monitors.LeadField(
        column.quantity,
        _period(sim, steps),
        matrix=matrix,
        average_reference=is_average,
        labels=labels,
    )
    # TVB keeps its sum by sensor. Any activity of the nodes that gives that sum will do.
    values = np.zeros((sim.current_step % steps, sim.number_of_nodes))
    values[:1] = np.linalg.lstsq(gain, monitor._state[:, column.row])[0]
    return Carried(ours, values)


def _bold(sim: Tvb, monitor: Tvb, column: _Column) -> Carried:
    remedy = "Record with `monitors.Bold` instead."
    look_up("BOLD kernel", monitor.hrf_kernel, {"FirstOrderVolterra": None}, remedy)
    bin_steps, step = monitor._interim_istep, sim.current_step
    if monitor.istep % bin_steps or not math.isclose(_period(sim, bin_steps), 4.0):
        refuse(
            f"`Bold` with a period of {monitor.period:g} ms at dt = {sim.integrator.dt:g} ms",
            "Use a `dt` that divides 4 ms, and a period that is a multiple of 4 ms.",
        )
    ours = monitors.KernelBold(
        column.quantity,
        _period(sim, monitor.istep),
        length=monitor.hrf_length,
        **monitor.hrf_kernel.parameters,
    )
    bins = np.roll(column.of(monitor._stock), -(step // bin_steps), axis=0)
    return Carried(ours, column.of(monitor._interim_stock)[: step % bin_steps], bins)


_MONITORS: dict[str, Callable[[Tvb, Tvb, _Column], Carried]] = {
    **dict.fromkeys(("Raw", "RawVoi", "SubSample", "AfferentCoupling"), _sample),
    **dict.fromkeys(("TemporalAverage", "AfferentCouplingTemporalAverage"), _average),
    **dict.fromkeys(("GlobalAverage", "SpatialAverage"), _spatial),
    **dict.fromkeys(("EEG", "MEG", "iEEG"), _sensors),
    "Bold": _bold,
}

"""What a run gives back."""

import itertools
from collections.abc import Iterator, KeysView, Sequence
from typing import TYPE_CHECKING, Any, final

import equinox as eqx
import numpy as np
from jaxtyping import Array

from jaxdelay._base import (
    Labels,
    Numbers,
    PlainModule,
    Summary,
    array_module,
    assembled,
    counted,
    replace,
    summarised,
    unknown,
)
from jaxdelay.monitors import AbstractPool, Monitor, Spikes
from jaxdelay.network import State, Watch, time_of
from jaxdelay.simulation._export import as_raw
from jaxdelay.simulation._spikes import SpikeRecording, spike_recording
from jaxdelay.stimuli import Nodes, node_indices

if TYPE_CHECKING:
    import mne
    import xarray as xr


@final
class Recording(PlainModule):
    """What one monitor recorded.

    Attributes:
        values: The records, with time as the first axis: [time, node] for most monitors.
        name: The monitor's name.
        period: The time between records in ms.
    """

    values: Array
    name: str = eqx.field(static=True)
    period: float = eqx.field(static=True)
    _origin: float = eqx.field(static=True, repr=False)
    _before: Numbers = eqx.field(repr=False)
    _axes: tuple[tuple[str, Labels | None], ...] = eqx.field(static=True, repr=False)

    @property
    def times(self) -> Numbers:
        """The time of each record in ms: NumPy float64, except inside a transformed function."""
        xp = array_module(self._before)
        before = xp.asarray(self._before)
        numbers = xp.arange(1, self.values.shape[before.ndim] + 1)
        return (
            self._origin
            + (before[..., None] + numbers.reshape((1,) * before.ndim + (-1,))) * self.period
        )

    @property
    def labels(self) -> tuple[str, ...] | None:
        """The labels along the last axis, such as the names of the regions, if it has any."""
        labels = self._axes[-1][1] if self._axes else None
        return None if labels is None else tuple(labels)

    def select(self, nodes: Nodes) -> "Recording":
        """The records of some `nodes`, by their labels or IDs, or their places in this recording.

        A matrix over pairs of nodes keeps their rows and their columns.
        """
        if not self._axes or (labels := self._axes[-1][1]) is None:
            raise ValueError(f"{self.name!r} has no labelled nodes. Index its `values` instead.")
        indices, values, axes = node_indices(nodes, labels, self.name), self.values, []
        for place, (axis, own) in enumerate(self._axes, -len(self._axes)):
            if own == labels:
                values = values.take(indices, axis=place)
            axes.append((axis, Labels(labels[i] for i in indices) if own == labels else own))
        return replace(self, values=values, _axes=tuple(axes))

    def to_xarray(self) -> "xr.DataArray":
        """The values, labelled with times and names. Axes added by `vmap` are named `batch_0`..."""
        import xarray as xr

        times, values = self.times, np.asarray(self.values)
        batch = [f"batch_{axis}" for axis in range(times.ndim - 1)]
        rows = times.reshape(int(np.prod(times.shape[:-1])), times.shape[-1])
        if (rows != rows[0]).any():
            raise ValueError("The runs of this batch start at different times. Convert each alone.")
        axes = dict(self._axes)
        if values.ndim != times.ndim + len(axes):
            axes = {f"{self.name}_{axis}": None for axis in range(values.ndim - times.ndim)}
        coords: dict[str, object] = {"time": ("time", rows[0], {"units": "ms"})}
        for (axis, labels), size in zip(axes.items(), values.shape[times.ndim :], strict=True):
            if labels is not None and len(labels) == size:
                coords[axis] = list(labels)
        return xr.DataArray(values, coords, (*batch, "time", *axes), self.name)

    def to_mne(
        self, channel_type: str | Sequence[str] | None = None, scale: float = 1.0
    ) -> "mne.io.RawArray":
        """The records as MNE's Raw, with their labels, sampling rate and start.

        Args:
            channel_type: MNE's type, or one for each channel. By default `"eeg"` for sensors and
                `"misc"` for anything else.
            scale: The factor to MNE's units, which are volts and teslas: 1e-3 for records in mV.
        """
        kind = channel_type or ("eeg" if "sensor" in dict(self._axes) else "misc")
        return as_raw(self.values, self.times, self.period, self.labels, kind, scale)

    def _layout(self, records: int, prefix: str) -> tuple[dict[str, int], dict[str, tuple]]:
        """The sizes and coordinates of so many `records`, with `prefix` before each axis's name."""
        zeros = np.broadcast_to(0.0, (records, *self.values.shape[1:]))
        array = replace(self, values=zeros).to_xarray()
        names = {axis: f"{prefix}{axis}" for axis in array.dims}
        coords = {names[axis]: (names[axis], c.values, c.attrs) for axis, c in array.coords.items()}
        return dict(zip(names.values(), array.shape, strict=True)), coords


@final
class Run(PlainModule):
    """The result of `simulate`. `run[name]` is a monitor's `Recording` or `SpikeRecording`.

    Attributes:
        state: The final state, from which another run can go on.
        engine: `"fused"` or `"xla"`, whichever ran, or `"fused+xla"` if modules took both.
    """

    _recordings: dict[str, Any]
    state: State
    engine: str = eqx.field(static=True)

    def __getitem__(self, name: str) -> Any:
        if name not in self._recordings:
            raise KeyError(unknown("monitor", name, self._recordings))
        return self._recordings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._recordings)

    def __repr__(self) -> str:
        return summarised(_of_run, self).text()

    def _repr_html_(self) -> str:
        return summarised(_of_run, self).html()

    def keys(self) -> KeysView[str]:
        """The names of the monitors."""
        return self._recordings.keys()

    def to_xarray(self) -> "xr.Dataset":
        """All recordings, labelled.

        Monitors that agree on an axis share it. Otherwise each has its own, such as `theta_time`.
        """
        import xarray as xr

        arrays = {name: recording.to_xarray() for name, recording in self._recordings.items()}
        for axis in {axis for array in arrays.values() for axis in array.dims}:
            having = {name: array for name, array in arrays.items() if axis in array.dims}
            first, *others = (array[axis].variable for array in having.values())
            if axis in arrays or not all(first.equals(other) for other in others):
                arrays |= {n: array.rename({axis: f"{n}_{axis}"}) for n, array in having.items()}
        return xr.Dataset(arrays, attrs={"engine": self.engine})


def _of_run(run: Run) -> Summary:
    rows = []
    for name, item in run._recordings.items():
        if isinstance(item, SpikeRecording):
            spikes = "a raster" if item._listed is None else counted(len(item.indices), "spike")
            rows.append((name, f"{spikes} of {counted(len(item._labels), 'neuron')}"))
        else:
            axes = ["batch"] * np.ndim(item._before) + ["time", *dict(item._axes)]
            shape = ", ".join(
                f"{axis}: {size}" if len(axes) == item.values.ndim else str(size)
                for size, axis in zip(item.values.shape, itertools.cycle(axes))
            )
            rows.append((name, f"[{shape}] every {item.period:g} ms"))
    return Summary(f"Run to {time_of(run.state)} on the {run.engine} engine", rows)


def recording(
    name: str,
    monitor: Monitor,
    watch: Watch,
    records: Array,
    start: Numbers,
    steps: int,
    origin: float,
) -> Recording | SpikeRecording:
    """Labels the `records` that a monitor made in the `steps` from step `start`."""
    signal, cadence = watch.signal, watch.cadence
    if isinstance(monitor, Spikes):
        return spike_recording(name, monitor._listed(signal), records, start, steps, origin)
    axes = monitor.axes(signal).items()
    lag = monitor._lag if isinstance(monitor, AbstractPool) else 0
    return assembled(
        Recording,
        values=records,
        name=name,
        period=cadence.steps * signal.dt / cadence.records,
        _origin=origin,
        _before=cadence.count(start) - lag,
        _axes=tuple((axis, x if x is None else Labels(x)) for axis, x in axes),
    )

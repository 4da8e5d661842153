"""The result of a `Spikes` monitor."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxdelay._base import Labels, Numbers, PlainModule, assembled, is_traced, replace
from jaxdelay.monitors import Signal
from jaxdelay.simulation._export import as_spike_trains
from jaxdelay.stimuli import Nodes, node_indices

if TYPE_CHECKING:
    import neo
    import xarray as xr

# A raster of more entries than this is searched on its accelerator, rather than copied from it.
_LARGE_RASTER = 2**20


@final
class SpikeRecording(PlainModule):
    """Every spike of a population, in order of time. A spike has the time of its step's start.

    Outside `jit` it holds a list of spikes. A transformed function makes it as a raster with one
    bit for each step and neuron, or two bytes for a source, which can fire several times in a step.
    `times` and `indices` then work once the function has returned.

    Attributes:
        name: The monitor's name.
        dt: The step in ms.
    """

    name: str = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    _labels: Sequence[str] = eqx.field(static=True, repr=False)
    _origin: float = eqx.field(static=True, repr=False)
    _length: int = eqx.field(static=True, repr=False)
    _start: Numbers = eqx.field(repr=False)
    _packed: Any = eqx.field(repr=False)
    _listed: tuple[np.ndarray, np.ndarray] | None = eqx.field(default=None, repr=False)

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each neuron."""
        return tuple(self._labels)

    @property
    def steps(self) -> np.ndarray:
        """The step of each spike, counted from time 0."""
        return self._pairs()[0] + np.int64(self._start)

    @property
    def times(self) -> np.ndarray:
        """The time of each spike in ms."""
        return self._origin + self.steps * self.dt

    @property
    def indices(self) -> np.ndarray:
        """The neuron of each spike."""
        return self._pairs()[1]

    @property
    def span(self) -> tuple[float, float]:
        """The times in ms at which the recording starts and ends."""
        start = self._origin + int(self._start) * self.dt
        return start, start + self._length * self.dt

    @property
    def counts(self) -> Numbers:
        """The number of spikes of each neuron."""
        if self._listed is None:
            return self._unpacked().sum(axis=-2, dtype=int)
        return np.bincount(self.indices, minlength=len(self._labels))

    @property
    def raster(self) -> Bool[Array, "... step neuron"]:
        """Whether each neuron fired in each step of the run."""
        if self._listed is None:
            return self._unpacked().astype(bool)
        return jnp.zeros((self._length, len(self._labels)), bool).at[self._listed].set(True)

    def select(self, nodes: Nodes) -> "SpikeRecording":
        """The spikes of some `nodes`: indices, labels or IDs. They are numbered anew, from 0."""
        picked = node_indices(nodes, self._labels, self.name, "neuron")
        if len(np.unique(picked)) < len(picked):
            raise ValueError("`nodes` holds a neuron twice. List each once.")
        some = replace(self, _labels=Labels(self._labels[i] for i in picked))
        if self._listed is None:
            raster, is_bits = self._unpacked()[..., picked], self._packed.dtype == np.uint8
            return replace(some, _packed=jnp.packbits(raster, axis=-1) if is_bits else raster)
        numbers = np.full(len(self._labels), -1, np.int32)
        numbers[picked] = np.arange(len(picked))
        steps, neurons = self._listed[0], numbers[self._listed[1]]
        return replace(some, _listed=(steps[neurons >= 0], neurons[neurons >= 0]))

    def to_xarray(self) -> "xr.DataArray":
        """The neuron of each spike, with its time as a coordinate."""
        import xarray as xr

        axis = f"{self.name}_spike"
        coords = {f"{axis}_time": (axis, self.times, {"units": "ms"})}
        return xr.DataArray(self.indices, coords, (axis,), self.name)

    def to_neo(self) -> "list[neo.SpikeTrain]":
        """A train in ms for each neuron, silent ones included, named by its label."""
        return as_spike_trains(self.times, self.indices, self.labels, self.span)

    def _unpacked(self) -> Array:
        if self._packed.dtype != np.uint8:
            return jnp.asarray(self._packed)
        return jnp.unpackbits(self._packed, axis=-1, count=len(self._labels))

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        if self._listed is not None:
            return self._listed
        if is_traced(self._packed) or self._packed.ndim != 2:
            raise ValueError(
                f"The spikes of {self.name!r} are traced or batched, so their number is unknown. "
                "Use `raster` or `counts`, or pick one run with `jax.tree.map`."
            )
        return _listed(self._packed)


def spike_recording(
    name: str, signal: Signal, packed: Array, start: Numbers, steps: int, origin: float
) -> SpikeRecording:
    """What `Spikes` recorded in the `steps` from step `start`, as a list unless it is traced."""
    listed = None if is_traced(packed) else _listed(packed)
    return assembled(
        SpikeRecording,
        name=name,
        _labels=signal.labels,
        dt=signal.dt,
        _origin=origin,
        _length=steps,
        _start=start,
        _packed=packed if listed is None else None,
        _listed=listed,
    )


def _listed(packed: Array) -> tuple[np.ndarray, np.ndarray]:
    """The row and the neuron of each spike, from bytes of eight neurons or from counts."""
    places, values = _non_zero(packed)
    steps, columns = (x.astype(np.int32) for x in np.divmod(places, packed.shape[1]))
    if values.dtype != np.uint8:
        if (values == np.iinfo(values.dtype).max).any():
            raise ValueError(
                "A source fired 65,535 times or more in one step, which `Spikes` cannot list. "
                "Record it with `SpikeCount`."
            )
        return steps.repeat(values), columns.repeat(values)
    bits = np.unpackbits(values).view(bool).nonzero()[0]
    octets = bits >> 3
    return steps[octets], 8 * columns[octets] + (bits & 7).astype(np.int32)


def _non_zero(packed: Array) -> tuple[np.ndarray, np.ndarray]:
    """The flat places and the values of the entries that hold a spike."""
    if packed.size < _LARGE_RASTER or getattr(packed.device, "platform", "cpu") == "cpu":
        # NumPy searches flat arrays of bools many times faster than any others.
        flat = np.asarray(packed).ravel()
        (places,) = (flat != 0).nonzero()
        return places, flat[places]
    # Few sizes of result, since each is compiled on its own.
    count = int(jnp.count_nonzero(packed))
    size = next(
        size for size in (packed.size // 64, packed.size // 8, packed.size) if size >= count
    )
    places, values = jax.device_get(_search(packed, size))
    return places[:count], values[:count]


@functools.partial(jax.jit, static_argnums=1)
def _search(packed: Array, size: int) -> tuple[Array, Array]:
    flat = packed.ravel()
    places = jnp.searchsorted(
        jnp.cumsum(flat != 0), jnp.arange(size), "right", method="scan_unrolled"
    )
    return places, flat[places]


def join_spikes(parts: Sequence[SpikeRecording]) -> SpikeRecording:
    """The recordings of consecutive runs as one."""
    first = parts[0]
    steps = np.concatenate([part.steps - int(first._start) for part in parts]).astype(np.int32)
    listed = steps, np.concatenate([part.indices for part in parts])
    return replace(first, _length=sum(part._length for part in parts), _packed=None, _listed=listed)

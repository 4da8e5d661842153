"""What a population of exponential integrate-and-fire neurons does under white-noise input."""

import base64
import dataclasses
import functools
import os
from typing import final

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array
from numpy.typing import ArrayLike

from jaxdelay._base import as_numbers
from jaxdelay.models._fokker_planck import Neuron, response_time, steady_state

_IN_FILE = ("mu_vals", "sigma_vals", "r_ss", "V_mean_ss", "tau_mu_exp")


@final
@dataclasses.dataclass(frozen=True)
class ALNTables:
    """The steady rate, mean voltage and response time of `ALN`'s neurons, by their input.

    Attributes:
        mu, sigma: The first value, the last and the count, for the input's mean and its spread.
        packed: The tables as base64. As text they are immutable and quick to compare, so a kernel
            holds them once as a constant, and not once for each node as it would a parameter.
    """

    mu: tuple[float, float, int]
    sigma: tuple[float, float, int]
    packed: str = dataclasses.field(repr=False)

    @classmethod
    def from_arrays(
        cls, mu: ArrayLike, sigma: ArrayLike, rate: ArrayLike, voltage: ArrayLike, tau: ArrayLike
    ) -> "ALNTables":
        """Tables in kHz, mV and ms as [mu, sigma], over even grids in mV/ms and mV/√ms."""
        grids = _grid("mu", mu), _grid("sigma", sigma)
        shape, tables = tuple(count for *_, count in grids), []
        for name, table in {"rate": rate, "voltage": voltage, "tau": tau}.items():
            tables.append(as_numbers(name, table))
            if tables[-1].shape != shape:
                raise ValueError(
                    f"`{name}` has shape {tables[-1].shape}. Pass [mu, sigma]: {shape}."
                )
        return cls(*grids, base64.b64encode(np.array(tables, "<f8").tobytes()).decode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ALNTables":
        """Reads an HDF5 file like neurolib's `models/aln/aln-precalc/quantities_cascade.h5`."""
        import h5py

        with h5py.File(path, "r") as file:
            if missing := [name for name in _IN_FILE if name not in file]:
                raise ValueError(
                    f"{os.fspath(path)!r} lacks {', '.join(missing)}. "
                    "Pass neurolib's quantities_cascade.h5, or a file like it."
                )
            return cls.from_arrays(*(file[name][()] for name in _IN_FILE))

    @classmethod
    def compute(cls, **neuron: float) -> "ALNTables":
        """Tables for a neuron with other `C`, `gL`, `EL`, `DeltaT`, `VT`, `Vr`, `Vs` or `Tref`."""
        return _computed(Neuron(**{name: float(as_numbers(name, x)) for name, x in neuron.items()}))

    def at(self, mu: Array, sigma: Array) -> tuple[Array, ...]:
        """The three values, bilinear. Below the lowest `mu` they hold; past other edges, NaN."""
        (row, down), (column, across) = _cell(mu, *self.mu), _cell(sigma, *self.sigma)
        is_known = (mu <= self.mu[1]) & (sigma >= self.sigma[0]) & (sigma <= self.sigma[1])
        width = self.sigma[2]

        def blend(table: Array) -> Array:
            a, b, c, d = (table[row * width + column + n] for n in (0, 1, width, width + 1))
            upper, lower = a + across * (b - a), c + across * (d - c)
            return jnp.where(is_known, upper + down * (lower - upper), jnp.nan)

        tables = np.frombuffer(base64.b64decode(self.packed), "<f8").reshape(3, -1)
        return tuple(blend(jnp.asarray(table, float)) for table in tables)


@functools.lru_cache(maxsize=8)
def _computed(neuron: Neuron) -> ALNTables:
    if min(neuron.C, neuron.gL, neuron.DeltaT, neuron.Vs - neuron.Vr) <= 0 or neuron.Tref < 0:
        raise ValueError(f"{neuron} cannot fire. Use positive C, gL, DeltaT and Tref, and Vr < Vs.")
    mu, sigma = np.linspace(-1, 7, 321), np.linspace(0.5, 5, 46)
    grid = np.meshgrid(mu, sigma, indexing="ij")
    # The response time is costly and smooth, so it is interpolated from a coarser grid.
    coarse = response_time(neuron, *(values[::4, ::5] for values in grid))
    spline = scipy.interpolate.RectBivariateSpline(mu[::4], sigma[::5], np.log(coarse))
    rate, voltage = steady_state(neuron, *grid)
    return ALNTables.from_arrays(mu, sigma, rate, voltage, np.exp(spline(mu, sigma)))


def _grid(name: str, values: ArrayLike) -> tuple[float, float, int]:
    grid = np.asarray(as_numbers(name, values))
    gaps = np.diff(grid.ravel())
    if grid.ndim != 1 or not gaps.size or gaps[0] <= 0 or np.ptp(gaps) > 1e-4 * gaps[0]:
        raise ValueError(
            f"`{name}` is no even grid. Pass two or more values that rise in equal steps."
        )
    return float(grid[0]), float(grid[-1]), len(grid)


def _cell(value: Array, first: float, last: float, count: int) -> tuple[Array, Array]:
    """The index of the grid point below `value`, and the share of the way to the next."""
    place = jnp.maximum((value - first) * ((count - 1) / (last - first)), 0.0)
    index = jnp.clip(jnp.floor(place), 0, count - 2)
    return index.astype(jnp.int32), place - index

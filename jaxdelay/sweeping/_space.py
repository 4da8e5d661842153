"""The points of a sweep: how they are numbered, checked and labelled."""

import math
from collections.abc import Mapping
from typing import Any, final

import jax
import numpy as np

from jaxdelay import tuning
from jaxdelay._base import as_numbers, is_traced
from jaxdelay.models import Kuramoto, SupHopf
from jaxdelay.network import Network

_EDGE_UNITS = {"speed": "mm/ms", "delays": "ms", "lengths": "mm"}
_NUMBERS_AT_ONCE = 2**24


@final
class Space:
    """The product of the axes of `grid` and the list of `points`, numbered in C order.

    Attributes:
        axes: For each dimension of the result, the values that vary along it, by name.
    """

    def __init__(self, net: Network, grid: Any, points: Any, apply: tuning.Apply | None) -> None:
        self._net, self._apply = net, apply
        on_grid, listed = self._columns("grid", grid), self._columns("points", points)
        if not on_grid and not listed:
            raise ValueError("There is nothing to sweep. Pass a grid such as `{'gain': [0, 0.1]}`.")
        for name in sorted(on_grid.keys() & listed.keys()):
            raise ValueError(f"{name!r} is in both `grid` and `points`. Keep it in one.")
        for name in sorted({*on_grid, *listed} & {"point", "repeat"}):
            raise ValueError(f"{name!r} names a dimension of the result. Rename your quantity.")
        if len(set((lengths := {name: len(v) for name, v in listed.items()}).values())) > 1:
            raise ValueError(
                f"The entries of `points` have the lengths {lengths}. Give each one value for "
                "every point, or pass them as `grid` to get all combinations."
            )
        self.axes = {name: {name: column} for name, column in on_grid.items()}
        if listed:
            self.axes["point"] = listed
        self.shape = tuple(len(next(iter(axis.values()))) for axis in self.axes.values())
        self.size = math.prod(self.shape)

        own = [name for name in (*on_grid, *listed) if not tuning.locate(net, name, apply)]
        used = tuning.names_read(lambda values: tuning.tuned(net, values, apply), self.at(0))
        tuning.check_all_used(net, own, used)

    def at(self, points: Any) -> dict[str, Any]:
        """The values at one point, or at an array of them."""
        places = np.unravel_index(points, self.shape)
        return {
            name: column[place]
            for axis, place in zip(self.axes.values(), places, strict=True)
            for name, column in axis.items()
        }

    def describe(self, point: int) -> str:
        """One point, for a message."""
        places = np.unravel_index(point, self.shape)
        return ", ".join(
            f"{name}={column[place]:g}" if column.ndim == 1 else f"{name}[{place}]"
            for axis, place in zip(self.axes.values(), places, strict=True)
            for name, column in axis.items()
        )

    def coordinates(self) -> dict[str, Any]:
        """Labels for xarray. An axis whose values are arrays is numbered instead."""
        coords: dict[str, Any] = {}
        for (dim, axis), size in zip(self.axes.items(), self.shape, strict=True):
            coords[dim] = np.arange(size)
            coords |= {n: (dim, v, self._units(n)) for n, v in axis.items() if v.ndim == 1}
        return coords

    def longest_delays(self) -> dict[str, float]:
        """The longest delay of each projection at any point. Every point is checked on the way."""

        @jax.jit
        @jax.vmap
        def survey(values: dict[str, Any]) -> Any:
            result = tuning.tuned(self._net, values, self._apply)
            return tuning.is_legal(result), tuning.longest_delays(result)

        per_point = sum(np.size(leaf) for leaf in jax.tree.leaves((self._net, self.at(0))))
        size = min(max(_NUMBERS_AT_ONCE // per_point, 1), self.size)
        longest: dict[str, float] = {}
        for first in range(0, self.size, size):
            points = np.minimum(np.arange(first, first + size), self.size - 1)
            legal, delays = jax.device_get(survey(self.at(points)))
            legal = np.all([legal, *map(np.isfinite, delays.values())], axis=0)
            if not legal.all():
                self._refuse(points[legal.argmin()])
            longest = {
                name: max(float(d.max()), longest.get(name, 0)) for name, d in delays.items()
            }
        return longest

    def _refuse(self, point: int) -> None:
        try:
            with np.errstate(all="ignore"):
                tuning.tuned(self._net, self.at(point), self._apply)
        except ValueError as error:
            raise ValueError(f"At {self.describe(point)}: {error}") from None
        raise ValueError(
            f"At {self.describe(point)} a parameter or delay is out of the range of floating-point "
            "numbers. Leave that point out."
        )

    def _columns(self, argument: str, given: Any) -> dict[str, np.ndarray]:
        if not isinstance(given, Mapping | None):
            raise TypeError(f"`{argument}` needs names. Pass a dict such as `{{'gain': values}}`.")
        return {name: self._column(argument, name, v) for name, v in (given or {}).items()}

    def _column(self, argument: str, name: str, values: Any) -> np.ndarray:
        place, label = tuning.locate(self._net, name, self._apply), f"{argument}[{name!r}]"
        if is_traced(values):
            raise TypeError(f"`{label}` is traced. Call `sweep` outside `jit`, `vmap` and `grad`.")
        numbers = np.atleast_1d(as_numbers(label, values))
        if numbers.size == 0:
            raise ValueError(f"`{label}` is empty. Give it at least one value.")
        if place is not None:
            # Every rule for a parameter is a bound on each entry, so the extremes stand for all.
            for extreme in (numbers.min(axis=0), numbers.max(axis=0)):
                try:
                    self._net.set({name: extreme})
                except ValueError as error:
                    raise ValueError(f"In `{label}`: {error}") from None
        given = np.atleast_1d(np.array(values))
        return given if given.dtype.kind in "biuf" else numbers

    def _units(self, name: str) -> dict[str, str]:
        place = tuning.locate(self._net, name, self._apply)
        if place is None:
            return {}
        owner, item = place
        if tuning.is_on_edges(self._net, place) and item in _EDGE_UNITS:
            return {"units": _EDGE_UNITS[item]}
        model = getattr(self._net.populations.get(owner), "model", None)
        is_frequency = item == "omega" and isinstance(model, Kuramoto | SupHopf)
        return {"units": "rad/ms"} if is_frequency else {}

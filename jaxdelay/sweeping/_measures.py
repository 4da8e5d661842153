"""Turns what the swept function returns into labelled arrays."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay._base import is_traced
from jaxdelay.simulation import Recording, Run

if TYPE_CHECKING:
    import xarray as xr


class Layout(NamedTuple):
    """The labels of one measure at one point. `name` is `None` if it is the only one."""

    name: str | None
    dims: tuple[str, ...]
    coords: dict[str, Any]


def split(result: Any, taken: Iterable[str]) -> tuple[list[Array], list[Layout]]:
    """The arrays in `result` and their layouts, whose names must not be `taken`."""
    pairs = [_measure(name, value) for name, value in _named(None, result)]
    if not pairs:
        raise ValueError("`fn` returned nothing to keep. Return an array or a dict of arrays.")
    layouts = [layout for _, layout in pairs]
    names = [*taken, *(name for item in layouts for name in (item.name, *item.dims) if name)]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"{name!r} would name two parts of the result. "
                "Have `fn` return a dict, with names that are not swept."
            )
    return [array for array, _ in pairs], layouts


def _named(name: str | None, value: Any) -> list[tuple[str | None, Any]]:
    if isinstance(value, tuple):
        value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if not isinstance(value, Mapping | Run):
        return [(name, value)]
    prefix = "" if name is None else f"{name}."
    return [pair for part in value for pair in _named(f"{prefix}{part}", value[part])]


def _measure(name: str | None, value: Any) -> tuple[Array, Layout]:
    if isinstance(value, Recording):
        if not is_traced(value._before):
            sizes, coords = value._layout(len(value.values), "" if name is None else f"{name}_")
            return value.values, Layout(name, tuple(sizes), coords)
        value = value.values
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"`fn` returned a {type(value).__name__}{'' if name is None else f' as {name!r}'}. "
            "Return an array, a recording, or a dict of those."
        ) from None
    dims = tuple(f"{name or 'value'}_{axis}" for axis in range(array.ndim))
    return array, Layout(name, dims, {})


def blank_diverged(arrays: list[np.ndarray]) -> np.ndarray:
    """Puts NaN for infinity in [run, ...] arrays, and says which runs hold any."""
    diverged = np.zeros(len(arrays[0]), bool)
    for array in arrays:
        bad = ~np.isfinite(array)
        if bad.any():
            array[bad] = np.nan
            diverged |= bad.any(axis=tuple(range(1, bad.ndim)))
    return diverged


def labelled(
    arrays: list[np.ndarray], layouts: list[Layout], sizes: dict[str, int], coords: dict[str, Any]
) -> "xr.DataArray | xr.Dataset":
    """[run, ...] arrays, with the runs spread over the dimensions of the sweep."""
    import xarray as xr

    measures = {
        layout.name: xr.DataArray(
            array.reshape(*sizes.values(), *array.shape[1:]),
            coords | layout.coords,
            (*sizes, *layout.dims),
        )
        for array, layout in zip(arrays, layouts, strict=True)
    }
    return measures[None] if None in measures else xr.Dataset(measures)

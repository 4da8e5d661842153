"""Turns what the swept function returns into labelled arrays."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay import tuning
from jaxdelay._base import is_traced
from jaxdelay.simulation import Recording, Run
from jaxdelay.store import Coordinates
from jaxdelay.sweeping._space import labels_of

if TYPE_CHECKING:
    import xarray as xr


class Layout(NamedTuple):
    """The labels of one measure at one point. `name` is `None` if it is the only one."""

    name: str | None
    dims: tuple[str, ...]
    coords: Coordinates

    def equals(self, other: "Layout") -> bool:
        """Whether both have the same names and labels."""
        ours, theirs = map(jax.tree.leaves, (self, other))
        return list(self.coords) == list(other.coords) and (
            len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))
        )


class Scoring(NamedTuple):
    """Compares the result of each run with the data of every subject.

    Attributes:
        data: The arrays of all subjects, stacked along a first axis.
    """

    score: Callable[[PyTree, PyTree], PyTree]
    subjects: np.ndarray
    data: PyTree

    @classmethod
    def of(
        cls, score: Callable[..., PyTree] | None, data: Mapping[str, PyTree] | Sequence | None
    ) -> "Scoring | None":
        """Checks these arguments of `sweep`."""
        if score is None and data is None:
            return None
        if score is None or not isinstance(data, Mapping | list | tuple):
            raise TypeError(
                "`score` and `data` go together. Pass a function `score(result, data)`, and as "
                "`data` a dict or a list with an entry for each subject."
            )
        tuning.check_function("score", score, ["result", "data"])
        entries = list(data.values() if isinstance(data, Mapping) else data)
        return cls(score, np.array(labels_of("data", data)), tuning.stacked_data("data", entries))

    @property
    def identity(self) -> PyTree:
        """What a store compares."""
        return self.subjects.tolist(), jax.tree.leaves(self.data)

    def split(self, result: PyTree, taken: Iterable[str]) -> tuple[list[Array], list[Layout]]:
        """`split` for the scores of `result`, each with a first axis for the subjects."""
        layouts: list[Layout] = []

        def scores(data: PyTree) -> list[Array]:
            arrays, layouts[:] = split(self.score(result, data), [*taken, "subject"])
            return arrays

        arrays, labels = jax.vmap(scores)(self.data), {"subject": self.subjects}
        return arrays, [Layout(x.name, ("subject", *x.dims), labels | x.coords) for x in layouts]


def split(result: PyTree, taken: Iterable[str]) -> tuple[list[Array], list[Layout]]:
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


def _named(name: str | None, value: PyTree) -> list[tuple[str | None, PyTree]]:
    if isinstance(value, tuple):
        value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if not isinstance(value, Mapping | Run):
        return [(name, value)]
    prefix = "" if name is None else f"{name}."
    return [pair for part in value for pair in _named(f"{prefix}{part}", value[part])]


def _measure(name: str | None, value: PyTree) -> tuple[Array, Layout]:
    if isinstance(value, Recording):
        if not is_traced(value._before):
            sizes, coords = value._layout(len(value.values), "" if name is None else f"{name}_")
            return value.values, Layout(name, tuple(sizes), dict(coords))
        value = value.values
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"`fn` returned a {type(value).__name__}{'' if name is None else f' as {name!r}'}. "
            "Return an array, a recording, or a dict of those. Of spikes, return their `counts` "
            "or their `raster`."
        ) from None
    dims = tuple(f"{name or 'value'}_{axis}" for axis in range(array.ndim))
    return array, Layout(name, dims, {})


def labelled(
    arrays: list[np.ndarray], layouts: list[Layout], sizes: dict[str, int], coords: Coordinates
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

"""Links from output ports to input ports."""

import os
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay._base import as_numbers, is_traced
from jaxdelay.modules import _csv
from jaxdelay.modules._identifiers import (
    Identifier,
    Identifiers,
    chained,
    numbered,
    repeated,
    rows_of,
)
from jaxdelay.modules._parser import MOST_PORTS
from jaxdelay.modules._selectors import Selector, selected


@final
class Pattern:
    """Links the first source to the first target, the second to the second, and so on.

    `first + second` has the links of both.

    Args:
        sources: Output ports, as a selector or a list of tuples. One may feed many targets.
        targets: As many input ports.
        weights: One value, or one for each link.
        delays: One value in ms, or one for each link. The default, and the least, is one step.
        fan_in: Lets several links of this pattern add into one target, which is otherwise an error.
    """

    def __init__(
        self,
        sources: Selector | Identifiers,
        targets: Selector | Identifiers,
        weights: ArrayLike = 1.0,
        delays: ArrayLike | None = None,
        *,
        fan_in: bool = False,
    ) -> None:
        self._sources, self._targets = _as_ports(sources), _as_ports(targets)
        if len(self._sources) != len(self._targets):
            raise ValueError(
                f"There are {len(self._sources)} sources ({self._sources}) and "
                f"{len(self._targets)} targets ({self._targets}). Give as many of each, or use "
                "`Pattern.all_to_all`."
            )
        self._weights = _per_link("weights", weights, len(self))
        # NaN stands for one step, whose length is known only once modules are connected.
        self._delays = np.full(len(self), np.nan)
        if delays is not None:
            self._delays = _per_link("delays", delays, len(self))
        self._check(fan_in)

    @classmethod
    def all_to_all(
        cls,
        sources: Selector,
        targets: Selector,
        weights: ArrayLike = 1.0,
        delays: ArrayLike | None = None,
    ) -> "Pattern":
        """Links every source to every target, which gets the weighted sum.

        `weights` and `delays` are one value or a [target, source] matrix.
        """
        starts, ends = selected(sources), selected(targets)
        shape = len(ends), len(starts)
        if shape[0] * shape[1] > MOST_PORTS:
            raise ValueError(
                f"{shape[1]} sources and {shape[0]} targets make over {MOST_PORTS:,} links. "
                "Link fewer ports, and spread the signal with a projection within a module."
            )

        def flat(name: str, values: ArrayLike) -> ArrayLike:
            if np.shape(values) not in ((), shape):
                raise ValueError(
                    f"`{name}` has shape {np.shape(values)}. "
                    f"Pass one value, or a [target, source] matrix: {shape}."
                )
            return np.ravel(values) if np.ndim(values) else values

        rows, columns = np.indices(shape).reshape(2, -1)
        times = None if delays is None else flat("delays", delays)
        return cls(starts[columns], ends[rows], flat("weights", weights), times, fan_in=True)

    @classmethod
    def from_arrays(
        cls,
        sources: Selector,
        targets: Selector,
        source_indices: ArrayLike,
        target_indices: ArrayLike,
        weights: ArrayLike = 1.0,
        delays: ArrayLike | None = None,
        *,
        fan_in: bool = False,
    ) -> "Pattern":
        """Link k runs from port `source_indices[k]` of `sources` to `target_indices[k]`."""
        starts = _picked("source_indices", selected(sources), source_indices)
        ends = _picked("target_indices", selected(targets), target_indices)
        return cls(starts, ends, weights, delays, fan_in=fan_in)

    @classmethod
    def from_csv(
        cls,
        path: str | os.PathLike[str],
        levels: int | tuple[int, int],
        *,
        fan_in: bool = False,
        encoding: str | None = None,
    ) -> "Pattern":
        """Reads Neurokernel's layout, which has no header and a row for each link.

        A row holds the source's levels, the target's levels, and then optionally a 1, a weight and
        a delay in ms: `lam,0,med,3,1`. `levels` is the number of columns of a port, or the pair of
        those for sources and targets. `encoding` is that of the text, if it is not found by itself.
        """
        sources, targets, weights, delays = _csv.read(path, levels, encoding)
        pattern = cls(sources, targets, weights, fan_in=fan_in)
        pattern._delays = delays
        return pattern

    def to_csv(self, path: str | os.PathLike[str]) -> tuple[int, int]:
        """Writes what `from_csv` reads, and returns the `levels` that it needs."""
        return _csv.write(path, self.sources, self.targets, self._weights, self._delays)

    @property
    def sources(self) -> list[Identifier]:
        """The source of each link."""
        return self._sources.tuples()

    @property
    def targets(self) -> list[Identifier]:
        """The target of each link."""
        return self._targets.tuples()

    def __len__(self) -> int:
        return len(self._sources)

    def __repr__(self) -> str:
        return f"Pattern({len(self)} links from {self._sources} to {self._targets})"

    def __add__(self, other: "Pattern") -> "Pattern":
        if not isinstance(other, Pattern):
            return NotImplemented
        check_apart({"the first pattern": self, "the second": other})
        sources = chained([self._sources, other._sources])
        targets = chained([self._targets, other._targets])
        both = Pattern(sources, targets, np.append(self._weights, other._weights), fan_in=True)
        both._delays = np.append(self._delays, other._delays)
        return both

    def _link(self, rows: np.ndarray | list[int]) -> str:
        """The first of some links, for a message."""
        row = np.arange(len(self))[rows][:1]
        return f"{self._sources[row]} -> {self._targets[row]}"

    def _check(self, fan_in: bool) -> None:
        sources, targets = numbered(self._sources, self._targets)
        if (both := rows_of(sources, targets) >= 0).any():
            raise ValueError(
                f"The port {self._sources[both][:1]} both sends and receives. "
                "Give the output and the input a name each."
            )
        if not len(shared := repeated(targets)):
            return
        starts, ends = (np.unique(keys, return_inverse=True)[1] for keys in (sources, targets))
        if len(twice := repeated(ends * len(self) + starts)):
            raise ValueError(f"The link {self._link(twice)} is given twice. Keep one.")
        if not fan_in:
            raise ValueError(
                f"The port {self._targets[shared[:1]]} is fed by {self._sources[shared]}. "
                "Give it one source, or pass `fan_in=True` to add them up."
            )


def check_apart(patterns: dict[str, Pattern]) -> None:
    """No port may be fed by two patterns."""
    if len(patterns) < 2:
        return
    keys = dict(zip(patterns, numbered(*(p._targets for p in patterns.values())), strict=True))
    everything = np.concatenate([np.unique_counts(each).values for each in keys.values()])
    if len(twice := repeated(everything)):
        hits = {name: each == everything[twice[0]] for name, each in keys.items()}
        links = [f"{patterns[n]._link(rows)} in {n}" for n, rows in hits.items() if rows.any()]
        raise ValueError(
            f"A port is fed by several patterns: {' and '.join(links)}. Keep one link, or give "
            "the module a second port onto the same node."
        )


def _as_ports(ports: Selector | Identifiers) -> Identifiers:
    return ports if isinstance(ports, Identifiers) else selected(ports)


def _picked(name: str, ports: Identifiers, indices: ArrayLike) -> Identifiers:
    return ports[as_indices(f"`{name}`", indices, len(ports))]


def as_indices(title: str, indices: ArrayLike, count: int) -> np.ndarray:
    """Checks a list of places among `count` things."""
    indices = np.asarray(indices)
    is_whole = not indices.size or np.issubdtype(indices.dtype, np.integer)
    if indices.ndim != 1 or not is_whole or ((indices < 0) | (indices >= count)).any():
        raise ValueError(f"{title} are {indices}. Pass a list of integers from 0 to {count - 1}.")
    return indices.astype(np.int64)


def _per_link(name: str, values: ArrayLike, count: int) -> np.ndarray:
    if is_traced(values):
        raise TypeError(f"`{name}` is traced. Connect the modules first, and `set` it afterwards.")
    values = as_numbers(name, values)
    if values.shape not in ((), (count,)):
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass one value, or one for each link: ({count},)."
        )
    return np.broadcast_to(values, (count,))

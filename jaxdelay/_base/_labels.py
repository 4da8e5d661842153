"""The names of nodes or edges."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import final, overload

import numpy as np


@final
class Labels(Sequence[str]):
    """Like a tuple of strings, but numbers become strings only when they are asked for.

    Args:
        names: The names, or how many nodes there are if they go by their numbers.
        targets: For edges, whose `names` are their sources. They are then called `"0->1"`.
    """

    def __init__(self, names: int | Iterable[object], targets: np.ndarray | None = None) -> None:
        self._names: range | np.ndarray | tuple[str, ...]
        self._targets = targets
        if isinstance(names, Labels):
            self._names, self._targets = names._names, names._targets
        elif isinstance(names, int | range):
            self._names = range(names) if isinstance(names, int) else names
        elif isinstance(names, np.ndarray) and names.ndim == 1 and names.dtype.kind in "iu":
            self._names = names.copy() if names.flags.writeable else names
        else:
            self._names = tuple(map(str, names))

    def __len__(self) -> int:
        return len(self._names)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...
    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        if isinstance(index, slice):
            return tuple(self[k] for k in range(len(self))[index])
        name = str(self._names[index])
        return name if self._targets is None else f"{name}->{self._targets[index]}"

    def __iter__(self) -> Iterator[str]:
        if self._targets is None:
            return map(str, self._names)
        return map("{}->{}".format, self._names, self._targets)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels | tuple) or len(self) != len(other):
            return False
        if isinstance(other, Labels) and type(self._names) is type(other._names):
            return self is other or self._content == other._content
        return tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash((len(self), *self[:1]))

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 100 else f"({self[0]!r}, ..., {self[-1]!r})"

    @functools.cached_property
    def _content(self) -> tuple[object, ...]:
        parts = self._names, self._targets
        return tuple(
            x.astype(np.int64).tobytes() if isinstance(x, np.ndarray) else x for x in parts
        )

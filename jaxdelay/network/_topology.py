"""Which nodes the edges join."""

import functools
import hashlib
from typing import Any, final

import numpy as np

from jaxdelay._base import is_traced
from jaxdelay.delays._events import Groups


@final
class Topology:
    """The two ends of each edge. It is static under `jit`, and compared by content.

    Attributes:
        shape: The [target, source] shape of the matrix that the edges came from, if any.
        memo: Arrays that were derived for a run and are worth keeping for the next.
    """

    def __init__(self, sources: Any, targets: Any, shape: tuple[int, int] | None = None) -> None:
        self.sources, self.targets = _as_ends("sources", sources), _as_ends("targets", targets)
        self.shape = shape
        self.memo: dict[Any, Any] = {}
        if len(self.sources) != len(self.targets):
            raise ValueError(
                f"There are {len(self.sources)} `sources` and {len(self.targets)} `targets`. "
                "Give one of each for every edge."
            )

    def __len__(self) -> int:
        return len(self.sources)

    def __repr__(self) -> str:
        return f"Topology({len(self)} edges)"

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Topology) and self._identity == other._identity

    def by_source(self, size: int) -> Groups:
        """The edges by their `size` sources. `edges` is `None` if they stand in that order."""
        if size not in self.memo:
            is_sorted = not (self.sources[1:] < self.sources[:-1]).any()
            self.memo[size] = (Groups.of_sorted if is_sorted else Groups.of)(self.sources, size)
        return self.memo[size]

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each edge."""
        return tuple(f"{s}->{t}" for s, t in zip(self.sources, self.targets, strict=True))

    @functools.cached_property
    def _identity(self) -> tuple[bytes, tuple[int, int] | None]:
        digest = hashlib.sha256(self.sources.data)
        digest.update(self.targets.data)
        return digest.digest(), self.shape


def _as_ends(name: str, value: Any) -> np.ndarray:
    if is_traced(value):
        raise TypeError(f"`{name}` is traced, but the set of edges is fixed. Pass a NumPy array.")
    ends = np.asarray(value)
    if ends.ndim != 1 or (ends.size and not np.issubdtype(ends.dtype, np.integer)):
        raise ValueError(
            f"`{name}` has shape {ends.shape} and type {ends.dtype}. "
            "Pass a list of integers, one node index for each edge."
        )
    if ends.size and not 0 <= ends.min() <= ends.max() < 2**31:
        raise ValueError(
            f"`{name}` runs from {ends.min()} to {ends.max()}. Number the nodes from 0."
        )
    ends = ends.astype(np.int32)
    ends.setflags(write=False)
    return ends

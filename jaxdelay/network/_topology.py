"""Which nodes the edges join."""

import functools
import hashlib
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay._base import is_traced


@final
class Topology:
    """The two ends of each edge. It is static under `jit`, and compared by content.

    Attributes:
        shape: The [target, source] shape of the matrix that the edges came from, if any.
        is_sparse: Whether that matrix was a sparse one.
    """

    def __init__(
        self,
        sources: ArrayLike,
        targets: ArrayLike,
        shape: tuple[int, int] | None = None,
        is_sparse: bool = False,
    ) -> None:
        self.sources, self.targets = _as_ends("sources", sources), _as_ends("targets", targets)
        self.shape, self.is_sparse = shape, is_sparse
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
        return self is other or (isinstance(other, Topology) and self._identity == other._identity)

    @functools.cached_property
    def highest(self) -> dict[str, int]:
        """The highest node among the `"sources"` and among the `"targets"`."""
        return {end: int(getattr(self, end).max(initial=0)) for end in ("sources", "targets")}

    @property
    def checksum(self) -> int:
        """A number that any float can hold, and that changes with the edges and their order."""
        return int.from_bytes(self._identity[0][:3])

    @functools.cached_property
    def _identity(self) -> tuple[bytes, tuple[int, int] | None, bool]:
        digest = hashlib.sha256(self.sources.data)
        digest.update(self.targets.data)
        return digest.digest(), self.shape, self.is_sparse


def _as_ends(name: str, value: ArrayLike) -> np.ndarray:
    if is_traced(value):
        raise TypeError(f"`{name}` is traced, but the set of edges is fixed. Pass a NumPy array.")
    if np.ma.is_masked(value):
        raise ValueError(f"`{name}` has masked entries. Leave those edges out.")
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

"""Judges whether stored work, when it is done again, comes out the same to rounding."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, PyTree

# A nudge of so many units in the last place stands for the rounding errors of a whole run.
_NUDGE_ULPS = 64
# Chaos makes one nudge differ from another by chance, in how many results move and how far.
_MORE_RESULTS = 2
_FURTHER = 10


def replays(stored: Sequence[ArrayLike], again: Callable[[float], Sequence[ArrayLike]]) -> bool:
    """Whether `again(0)` gives the `stored` arrays.

    A chaotic run magnifies rounding without limit. So results that differ still pass, if they
    differ about as much from `again(nudge)`, which starts from values that are changed by that
    tiny fraction.
    """
    found = again(0.0)
    if list(map(np.shape, stored)) != list(map(np.shape, found)):
        return False
    errors = list(map(_errors, found, stored))
    if not any(error.any() for error in errors):
        return True
    spreads = map(_errors, found, again(_NUDGE_ULPS * _precision()))
    return all(
        np.count_nonzero(error) <= _MORE_RESULTS * np.count_nonzero(spread)
        and np.linalg.norm(error) <= _FURTHER * np.linalg.norm(spread)
        for error, spread in zip(errors, spreads, strict=True)
    )


def nudged(tree: PyTree, nudge: float) -> PyTree:
    """`tree` with its real numbers changed by the fraction `nudge`."""
    return jax.tree.map(lambda x: x * (1 + nudge) if eqx.is_inexact_array(x) else x, tree)


def _errors(found: ArrayLike, other: ArrayLike) -> np.ndarray:
    """The difference of each entry relative to its size, or 0 where rounding explains it."""
    found, other = (np.asarray(x, complex).ravel() for x in (found, other))
    is_finite = np.isfinite(found), np.isfinite(other)
    found, other = np.where(is_finite[0], found, 0), np.where(is_finite[1], other, 0)
    size = np.maximum(abs(found), abs(other))
    # An entry that happens to lie near 0 has the rounding errors of a typical one.
    size += np.median(size) if size.size else 0
    errors = np.where(is_finite[0] == is_finite[1], abs(found - other) / np.where(size, size, 1), 1)
    return np.where(errors > np.sqrt(_precision()), errors, 0)


def _precision() -> float:
    return float(np.finfo(jax.dtypes.canonicalize_dtype(float)).eps)

"""Judges whether stored work, when it is done again, comes out the same to rounding."""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import numpy as np
from jaxtyping import ArrayLike, PyTree

# Does stored work again, from values that are changed by some tiny fraction.
Again = Callable[[float], Sequence[ArrayLike]]

# Results agree within so many units in the last place: 1e-3 in float32, as rounding adds up.
_ROUNDING_ULPS = 8192
# Where a default has changed, a far smaller difference is more likely to be its doing.
_STRICT_ULPS = 128
# A nudge of so many units in the last place stands for the rounding errors of a whole run.
_NUDGE_ULPS = 64
# Chaos makes one nudge differ from another by chance, in how many results move and how far.
_MORE_RESULTS = 2
_FURTHER = 10


def replays(stored: Sequence[ArrayLike], again: Again, *, is_strict: bool = False) -> bool:
    """Whether `again(0)` gives the `stored` arrays.

    A chaotic run magnifies rounding without limit. So results that differ still pass, if they
    differ about as much from `again(nudge)`, which starts from values that are changed by that
    tiny fraction.
    """
    found = again(0.0)
    if list(map(np.shape, stored)) != list(map(np.shape, found)):
        return False
    tolerance = (_STRICT_ULPS if is_strict else _ROUNDING_ULPS) * _precision()
    errors = [_errors(*pair, tolerance) for pair in zip(found, stored, strict=True)]
    if not any(error.any() for error in errors):
        return True

    def excuses(nudge: float) -> bool:
        pairs = zip(found, again(nudge), strict=True)
        spreads = [_errors(*pair, tolerance / _FURTHER) for pair in pairs]
        return all(
            np.count_nonzero(error) <= _MORE_RESULTS * np.count_nonzero(spread)
            and np.linalg.norm(error) <= _FURTHER * np.linalg.norm(spread)
            for error, spread in zip(errors, spreads, strict=True)
        )

    # Chaos shows on both sides. A kink, such as a delay of whole steps, shows only on one.
    return all(excuses(side * _NUDGE_ULPS * _precision()) for side in (1, -1))


def nudged(tree: PyTree, nudge: float) -> PyTree:
    """`tree` with its real numbers changed by the fraction `nudge`."""
    return jax.tree.map(lambda x: x * (1 + nudge) if eqx.is_inexact_array(x) else x, tree)


def _errors(found: ArrayLike, other: ArrayLike, tolerance: float) -> np.ndarray:
    """The difference of each entry relative to its size, or 0 if within the tolerance."""
    found, other = (np.asarray(x, complex).ravel() for x in (found, other))
    is_finite = np.isfinite(found), np.isfinite(other)
    found, other = np.where(is_finite[0], found, 0), np.where(is_finite[1], other, 0)
    size = np.maximum(abs(found), abs(other))
    # An entry that happens to lie near 0 has the rounding errors of a typical one.
    size = np.maximum(size, np.median(size) if size.size else 0)
    errors = np.where(is_finite[0] == is_finite[1], abs(found - other) / np.where(size, size, 1), 1)
    return np.where(errors > tolerance, errors, 0)


def _precision() -> float:
    return float(np.finfo(jax.dtypes.canonicalize_dtype(float)).eps)

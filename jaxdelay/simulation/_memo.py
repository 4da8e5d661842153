"""Keeps what is worked out from a projection's edges, from one run to the next."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxdelay._base import is_traced

Value = TypeVar("Value")


def remembered(
    memo: dict[Any, Any], name: str, arrays: tuple, settings: tuple, make: Callable[[], Value]
) -> Value:
    """What `make` gives, which must follow from `arrays`, `settings` and the precision alone.

    `memo` keeps the latest value under each name. Arrays are told apart by identity, so nothing
    is kept for those that are traced or can be written to.
    """
    settings = *settings, jax.dtypes.canonicalize_dtype(float)
    before = memo.get(name)
    if before and before[1] == settings and all(map(operator.is_, before[0], arrays)):
        return before[2]
    if is_traced(arrays):
        return make()
    with jax.ensure_compile_time_eval():
        value = make()
    if not any(isinstance(array, np.ndarray) and array.flags.writeable for array in arrays):
        memo[name] = arrays, settings, value
    return value

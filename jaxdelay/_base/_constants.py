"""Keeps small NumPy arrays on the device, by their values.

A network has dozens of scalar parameters. Each would be a transfer of its own in every call, which
on a GPU takes as long as a dozen steps.
"""

import functools

import jax
import numpy as np
from jaxtyping import Array

from jaxdelay._base._hardware import default_device

_MOST_ENTRIES = 256
_MOST_KEPT = 2048


def on_device(arrays: list[Array]) -> list[Array]:
    """`arrays`, with the small ones among NumPy's on the default device."""
    place = default_device(), jax.dtypes.canonicalize_dtype(float)
    return [
        _copy(x.tobytes(), x.dtype, x.shape, place)
        if isinstance(x, np.ndarray | np.generic) and x.size <= _MOST_ENTRIES
        else x
        for x in arrays
    ]


@functools.lru_cache(_MOST_KEPT)
def _copy(content: bytes, dtype: np.dtype, shape: tuple[int, ...], _place: object) -> Array:
    return jax.device_put(np.ndarray(shape, dtype, content))

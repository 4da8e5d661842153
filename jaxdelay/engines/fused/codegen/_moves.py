"""The operations that only move elements about, and so work on terms as on numbers."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxdelay.engines.fused.codegen._elementwise import Terms

Ints = Sequence[int]


def _broadcast(x: Terms, *, shape: Ints, broadcast_dimensions: Ints, **_: object) -> Terms:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: Terms, *, start_indices: Ints, limit_indices: Ints, strides: Ints | None) -> Terms:
    return x[tuple(map(slice, start_indices, limit_indices, strides or (1,) * x.ndim))]


def _pad(x: Terms, filler: Terms, *, padding_config: Sequence[Ints]) -> Terms:
    for axis, (low, high, between) in enumerate(padding_config):
        places = low + np.arange(x.shape[axis]) * (between + 1)
        length = low + high + x.shape[axis] + between * max(x.shape[axis] - 1, 0)
        inside, x = (places >= 0) & (places < length), np.moveaxis(x, axis, 0)
        padded = np.full((length, *x.shape[1:]), filler)
        padded[places[inside]] = x[inside]
        x = np.moveaxis(padded, 0, axis)
    return x


MOVES: dict[str, Callable[..., Terms | list[Terms]]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "pad": _pad,
    "reshape": lambda x, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
}

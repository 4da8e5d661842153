"""The user's data, as pytrees of arrays on the host."""

import contextlib
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree


def as_arrays(argument: str, data: PyTree) -> PyTree:
    """Checks the data of one network or subject. A file that is mapped to memory stays so."""

    def as_array(leaf: object) -> np.ndarray:
        if np.ma.is_masked(leaf):
            raise ValueError(
                f"`{argument}` has masked entries. Say what they stand for with `.filled(...)`."
            )
        # NumPy refuses random keys and lists of unequal length.
        with contextlib.suppress(TypeError, ValueError):
            if (array := np.asarray(leaf)).dtype.kind in "biufc":
                return array
        raise TypeError(
            f"`{argument}` holds a {type(leaf).__name__} that is no array of numbers. Pass such an "
            "array, or a dict or tuple of them."
        )

    def is_list_of_numbers(node: object) -> bool:
        return isinstance(node, list) and all(map(np.isscalar, jax.tree.leaves(node)))

    return jax.tree.map(as_array, data, is_leaf=is_list_of_numbers)


def stacked_data(argument: str, entries: Sequence[PyTree]) -> PyTree:
    """The data of several networks or subjects, along a new first axis."""
    arrays = [as_arrays(argument, entry) for entry in entries]
    try:
        return stack(arrays)
    except ValueError:
        raise ValueError(
            f"The entries of `{argument}` differ in names or shapes. Cut them to the same size."
        ) from None


def stack(trees: Sequence[PyTree]) -> PyTree:
    """One pytree with a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take(tree: PyTree, index: int) -> PyTree:
    """One entry along the first axis of a pytree, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], tree)

"""The data that a loss gets at each step."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxdelay._base import as_count
from jaxdelay.fitting._problem import stack


def as_data(argument: str, data: Any, networks: int | None) -> PyTree:
    """Arrays with a first axis for the networks. `networks` is `None` for one outside a list."""
    if data is None:
        return None
    if networks is None:
        return jax.tree.map(lambda x: x[None], as_arrays(argument, data))
    if not isinstance(data, list) or len(data) != networks:
        raise ValueError(
            f"There are {networks} networks, so `{argument}` must be a list with an entry for each."
        )
    try:
        return stack([as_arrays(argument, item) for item in data])
    except ValueError:
        raise ValueError(
            f"The entries of `{argument}` differ in names or shapes. Cut them to the same size."
        ) from None


def as_arrays(argument: str, data: Any) -> PyTree:
    """The data of one network, on the host."""

    def as_array(leaf: Any) -> np.ndarray:
        # NumPy refuses random keys and lists of unequal length.
        with contextlib.suppress(TypeError, ValueError):
            if (array := np.asarray(leaf)).dtype.kind in "biufc":
                return array
        raise TypeError(
            f"`{argument}` holds a {type(leaf).__name__} that is no array of numbers. Pass such an "
            "array, or a dict or tuple of them."
        )

    def is_list_of_numbers(node: Any) -> bool:
        return isinstance(node, list) and all(map(np.isscalar, jax.tree.leaves(node)))

    return jax.tree.map(as_array, data, is_leaf=is_list_of_numbers)


def batches(
    data: Any, size: int | None, key: PRNGKeyArray | None, networks: int | None
) -> Callable[[int], PyTree]:
    """A function from the step to its data. It raises `StopIteration` when an iterator ends."""
    if size is not None and (data is None or isinstance(data, Iterator)):
        raise ValueError("`batch_size` cuts arrays into mini-batches. Pass those as `data`.")
    if isinstance(data, Iterator):
        numbered = enumerate(data)  # A fit that goes on from a store passes over earlier steps.
        return lambda step: as_data("data", next(x for at, x in numbered if at == step), networks)
    arrays = as_data("data", data, networks)
    if size is None:
        arrays = jax.device_put(arrays)
        return lambda step: arrays

    size = as_count("batch_size", size)
    shapes = [leaf.shape[1:] for leaf in jax.tree.leaves(arrays)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] < (size,):
        raise ValueError(
            f"`data` has the shapes {shapes}. For a `batch_size` of {size}, give every array the "
            f"same number of examples along its first axis, {size} or more."
        )
    count = shapes[0][0]
    seed = [] if key is None else np.asarray(jax.random.key_data(key)).tolist()

    @functools.lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([*seed, epoch]).permutation(count)

    def batch(step: int) -> PyTree:
        # A batch runs on into the next epoch, so that no example is left over.
        epoch, first = divmod(step * size, count)
        head = order(epoch)[first : first + size]
        chosen = np.concatenate([head, order(epoch + 1)[: size - len(head)]])
        return jax.tree.map(lambda x: x[:, chosen], arrays)

    return batch

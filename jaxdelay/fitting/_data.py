"""The data that a loss gets at each step."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import as_count
from jaxdelay.fitting._objective import Noise
from jaxdelay.tuning import as_arrays, stacked_data


def as_data(argument: str, data: PyTree, networks: int | None) -> PyTree:
    """Arrays with a first axis for the networks. `networks` is `None` for one outside a list."""
    if data is None:
        return None
    if networks is None:
        return jax.tree.map(lambda x: x[None], as_arrays(argument, data))
    if not isinstance(data, list) or len(data) != networks:
        raise ValueError(
            f"There are {networks} networks, so `{argument}` must be a list with an entry for each."
        )
    return stacked_data(argument, data)


def batches(
    data: PyTree, size: int | None, noise: Noise, networks: int | None
) -> Callable[[int], PyTree]:
    """A function from the step to its data, which raises `StopIteration` when an iterator ends.

    Only the examples of a mini-batch go to the device. An iterator cannot go back.
    """
    if size is not None and (data is None or isinstance(data, Iterator)):
        raise ValueError("`batch_size` cuts arrays into mini-batches. Pass those as `data`.")
    if isinstance(data, Iterator):
        numbered = enumerate(data)  # A fit that goes on from a store passes over earlier steps.
        return functools.lru_cache(1)(
            lambda step: as_data("data", next(x for at, x in numbered if at == step), networks)
        )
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

    @functools.lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return noise.random(epoch).permutation(count)

    def batch(step: int) -> PyTree:
        # A batch runs on into the next epoch, so that no example is left over.
        epoch, first = divmod(step * size, count)
        head = order(epoch)[first : first + size]
        chosen = np.concatenate([head, order(epoch + 1)[: size - len(head)]])
        return jax.tree.map(lambda x: x[:, chosen], arrays)

    return batch

"""What the rules share: their nodes, their random numbers, and the values on their edges."""

import numbers
import zlib
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxdelay._base import as_numbers, chunks, is_traced, replace
from jaxdelay.network import Edges, as_key

Nodes = ArrayLike | Sequence[int]
Distribution = Callable[[np.random.Generator, int], ArrayLike]
EdgeValues = ArrayLike | Sequence[float] | Distribution


def as_nodes(name: str, nodes: Nodes) -> np.ndarray:
    """The indices that a size or a list stands for, in the order given."""
    if isinstance(nodes, numbers.Integral) and int(nodes) > 0:
        return np.arange(int(nodes), dtype=np.int32)
    indices = np.asarray(nodes)
    is_list = indices.ndim == 1 and indices.dtype.kind in "iu" and indices.size
    is_list = is_list and not np.ma.is_masked(nodes)
    if not is_list or indices.min() < 0 or len(np.unique(indices)) < len(indices):
        raise ValueError(
            f"`{name}` is {nodes!r}. Pass the size of a population, or distinct indices of its "
            "nodes, such as `range(800, 1000)`."
        )
    return indices.astype(np.int32)


def check_size(count: float) -> None:
    """Stops a rule before it fills the memory with edges that no projection could hold."""
    if count >= 2**31:
        raise ValueError(
            f"The rule gives {count:.3g} edges, but a projection holds fewer than 2**31. "
            "Split the sources between several projections."
        )


def generator(key: PRNGKeyArray | None, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so that other weights leave the delays as they are."""
    with jax.ensure_compile_time_eval():
        if is_traced(key) or (key := as_key(key)) is None:
            raise ValueError(
                f"Drawing the {purpose} needs a `key` that is not traced. "
                "Pass `key=jax.random.key(0)`, outside `jit` and `vmap`."
            )
        words = np.asarray(jax.random.key_data(key)).tolist()
    return np.random.default_rng([*words, zlib.crc32(purpose.encode())])


def own_places(nodes: np.ndarray, among: np.ndarray, self_connections: bool) -> np.ndarray:
    """The place `among` the other end that each of `nodes` must skip, or one past the last."""
    places = np.full(max(nodes.max(), among.max()) + 1, len(among), np.int32)
    if not self_connections:
        places[among] = np.arange(len(among))
    return places[nodes]


def with_values(
    edges: Edges, weights: EdgeValues, delays: EdgeValues, key: PRNGKeyArray | None
) -> Edges:
    """`edges` with their weights and delays."""
    for name, field, value in (("weights", "weights", weights), ("delays", "_delays", delays)):
        if callable(value):
            # `_set` would copy the array, of which there may be gigabytes.
            edges = replace(edges, **{field: _drawn(name, value, len(edges.topology), key)})
        else:
            edges = edges._set(name, value)
    return edges


def _drawn(
    name: str, distribution: Distribution, count: int, key: PRNGKeyArray | None
) -> np.ndarray:
    values, rng = np.empty(count), generator(key, name)
    minimum = 0 if name == "delays" else -np.inf
    for part in chunks(count):
        size = len(values[part])
        drawn = as_numbers(name, distribution(rng, size), minimum=minimum)
        if drawn.shape != (size,):
            raise ValueError(
                f"Asked for {size} `{name}`, the distribution gave shape {drawn.shape}. "
                "Write it like `lambda rng, count: rng.uniform(1.0, 2.0, count)`."
            )
        values[part] = drawn
    values.setflags(write=False)
    return values

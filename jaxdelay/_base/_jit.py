"""`eqx.filter_jit` at half the cost of a call, for the two calls that every run makes."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax

Result = TypeVar("Result")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frame:
    """A pytree without its arrays."""

    structure: Any
    leaves: tuple[Any, ...]


def jit_arrays(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles `function`. Arrays among its arguments and results are traced, and all else kept."""

    def flat(arrays: list[Any], frame: _Frame) -> tuple[list[Any], _Frame]:
        return _split(function(*_join(arrays, frame)))

    flat.__name__ = flat.__qualname__ = function.__name__
    compiled = jax.jit(flat)
    return lambda *args: _join(*compiled(*_split(args)))


def _split(tree: Any) -> tuple[list[Any], _Frame]:
    leaves, structure = jax.tree.flatten(tree)
    others = [None if eqx.is_array(leaf) else leaf for leaf in leaves]
    arrays = [leaf for leaf, other in zip(leaves, others, strict=True) if other is None]
    return arrays, _Frame(structure, tuple(others))


def _join(arrays: list[Any], frame: _Frame) -> Any:
    rest = iter(arrays)
    return frame.structure.unflatten([next(rest) if x is None else x for x in frame.leaves])

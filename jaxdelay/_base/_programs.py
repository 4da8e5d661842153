"""Compiles functions of pytrees, and keeps a bounded number of the programs.

`eqx.filter_jit` does the first, but keeps a program for every shape that it has seen. A process
then runs out of memory mappings and crashes after some hundreds of networks. A call of it also
takes twice as long.
"""

import dataclasses
import functools
import gc
import itertools
from collections.abc import Callable, Hashable
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from jax.tree_util import PyTreeDef
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree

from jaxdelay._base._constants import on_device
from jaxdelay._base._hardware import default_device, spare_mappings
from jaxdelay._base._tracing import is_eager

MOST_PROGRAMS = 100
# JAX keys its caches on this. Sweeps and fits set it, so that a user's own `jit` is traced afresh.
# The programs here are keyed on their code already, and would else pile up a trace for each value.
trace_context = jax.make_user_context(None)
# Counts the programs, since after so many JAX's own traces are freed as well.
_made = itertools.count(1)
# How many memory mappings were spare before the first program, or after all were last freed.
_spare_mappings = spare_mappings()

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Frame:
    """A pytree with the shape and the type of each array in its place."""

    structure: PyTreeDef
    others: tuple[Hashable, ...]
    types: tuple[tuple[tuple[int, ...], DTypeLike], ...]

    def filled(self, arrays: list[Array]) -> PyTree:
        rest = iter(arrays)
        return self.structure.unflatten([next(rest) if x is None else x for x in self.others])


def compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function` under `jit`. Arrays among its arguments and results are traced, all else kept."""

    @functools.wraps(function)
    def call(*args: PyTree) -> Result:
        arrays, frame = _split(args)
        if is_eager() and default_device().platform != "cpu":
            arrays = on_device(arrays)
        with trace_context(None):
            results, shape = _program(function, frame)(arrays)
        return shape.filled(results)

    return call  # type: ignore[return-value]


def by_shape(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function` of abstract arrays, called once for each shape. Its result must hold none."""

    @functools.lru_cache(MOST_PROGRAMS)
    def traced(frame: _Frame, _precision: np.dtype) -> Result:
        results: list[Result] = []
        shapes = [jax.ShapeDtypeStruct(*pair) for pair in frame.types]
        jax.eval_shape(lambda arrays: results.append(function(*frame.filled(arrays))), shapes)  # type: ignore[call-arg]
        return results[0]

    @functools.wraps(function)
    def call(*args: PyTree) -> Result:
        return traced(_split(args)[1], jax.dtypes.canonicalize_dtype(float))

    return call  # type: ignore[return-value]


@functools.lru_cache(MOST_PROGRAMS)
def _program(function: Callable[..., PyTree], frame: _Frame) -> Callable[..., PyTree]:
    def flat(arrays: list[Array]) -> tuple[list[Array], _Frame]:
        return _split(function(*frame.filled(arrays)))

    flat.__name__ = flat.__qualname__ = function.__name__
    _make_room()
    program = jax.jit(flat)
    if next(_made) % MOST_PROGRAMS == 0:
        _forget_traces_of_jax(type(program))
    return program


def _make_room() -> None:
    """Frees all programs, the user's too, once they take half of the spare memory mappings.

    A large one takes thousands, and XLA aborts the process when none is left.
    """
    global _spare_mappings
    if spare_mappings() < _spare_mappings / 2:
        _program.cache_clear()
        jax.clear_caches()
        gc.collect()
        _spare_mappings = spare_mappings()


def _forget_traces_of_jax(jitted: type) -> None:
    """JAX keeps a trace of `jnp.add` and the like for every shape, for ever.

    `jax.clear_caches` would free those too, but also the programs that the user has compiled.
    """
    for item in gc.get_objects():
        if type(item) is jitted and str(getattr(item, "__module__", "")).startswith("jax."):
            item.clear_cache()  # type: ignore[attr-defined]


def _split(tree: PyTree) -> tuple[list[Array], _Frame]:
    leaves, structure = jax.tree.flatten(tree)
    others = [None if _is_array(type(leaf)) else leaf for leaf in leaves]  # type: ignore[arg-type]
    arrays = [leaf for leaf, other in zip(leaves, others, strict=True) if other is None]
    real = jax.dtypes.canonicalize_dtype(float)
    types = [(array.shape, _canonical(array.dtype, real)) for array in arrays]
    return arrays, _Frame(structure, tuple(others), tuple(types))


@functools.lru_cache(256)
def _is_array(kind: type) -> bool:
    return issubclass(kind, np.ndarray | np.generic | jax.Array | jax.core.Tracer)


@functools.lru_cache(256)
def _canonical(dtype: np.dtype, _precision: np.dtype) -> DTypeLike:
    return jax.dtypes.canonicalize_dtype(dtype, True)  # type: ignore[return-value]

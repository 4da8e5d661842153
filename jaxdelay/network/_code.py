"""Tells what the parts of a network compute at this moment.

A compiled program must not outlive a change to a global, a closure or a method that a user's part
reads. So each call traces the user's parts again, for one node, and programs are kept under the
fingerprints. The library's own parts read nothing but their fields, and are not traced.
"""

import contextlib
import dataclasses
import functools
import types
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import TracedConstantError, fingerprint, is_traced
from jaxdelay.network import _methods as methods
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._routes import route
from jaxdelay.network._watches import Watch

_LIBRARY = str(Path(__file__).parents[1])
_DATA_TYPES = {int, float, str, np.ndarray}
_DATA = (type(None), bool, int, float, str, np.ndarray, np.generic, jax.Array)
# A rule that draws its own random numbers may have few outcomes, so two traces could agree.
_TRIALS = 24


@final
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Code:
    """A value that changes with anything that the methods of a network's parts compute.

    Attributes:
        closures: The parts that close over a traced value, each with a token that equals no other.
    """

    parts: tuple[Hashable, ...]
    closures: tuple[tuple[type, object], ...]


def code_of(net: AbstractNetwork, watches: Mapping[str, Watch] | None = None) -> Code:
    """The code of `net` at this moment."""
    code: list[Hashable] = []
    closures = []
    for part, call in methods.of_network(net, net._watches() if watches is None else watches):
        classes = list(_classes_within(part))
        functions = () if None in classes else tuple(_methods_of(classes))
        is_ours = None not in classes and all(map(_is_ours, functions))
        code.append(_declarations(part))
        try:
            code.append(functions if is_ours else _traced(part, call, is_traced(net)))
        except TracedConstantError:
            closures.append((type(part), object()))
    _check_routes(net, parts := tuple(code))
    return Code(parts, tuple(closures))


def _check_routes(net: AbstractNetwork, code: Hashable) -> None:
    """A model whose code has changed must still send what the network keeps a past of."""
    if not (seen := _seen((code, net._route_items))):
        for name, known in net._route_items:
            if route(name, net.projections[name], net.populations) != known:
                raise ValueError(
                    f"A model at an end of {name!r} has changed what it sends or takes since the "
                    "network was built. Build the network again."
                )
        seen.append(True)


def _classes_within(value: object) -> Iterator[type | None]:
    """The classes of a part and of the parts in its fields, and `None` for any other object."""
    if isinstance(value, eqx.Module):
        yield from (kind for kind in type(value).__mro__[:-1] if kind is not eqx.Module)
        for field in vars(value).values():
            if not isinstance(field, _DATA):
                yield from _classes_within(field)
    elif isinstance(value, dict):
        yield from _classes_within(list(value.values()))
    elif isinstance(value, tuple | list):
        if not _DATA_TYPES.issuperset(map(type, value)):
            for item in value:
                yield from _classes_within(item)
    elif not isinstance(value, _DATA) and type(value).__module__.partition(".")[0] != "jaxdelay":
        yield None


def _methods_of(classes: list[type | None]) -> Iterator[object]:
    for kind in classes:
        for name, value in vars(kind).items():
            if name[:2] != "__" and (callable(value) or isinstance(value, property | staticmethod)):
                yield value


def _is_ours(method: object) -> bool:
    function = getattr(method, "fget", None) or getattr(method, "__func__", method)
    return isinstance(function, types.FunctionType) and function.__code__.co_filename.startswith(
        _LIBRARY
    )


def _declarations(part: eqx.Module) -> str:
    """What the library reads of a part without calling it, such as `bounds`."""
    return repr(
        [getattr(part, name, None) for name in methods.DECLARED if hasattr(type(part), name)]
    )


def _traced(part: eqx.Module, call: methods.Call, has_derivative: bool) -> str:
    trace = functools.partial(_fingerprint, part, call, has_derivative)
    code = trace()
    if not (seen := _seen(code)):
        if any(trace() != code for _ in range(_TRIALS)):
            raise ValueError(
                f"`{type(part).__name__}` gives another program each time it is traced, as it does "
                "if it calls `np.random` or reads a clock. A run would repeat one such value for "
                "ever. Draw random numbers beforehand, or use `noise`."
            )
        seen.append(True)
    return code


@functools.lru_cache(1024)
def _seen(code: Hashable) -> list[bool]:
    """Holds something once `code` has passed its checks."""
    return []


def _fingerprint(part: eqx.Module, call: methods.Call, has_derivative: bool) -> str:
    """With `has_derivative`, the user's own rules for derivatives count too."""
    leaves, structure = jax.tree.flatten(part)
    arrays = [leaf if eqx.is_array(leaf) else None for leaf in leaves]

    def function(arrays: list[Array | None], value: Array) -> PyTree:
        filled = [leaf if x is None else x for leaf, x in zip(leaves, arrays, strict=True)]
        return call(jax.tree.unflatten(structure, filled), value)

    def slopes(arrays: list[Array | None], value: Array) -> PyTree:
        results, pull = jax.vjp(lambda *args: _floats(function(*args)), arrays, value)
        return pull(results)

    value = jax.ShapeDtypeStruct((), jnp.result_type(float))
    program, shapes = jax.make_jaxpr(function, return_shape=True)(arrays, value)
    code = fingerprint(program) + str(jax.tree.structure(shapes))
    if has_derivative and "custom_" in str(program):
        # A part that has no derivative fails later, and only if one is asked for.
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            code += fingerprint(jax.make_jaxpr(slopes)(arrays, value))
    return code


def _floats(tree: PyTree) -> list[Array]:
    return list(filter(eqx.is_inexact_array, jax.tree.leaves(tree)))

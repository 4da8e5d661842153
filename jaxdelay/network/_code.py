"""Tells what the parts of a network compute at this moment.

A compiled program must not outlive a change to a global, a closure or a method that a user's part
reads. So each call traces the user's parts again, for one node, and programs are kept under the
fingerprint. The library's own parts read nothing but their fields, and are not traced.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import final

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from jaxdelay._base import TracedConstantError, callbacks, fingerprint, is_traced, own_methods
from jaxdelay.network import _methods as methods
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._routes import route
from jaxdelay.network._watches import Watch

# A rule that draws its own random numbers may have few outcomes, so two traces could agree.
_TRIALS = 24

Calls = list[tuple[eqx.Module, methods.Call]]


@final
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class Code:
    """Stands for what the methods of a network's parts compute. Other code gets another object.

    Attributes:
        closures: The classes of the parts that close over a traced value.
    """

    closures: tuple[type, ...] = ()


def code_of(
    net: AbstractNetwork,
    watches: Mapping[str, Watch] | None = None,
    *,
    is_differentiated: bool = False,
) -> Code:
    """The code of `net`. Rules for derivatives count if it is traced, or `is_differentiated`."""
    code: list[Hashable] = []
    users: Calls = []
    for part, call in methods.of_network(net, net._watches() if watches is None else watches):
        ours, is_complete = own_methods(part)
        code += ours, repr([getattr(part, name) for name in _declared(type(part))])
        if not is_complete:
            users.append((part, call))
    closures = []
    if users:
        has_derivative = is_differentiated or is_traced(net)
        try:
            code.append(_traced(users, has_derivative))
        except TracedConstantError:
            for part, call in users:
                try:
                    code.append(_traced([(part, call)], has_derivative))
                except TracedConstantError:
                    closures.append(type(part))
    known = Code(tuple(closures)) if closures else _code_for(tuple(code))
    _check_routes(net, known)
    return known


@functools.lru_cache(1024)
def _code_for(parts: tuple[Hashable, ...]) -> Code:
    return Code()


def _declared(kind: type) -> list[str]:
    """What the library reads of a part without calling it, such as `bounds`."""
    return [name for name in methods.DECLARED if name in _names_in(kind)]


@functools.lru_cache(256)
def _names_in(kind: type) -> frozenset[str]:
    return frozenset(dir(kind))


def _check_routes(net: AbstractNetwork, code: Code) -> None:
    """A model whose code has changed must still send what the network keeps a past of."""
    if not (seen := _seen((code, net._route_items))):
        for name, known in net._route_items:
            if route(name, net.projections[name], net.populations) != known:
                raise ValueError(
                    f"A model at an end of {name!r} has changed what it sends or takes since the "
                    "network was built. Build the network again."
                )
        seen.append(True)


def _traced(calls: Calls, has_derivative: bool) -> Hashable:
    code, functions = _fingerprint(calls, has_derivative)
    if not (seen := _seen(code)):
        for part, call in calls:
            if len({_fingerprint([(part, call)], False)[0] for _ in range(_TRIALS)}) > 1:
                raise ValueError(
                    f"`{type(part).__name__}` gives another program each time it is traced, as it "
                    "does if it calls `np.random` or reads a clock. A run would repeat one such "
                    "value for ever. Draw random numbers beforehand, or use `noise`."
                )
        seen.append(True)
    return code, functions


@functools.lru_cache(1024)
def _seen(code: Hashable) -> list[bool]:
    """Holds something once `code` has passed its checks."""
    return []


def _fingerprint(calls: Calls, has_derivative: bool) -> tuple[str, Hashable]:
    """The digest of the calls, and their callbacks.

    One trace serves all parts, and one argument all their scalars, since each costs time.
    """
    leaves, structure = jax.tree.flatten([part for part, _ in calls])
    scalars = [k for k, leaf in enumerate(leaves) if eqx.is_inexact_array(leaf) and not leaf.ndim]
    arrays = {k: leaf for k, leaf in enumerate(leaves) if eqx.is_array(leaf) and k not in scalars}
    shapes: list[PyTree] = []

    def function(arrays: dict[int, Array], value: Array) -> list[Array]:
        values = jax.lax.optimization_barrier([value] * len(scalars)) if scalars else []
        traced = arrays | dict(zip(scalars, values, strict=True))
        parts = jax.tree.unflatten(
            structure, [traced.get(k, leaf) for k, leaf in enumerate(leaves)]
        )
        results = [call(part, value) for part, (_, call) in zip(parts, calls, strict=True)]
        results, shape = jax.tree.flatten(results)
        shapes.append(shape)
        return results

    def slopes(*args: PyTree) -> PyTree:
        results, pull = jax.vjp(
            lambda *args: eqx.filter(function(*args), eqx.is_inexact_array), *args
        )
        return pull(results)

    value = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float))
    program = jax.make_jaxpr(function)(arrays, value)
    code = fingerprint(program) + str(shapes[0])
    if has_derivative and "custom_" in str(program):
        # A part that has no derivative fails later, and only if one is asked for.
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            code += fingerprint(jax.make_jaxpr(slopes)(arrays, value))
    return code, tuple(callbacks(program))

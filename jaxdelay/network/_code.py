"""Tells what the parts of a network compute at this moment.

A compiled program must not outlive a change to a global, a closure or a method that a user's part
reads. So each call traces the user's parts again, for one node, and programs are kept under the
fingerprint. Where the quick notes of `operations` are those of an earlier call, so is the
fingerprint. The library's own parts read nothing but their fields, and are not traced.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import final

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import (
    TracedConstantError,
    callbacks,
    copies,
    fingerprint,
    forget_conversions,
    is_traced,
    operations,
    own_methods,
)
from jaxdelay.network import _methods as methods
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._one_node import first_node
from jaxdelay.network._routes import route
from jaxdelay.network._watches import Watch

# A rule that draws its own random numbers may have few outcomes, so two traces could agree.
_TRIALS = 24
_MOST_KEPT = 1024

Calls = list[tuple[eqx.Module, methods.Call]]
# The digest of some calls, and their callbacks.
Traced = tuple[str, tuple[Hashable, ...]]

# The digests and routes that have passed their checks, and `operations` with what they stand for.
_passed: collections.OrderedDict[Hashable, Traced | None] = collections.OrderedDict()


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
        code += ours, repr([_declaration(part, name) for name in _declared(type(part))])
        if not is_complete:
            users.append((part, call))
    closures = []
    if users:
        forget_conversions()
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


@functools.lru_cache(_MOST_KEPT)
def _code_for(parts: tuple[Hashable, ...]) -> Code:
    return Code()


def _declared(kind: type) -> list[str]:
    """What the library reads of a part without calling it, such as `bounds`."""
    return [name for name in methods.DECLARED if name in _names_in(kind)]


def _declaration(part: eqx.Module, name: str) -> object:
    """A property that uses parameters is written for one node, like a method."""
    is_computed = name in ("bounds", "initial") and isinstance(getattr(type(part), name), property)
    return getattr(first_node(part) if is_computed else part, name)


@functools.lru_cache(256)
def _names_in(kind: type) -> frozenset[str]:
    return frozenset(dir(kind))


def _check_routes(net: AbstractNetwork, code: Code) -> None:
    """A model whose code has changed must still send what the network keeps a past of."""
    if (code, net._route_items) not in _passed:
        for name, known in net._route_items:
            if route(name, net.projections[name], net.populations) != known:
                raise ValueError(
                    f"A model at an end of {name!r} has changed what it sends or takes since the "
                    "network was built. Build the network again."
                )
        _note_passed((code, net._route_items))


def _traced(calls: Calls, has_derivative: bool) -> Traced:
    notes = None if has_derivative else operations(*_as_function(calls))
    if known := _passed.get(notes):
        return known
    traced = code, functions = _fingerprint(calls, has_derivative)
    if code not in _passed:
        for part, call in calls:
            if len({_fingerprint([(part, call)], False)[0] for _ in range(_TRIALS)}) > 1:
                raise ValueError(
                    f"`{type(part).__name__}` gives another program each time it is traced, as it "
                    "does if it calls `np.random` or reads a clock. A run would repeat one such "
                    "value for ever. Draw random numbers beforehand, or use `noise`."
                )
        _note_passed(code)
    # Notes show no more of a callback than that it is there.
    if notes and not functions:
        _note_passed(notes, traced)
    return traced


def _note_passed(key: Hashable, traced: Traced | None = None) -> None:
    _passed[key] = traced
    if len(_passed) > _MOST_KEPT:
        _passed.popitem(last=False)


def _fingerprint(calls: Calls, has_derivative: bool) -> Traced:
    function, *args = _as_function(calls)
    shapes: list[PyTree] = []

    def flat(*args: PyTree) -> list[Array]:
        results, shape = jax.tree.flatten(function(*args))
        shapes.append(shape)
        return results

    def slopes(*args: PyTree) -> PyTree:
        results, pull = jax.vjp(lambda *args: eqx.filter(flat(*args), eqx.is_inexact_array), *args)
        return pull(results)

    program = jax.make_jaxpr(flat)(*args)
    code = fingerprint(program) + str(shapes[0])
    if has_derivative and "custom_" in str(program):
        # A part that has no derivative fails later, and only if one is asked for.
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            code += fingerprint(jax.make_jaxpr(slopes)(*args))
    return code, tuple(callbacks(program))


def _as_function(calls: Calls) -> tuple[Callable[..., PyTree], dict[int, Array], np.ndarray]:
    """A function that makes the calls, and its arguments.

    One trace serves all parts, and one argument all their scalars, since each costs time.
    """
    leaves, structure = jax.tree.flatten([part for part, _ in calls])
    scalars = [k for k, leaf in enumerate(leaves) if eqx.is_inexact_array(leaf) and not leaf.ndim]
    arrays = {k: leaf for k, leaf in enumerate(leaves) if eqx.is_array(leaf) and k not in scalars}

    def function(arrays: dict[int, Array], value: Array) -> PyTree:
        values = copies(value, len(scalars))
        traced = arrays | dict(zip(scalars, values, strict=True))
        parts = jax.tree.unflatten(
            structure, [traced.get(k, leaf) for k, leaf in enumerate(leaves)]
        )
        return [call(part, value) for part, (_, call) in zip(parts, calls, strict=True)]

    return function, arrays, np.zeros(())

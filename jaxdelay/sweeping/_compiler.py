"""Compiles a function once for all networks of one shape."""

import collections
import hashlib
from collections.abc import Callable
from typing import final

import equinox as eqx
import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var
from jaxtyping import ArrayLike, PyTree

from jaxdelay._base import callbacks

# A cohort whose networks all differ in shape must not keep a program for each.
_MOST_KEPT = 8


@final
class Compiler:
    """A network's edges and parameters are constants of a traced function. Once those are made
    arguments, networks of one shape give the same program. It is freed with the compiler.

    Args:
        is_shared: Whether there are several networks. For one, the constants stay as they are.
    """

    def __init__(self, *, is_shared: bool) -> None:
        self._is_shared = is_shared
        self._known: collections.OrderedDict[bytes, jax.stages.Lowered] = collections.OrderedDict()

    def lower(
        self, function: Callable[..., PyTree], *args: PyTree
    ) -> tuple[jax.stages.Lowered, list[jax.Array]]:
        """A program of `(constants, *args)`, and the constants that make it `function`."""
        if not self._is_shared:
            return jax.jit(lambda _, *args: function(*args)).lower([], *args), []
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        jaxpr, constants = _without_constants(traced)

        def program(constants: list[jax.Array], *args: PyTree) -> PyTree:
            results = jax.core.eval_jaxpr(jaxpr, constants, *jax.tree.leaves(args))
            return jax.tree.unflatten(jax.tree.structure(shapes), results)

        lowered = jax.jit(program).lower(constants, *args)
        if not any(callbacks(traced)):
            types = repr((lowered.in_avals, shapes))
            key = hashlib.sha256((types + lowered.as_text()).encode()).digest()
            lowered = self._known[key] = self._known.pop(key, lowered)
            if len(self._known) > _MOST_KEPT:
                self._known.popitem(last=False)
        return lowered, jax.device_put(constants)


def _without_constants(traced: ClosedJaxpr) -> tuple[Jaxpr, list[ArrayLike]]:
    """JAX lists arrays as constants, but writes single numbers such as a gain into the program."""
    jaxpr = traced.jaxpr
    names, values = list(jaxpr.constvars), list(traced.consts)

    def named(atom: Var | Literal) -> Var | Literal:
        if not isinstance(atom, Literal) or not eqx.is_inexact_array(np.asarray(atom.val)):
            return atom
        names.append(Var(atom.aval))
        values.append(atom.val)
        return names[-1]

    equations = [item.replace(invars=list(map(named, item.invars))) for item in jaxpr.eqns]
    results = list(map(named, jaxpr.outvars))
    return jaxpr.replace(constvars=names, eqns=equations, outvars=results), values

"""Finds out whether any run diverged within a function, whatever the function made of it.

`simulate` leaves a flag in the traced program. The user may call it under `jit`, `scan` and the
like, out of which no value can be passed on the side. So the program is evaluated here, and each
such construct that holds a flag is built again with one more result. `checkify` does the same for
every construct, and so fails on the engines' own loops under `vmap`.
"""

import itertools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.sharding import PartitionSpec
from jaxtyping import Array, Bool, PyTree

from jaxdelay._base import inner_programs
from jaxdelay.simulation import DIVERGED, Study

Flagged = tuple[list[Array], Bool[Array, ""]]


def with_divergence(study: Study, function: Callable[[], PyTree]) -> tuple[PyTree, Bool[Array, ""]]:
    """The arrays that `function` returns, and whether any of its runs diverged."""
    program, shapes = study.trace(function)
    results, diverged = _evaluate(program, [])
    return jax.tree.unflatten(jax.tree.structure(shapes), results), diverged


def blanked(values: np.ndarray, diverged: Bool[np.ndarray, "..."]) -> np.ndarray:
    """`values` with NaN along the leading axes that `diverged` marks, in a type that has NaN.

    An array that can take them is changed in place.
    """
    if not diverged.any():
        return values
    values = np.require(values, type_with_nan(values.dtype), "W")
    values[diverged] = np.nan
    return values


def type_with_nan(dtype: np.dtype) -> np.dtype:
    """The least floating-point type that holds every value of `dtype`."""
    return np.result_type(dtype, np.float32) if dtype.kind in "biu" else dtype


def _is_flag(equation: JaxprEqn) -> bool:
    return equation.primitive.name == "name" and equation.params["name"] == DIVERGED


def _holds_a_flag(equation: JaxprEqn) -> bool:
    inner = (item for program in inner_programs(equation) for item in program.eqns)
    return any(_is_flag(item) or _holds_a_flag(item) for item in inner)


def _evaluate(program: ClosedJaxpr | Jaxpr, args: Sequence[Array]) -> Flagged:
    jaxpr = program.jaxpr if isinstance(program, ClosedJaxpr) else program
    values = [*getattr(program, "consts", ()), *args]
    known: dict[Var, Array] = dict(zip([*jaxpr.constvars, *jaxpr.invars], values, strict=True))

    def read(atoms: Sequence[Var | Literal]) -> list[Array]:
        return [atom.val if isinstance(atom, Literal) else known[atom] for atom in atoms]

    def run_unchanged(equations: list[JaxprEqn]) -> None:
        made = [var for equation in equations for var in equation.outvars]
        part = jaxpr.replace(constvars=[], invars=list(known), eqns=equations, outvars=made)
        known.update(zip(made, jax.core.eval_jaxpr(part, [], *known.values()), strict=True))

    flags = []
    for holds_a_flag, equations in itertools.groupby(jaxpr.eqns, _holds_a_flag):
        if not holds_a_flag:
            run_unchanged(list(equations))
            continue
        for equation in equations:
            if rule := _RULES.get(equation.primitive.name):
                results, flag = rule(equation, read(equation.invars))
                known.update(zip(equation.outvars, results, strict=True))
            else:
                run_unchanged([equation])
                flag = _flag_beside(equation, read(equation.invars))
            flags.append(flag)
    flags += read([equation.invars[0] for equation in jaxpr.eqns if _is_flag(equation)])
    return read(jaxpr.outvars), jnp.array(flags, bool).any()


def _flag_beside(equation: JaxprEqn, args: list[Array]) -> Array:
    """A function with its own rule for `grad` or `vmap` keeps it, and runs again for the flag."""
    program = equation.params.get("call_jaxpr", equation.params.get("call"))
    # The solvers of linear systems have no such program, and pass NaN on by themselves.
    return jnp.array(False) if program is None else _evaluate(program, lax.stop_gradient(args))[1]


def _jit(equation: JaxprEqn, args: list[Array]) -> Flagged:
    return _evaluate(inner_programs(equation)[0], args)


def _checkpoint(equation: JaxprEqn, args: list[Array]) -> Flagged:
    return jax.checkpoint(lambda x: _jit(equation, x), policy=equation.params["policy"])(args)


def _cond(equation: JaxprEqn, args: list[Array]) -> Flagged:
    branches = [lambda x, item=item: _evaluate(item, x) for item in equation.params["branches"]]
    return lax.switch(args[0], branches, args[1:])


def _scan(equation: JaxprEqn, args: list[Array]) -> Flagged:
    body, params = equation.params["jaxpr"], equation.params
    # What is scanned over, or stacked, has one more axis outside the body than inside.
    scanned = sum(np.ndim(x) > y.ndim for x, y in zip(args, body.in_avals, strict=True))
    outside: list[PyTree] = [var.aval for var in equation.outvars]
    carried = sum(x.ndim == y.ndim for x, y in zip(outside, body.out_avals, strict=True))
    fixed = len(args) - scanned - carried

    def step(carry: list[Array], rows: list[Array]) -> PyTree:
        results, flag = _evaluate(body, [*args[:fixed], *carry, *rows])
        return results[:carried], (results[carried:], flag)

    first, rows = args[fixed : fixed + carried], args[fixed + carried :]
    results: PyTree = lax.scan(step, first, rows, params["length"], params["reverse"])
    last, (stacked, flags) = results
    return [*last, *stacked], flags.any()


def _while(equation: JaxprEqn, args: list[Array]) -> Flagged:
    test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
    carried = len(equation.outvars)
    for_test, for_body = len(test.in_avals) - carried, len(body.in_avals) - carried

    def step(carry: tuple[list[Array], Array, Array], is_first: bool = False) -> tuple:
        values, _, flag = carry
        if not is_first:
            values, in_body = _evaluate(body, [*args[for_test : for_test + for_body], *values])
            flag |= in_body
        (goes_on,), in_test = _evaluate(test, [*args[:for_test], *values])
        return values, goes_on, flag | in_test

    start = step((args[for_test + for_body :], jnp.array(True), jnp.array(False)), is_first=True)
    values, _, flag = lax.while_loop(lambda carry: carry[1], step, start)
    return values, flag


def _shard_map(equation: JaxprEqn, args: list[Array]) -> Flagged:
    def on_a_device(*args: Array) -> tuple[tuple[Array, ...], Array]:
        results, flag = _jit(equation, list(args))
        return tuple(results), flag[None]

    params = equation.params
    results, flags = jax.shard_map(
        on_a_device,
        mesh=params["mesh"],
        in_specs=params["in_specs"],
        out_specs=(params["out_specs"], PartitionSpec(params["mesh"].axis_names)),
        check_vma=params["check_vma"],
    )(*args)
    return list(results), flags.any()


_RULES: dict[str, Callable[[JaxprEqn, list[Array]], Flagged]] = {
    "jit": _jit,
    "closed_call": _jit,
    "remat2": _checkpoint,
    "checkpoint": _checkpoint,
    "cond": _cond,
    "scan": _scan,
    "while": _while,
    "shard_map": _shard_map,
}

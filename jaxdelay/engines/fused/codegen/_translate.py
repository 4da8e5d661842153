"""Evaluates a jaxpr on arrays of scalar terms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.codegen._graph import SELECT, Graph, c_type
from jaxdelay.engines.fused.codegen._indexing import INDEXING, move_by_index

Terms = np.ndarray

_FUNCTIONS = (
    "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log "
    "log1p logistic rsqrt sign sin sinh sqrt tan tanh"
)
_OPERATORS = {
    **{"add": "+", "add_any": "+", "sub": "-", "mul": "*", "div": "/"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"and": "&", "or": "|", "xor": "^", "shift_left": "<<"},
}
_FORMS = {
    **{name: f"{name.capitalize()}({{0}})" for name in _FUNCTIONS.split()},
    **{name: f"{name.title()}({{0}}, {{1}})" for name in ("atan2", "max", "min", "pow", "rem")},
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()},
    **dict.fromkeys(("convert_element_type", "copy", "name", "stop_gradient"), "{0}"),
    "clamp": "Min(Max({1}, {0}), {2})",
    "is_finite": "Abs({0}) < INFINITE",
    "neg": "-{0}",
    "not": "Not({0})",
    "one_minus_square": "(1 + {0}) * (1 - {0})",
    "shift_right_logical": "ShiftRight({0}, {1})",
    "square": "{0} * {0}",
}
_REDUCTIONS = {
    **{"reduce_sum": "add", "reduce_prod": "mul", "reduce_max": "max", "reduce_min": "min"},
    **{"reduce_and": "and", "reduce_or": "or"},
}
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}


def _broadcast(x: Terms, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Terms:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: Terms, *, start_indices: Any, limit_indices: Any, strides: Any) -> Terms:
    return x[tuple(map(slice, start_indices, limit_indices, strides or (1,) * x.ndim))]


def _pad(x: Terms, filler: Terms, *, padding_config: Any) -> Terms:
    for axis, (low, high, between) in enumerate(padding_config):
        places = low + np.arange(x.shape[axis]) * (between + 1)
        length = low + high + x.shape[axis] + between * max(x.shape[axis] - 1, 0)
        inside, x = (places >= 0) & (places < length), np.moveaxis(x, axis, 0)
        padded = np.full((length, *x.shape[1:]), filler)
        padded[places[inside]] = x[inside]
        x = np.moveaxis(padded, 0, axis)
    return x


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension: np.concatenate(xs, dimension),
    "optimization_barrier": lambda *xs: list(xs),
    "pad": _pad,
    "reshape": lambda x, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "stack": lambda *xs, axis: np.stack(xs, axis),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
}


def translate(graph: Graph, closed: Any, args: Sequence[Terms]) -> list[Terms]:
    """Adds the operations of a jaxpr to `graph`, and gives the terms of its results."""
    jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    if any(isinstance(const, jax.core.Tracer) for const in consts):
        raise UnavailableError("a function closes over a traced value. Make that value a field.")
    known: dict[Any, Terms] = dict(zip(jaxpr.invars, args, strict=True))
    for var, const in zip(jaxpr.constvars, consts, strict=True):
        known[var] = graph.literals(const, var.aval.dtype)

    def read(var: Any) -> Terms:
        dtype = var.aval.dtype
        return graph.literals(var.val, dtype) if isinstance(var, Literal) else known[var]

    for equation in _needed(jaxpr):
        results = _evaluate(graph, equation, [read(var) for var in equation.invars])
        results = results if equation.primitive.multiple_results else [results]
        known.update(zip(equation.outvars, map(np.asarray, results), strict=True))
    return [read(var) for var in jaxpr.outvars]


def _needed(jaxpr: Any) -> list[JaxprEqn]:
    wanted, equations = {var for var in jaxpr.outvars if not isinstance(var, Literal)}, []
    for equation in reversed(jaxpr.eqns):
        if equation.effects or wanted.intersection(equation.outvars):
            wanted.update(var for var in equation.invars if not isinstance(var, Literal))
            equations.append(equation)
    return equations[::-1]


def _evaluate(graph: Graph, equation: Any, args: list[Terms]) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in _MOVES:
        return _MOVES[name](*args, **params)
    if name in _CALLS:
        return translate(graph, params.get("jaxpr") or params["call_jaxpr"], args)
    if name == "cond":
        branches = [translate(graph, branch, args[1:]) for branch in params["branches"]]
        outputs = zip(equation.outvars, *branches, strict=True)
        return [_select(graph, var.aval.dtype, args[0], *cases) for var, *cases in outputs]

    dtype: Any = equation.outvars[0].aval.dtype if equation.outvars else None
    if name == "div" and np.issubdtype(dtype, np.integer):
        return graph.apply("Quotient({0}, {1})", dtype, *args)
    if name in _FORMS:
        return graph.apply(_FORMS[name], dtype, *args)
    if name in _REDUCTIONS:
        return _reduce(graph, _REDUCTIONS[name], dtype, args[0], params["axes"])
    match name:
        case "select_n":
            return _select(graph, dtype, *args)
        case "integer_pow":
            return _integer_power(graph, dtype, args[0], params["y"])
        case "polynomial":
            return _polynomial(graph, dtype, *args)
        case "bitcast_convert_type" if dtype.itemsize == equation.invars[0].aval.dtype.itemsize:
            return graph.apply(f"SameBits<{c_type(dtype)}>({{0}})", dtype, *args)
        case "round":
            form = "Rint({0})" if params["rounding_method"] else "Round({0})"
            return graph.apply(form, dtype, *args)
        case "iota":
            return graph.literals(np.indices(params["shape"])[params["dimension"]], dtype)
        case "dot_general":
            return _dot(graph, dtype, args[0], args[1], params["dimension_numbers"])
    if name in INDEXING and (moved := move_by_index(graph, equation, args)) is not None:
        return moved
    raise UnavailableError(
        f"it cannot print the operation `{name}`. Write that part with elementwise functions."
    )


def _select(graph: Graph, dtype: Any, which: Terms, chosen: Terms, *others: Terms) -> Terms:
    for index, other in enumerate(others, 1):
        is_it = which
        if len(others) > 1:
            is_it = graph.apply(_FORMS["eq"], bool, which, graph.literals(index, np.int32))
        chosen = graph.apply(SELECT, dtype, is_it, chosen, other)
    return chosen


def _integer_power(graph: Graph, dtype: Any, base: Terms, exponent: int) -> Terms:
    result = one = graph.literals(np.ones(base.shape), dtype)
    for bit in f"{abs(exponent):b}":
        result = graph.apply(_FORMS["mul"], dtype, result, result)
        result = graph.apply(_FORMS["mul"], dtype, result, base) if bit == "1" else result
    return graph.apply(_FORMS["div"], dtype, one, result) if exponent < 0 else result


def _polynomial(graph: Graph, dtype: Any, x: Terms, *coefficients: Terms) -> Terms:
    def horner(total: Terms, coefficient: Terms) -> Terms:
        product = graph.apply(_FORMS["mul"], dtype, total, x)
        return graph.apply(_FORMS["add"], dtype, product, coefficient)

    return functools.reduce(horner, coefficients[::-1], graph.literals(np.zeros(x.shape), dtype))


def _reduce(graph: Graph, name: str, dtype: Any, terms: Terms, axes: Sequence[int]) -> Terms:
    terms = np.moveaxis(terms, axes, range(len(axes)))
    parts = [terms[index] for index in np.ndindex(terms.shape[: len(axes)])]
    if not parts:
        return graph.literals(np.full(terms.shape[len(axes) :], name in ("mul", "and")), dtype)
    return functools.reduce(functools.partial(graph.apply, _FORMS[name], dtype), parts)


def _dot(graph: Graph, dtype: Any, left: Terms, right: Terms, dimensions: Any) -> Terms:
    (left_summed, right_summed), (left_batch, right_batch) = dimensions
    lead = len(left_summed) + len(left_batch)
    left = np.moveaxis(left, (*left_summed, *left_batch), range(lead))
    right = np.moveaxis(right, (*right_summed, *right_batch), range(lead))
    products = graph.apply(
        _FORMS["mul"],
        dtype,
        left.reshape(left.shape + (1,) * (right.ndim - lead)),
        right.reshape(right.shape[:lead] + (1,) * (left.ndim - lead) + right.shape[lead:]),
    )
    return _reduce(graph, "add", dtype, products, range(len(left_summed)))

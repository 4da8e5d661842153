"""The C++ of the operations that work on each element alone. `math.h` has their functions."""

from typing import cast

import numpy as np
from jax.core import ShapedArray
from jax.extend.core import Literal, Var
from numpy.typing import DTypeLike

from jaxdelay.engines.fused.codegen._graph import SELECT, Graph, c_type

Terms = np.ndarray

_UNARY = (
    "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log "
    "log1p logistic not rsqrt sign sin sinh sqrt tan tanh"
)
_BINARY = "atan2 max min pow rem shift_left shift_right_arithmetic shift_right_logical"
_OPERATORS = {
    **{"add": "+", "add_any": "+", "sub": "-", "mul": "*", "div": "/"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"and": "&", "or": "|", "xor": "^"},
}
FORMS = {
    **{name: f"{name.capitalize()}({{0}})" for name in _UNARY.split()},
    **{name: name.title().replace("_", "") + "({0}, {1})" for name in _BINARY.split()},
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()},
    **dict.fromkeys(("convert_element_type", "copy", "name", "stop_gradient"), "{0}"),
    "clamp": "Min(Max({1}, {0}), {2})",
    "is_finite": "Abs({0}) < INFINITE",
    "le_to": "Rank({0}) <= Rank({1})",
    "lt_to": "Rank({0}) < Rank({1})",
    "neg": "-{0}",
    "one_minus_square": "(1 + {0}) * (1 - {0})",
    "square": "{0} * {0}",
}
# Signed integers wrap in XLA, but their overflow is undefined in C++.
_WRAPPING = {"add", "add_any", "sub", "mul", "neg", "square"}


def typed(var: Var | Literal) -> ShapedArray:
    """The shape and the dtype of a variable of a jaxpr."""
    return cast(ShapedArray, var.aval)


def apply(graph: Graph, name: str, dtype: DTypeLike, *args: Terms) -> Terms:
    """The operation `name` of `FORMS` on the broadcast `args`, with results of `dtype`."""
    form, kind = FORMS[name], np.dtype(dtype).kind
    if kind in "iu" and args[0].size:
        if name == "div":
            form = "Quotient({0}, {1})"
        elif graph.terms[args[0].flat[0]].dtype.kind == "f":
            form = f"Saturated<{c_type(np.dtype(dtype))}>({{0}})"
        elif kind == "i" and name in _WRAPPING and any(graph.values(arg) is None for arg in args):
            form = form.format("Unsigned({0})", "Unsigned({1})")
    return graph.apply(form, dtype, *args)


def select(graph: Graph, dtype: DTypeLike, which: Terms, chosen: Terms, *others: Terms) -> Terms:
    """For each element, the case that `which` numbers."""
    for index, other in enumerate(others, 1):
        is_it = which
        if len(others) > 1:
            is_it = apply(graph, "eq", bool, which, graph.literals(index, np.int32))
        chosen = graph.apply(SELECT, dtype, is_it, chosen, other)
    return chosen

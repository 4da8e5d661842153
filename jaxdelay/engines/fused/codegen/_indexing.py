"""Reads and writes at indices, which may depend on the state.

Each is a gather or a scatter of windows. Constant indices fold away. Otherwise a table of constants
or of shared parameters is read from memory, and any other array through a chain of selections.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import GatherScatterMode

from jaxdelay.engines.fused.codegen._elementwise import Terms, apply, select, typed
from jaxdelay.engines.fused.codegen._graph import Graph
from jaxdelay.engines.fused.codegen._tables import Table, Value, as_terms, read_shared

READS = ("dynamic_slice", "gather")
# How each write combines what was there with what comes.
WRITES = {
    **dict.fromkeys(("dynamic_update_slice", "scatter")),
    **{f"scatter-{name}": name for name in ("add", "sub", "mul", "min", "max")},
}


def read(graph: Graph, equation: JaxprEqn, operand: Value, indices: Sequence[Terms]) -> Terms:
    """The result of an operation of `READS`."""
    params, result = equation.params, typed(equation.outvars[0])
    positions, is_inside = _locate(graph, equation, indices, result.shape)
    if isinstance(operand, Table):
        terms = operand.read(graph, positions)
    elif (known := graph.values(positions)) is not None:
        terms = np.asarray(operand.flat[known.astype(int)])
    elif (values := graph.values(operand)) is not None:
        terms = Table(values).read(graph, positions)
    elif (entries := read_shared(graph, operand, positions)) is not None:
        terms = entries
    else:
        terms = select(graph, result.dtype, positions, *map(np.asarray, operand.flat))
    if params.get("mode") == GatherScatterMode.FILL_OR_DROP:
        filler = graph.literals(params["fill_value"], result.dtype)
        terms = select(graph, result.dtype, is_inside, filler, terms)
    return np.broadcast_to(terms, result.shape)


def write(graph: Graph, equation: JaxprEqn, args: Sequence[Value]) -> Terms:
    """The result of an operation of `WRITES`. A window that is not all inside is dropped."""
    name, dtype = equation.primitive.name, typed(equation.outvars[0]).dtype
    operand, *indices = (as_terms(graph, arg) for arg in args)
    updates = indices.pop(0 if name == "dynamic_update_slice" else 1)
    positions, is_inside = _locate(graph, equation, indices, updates.shape)
    if equation.params.get("mode", GatherScatterMode.CLIP) != GatherScatterMode.CLIP:
        positions = select(graph, np.int32, is_inside, graph.literals(-1, np.int32), positions)
    result, places = operand.flatten(), graph.literals(np.arange(operand.size), np.int32)
    for position, update in zip(positions.flat, map(np.asarray, updates.flat), strict=True):
        known = graph.constants.get(position)
        at = slice(None) if known is None else slice(max(int(known), 0), int(known) + 1)
        combine = WRITES[name]
        new = apply(graph, combine, dtype, result[at], update) if combine else update
        is_here = apply(graph, "eq", bool, places[at], np.asarray(position))
        result[at] = select(graph, dtype, is_here, result[at], new)
    return result.reshape(operand.shape)


def _locate(
    graph: Graph, equation: JaxprEqn, indices: Sequence[Terms], shape: tuple[int, ...]
) -> tuple[Terms, Terms]:
    """For each element that is read or written: its position in the flattened operand, with its
    window moved inside, and whether the window was inside already."""
    whole, everything = typed(equation.invars[0]).shape, range(typed(equation.invars[0]).ndim)
    # Gathers and scatters number their dimensions alike, under different names.
    numbers = equation.params.get("dimension_numbers", (everything, (), everything, (), ()))
    window_axes, dropped, indexed, batched, batched_in_indices = numbers
    if "dimension_numbers" in equation.params:
        indices = list(np.moveaxis(indices[0], -1, 0))
    spanned = [axis for axis in everything if axis not in (*dropped, *batched)]
    batch_axes = [axis for axis in range(len(shape)) if axis not in window_axes]
    widths = {axis: shape[own] for axis, own in zip(spanned, window_axes, strict=True)}
    strides = [math.prod(whole[axis + 1 :]) for axis in everything]

    grid, offsets = np.indices(shape), np.zeros(shape, int)
    own_axes = (*window_axes, *(batch_axes[axis] for axis in batched_in_indices))
    for axis, own in zip((*spanned, *batched), own_axes, strict=True):
        offsets += strides[axis] * grid[own]

    integer = functools.partial(graph.literals, dtype=np.int32)
    starts, is_inside = integer(0), graph.literals(True, bool)
    for axis, index in zip(indexed, indices, strict=True):
        index = np.expand_dims(index, tuple(window_axes))
        start = _clamp(graph, index, whole[axis] - widths.get(axis, 1))
        is_inside = select(
            graph,
            bool,
            apply(graph, "eq", bool, start, index),
            graph.literals(False, bool),
            is_inside,
        )
        # Positions within the operand cannot overflow.
        start = graph.apply("{0}", np.int32, start)
        start = graph.apply("{0} * {1}", np.int32, start, integer(strides[axis]))
        starts = graph.apply("{0} + {1}", np.int32, starts, start)
    return graph.apply("{0} + {1}", np.int32, starts, integer(offsets)), is_inside


def _clamp(graph: Graph, index: Terms, last: int) -> Terms:
    dtype = graph.terms[index.flat[0]].dtype if index.size else np.dtype(np.int32)
    low, high = graph.literals(0, dtype), graph.literals(last, dtype)
    index = select(graph, dtype, apply(graph, "lt", bool, index, low), index, low)
    return select(graph, dtype, apply(graph, "lt", bool, high, index), index, high)

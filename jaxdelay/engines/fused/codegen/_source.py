"""Prints a program as the C++ that the skeletons in `kernels/` include.

Everything that belongs to a node lives in its numbered slots, `n[0]`, `n[1]`... The printed code
only works on slots, and a skeleton moves values into and out of them.
"""

import importlib.resources
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, final

import jax
import numpy as np

from jaxdelay.engines.fused.codegen._graph import Graph
from jaxdelay.engines.fused.codegen._statements import Stores, print_body, print_phases
from jaxdelay.engines.fused.codegen._tables import print_tables
from jaxdelay.engines.fused.codegen._translate import translate
from jaxdelay.engines.fused.program._program import FIRST_FLAG, Given, Made, Program


class Printed(NamedTuple):
    """A program as C++, and the slots that each node needs for it."""

    source: str
    slots: int


def skeleton(names: str) -> str:
    """The text of some files of `kernels/`, whose `names` have spaces between them."""
    folder = importlib.resources.files("jaxdelay.engines.fused") / "kernels"
    files = (f"{name}.h" for name in names.split())
    return "".join(f'#line 1 "{file}"\n{(folder / file).read_text()}' for file in files)


def print_constants(constants: Mapping[str, int]) -> str:
    """A definition for each constant."""
    return "".join(f"constexpr auto {name} = {int(value)};\n" for name, value in constants.items())


def print_real(dtype: np.dtype) -> str:
    """The definition of the type `real`."""
    return f"typedef {'double' if dtype == np.float64 else 'float'} real;\n"


@final
class _Slots:
    """Hands out slots. The carry comes first and the fixed values next, as skeletons expect."""

    def __init__(self, program: Program) -> None:
        self.count = 0
        given = program.abstract_given()
        carry, fixed = self._take(given.carry.shape), [self._take(x.shape) for x in given.fixed]
        self.marks = {"CARRIED": program.carry, "KEPT": self.count}
        draws = self._mark("DRAW_SLOT", given.draws.shape)
        inputs = [self._take(x.shape) for x in given.inputs]
        self.marks["STAGED"] = self.count - self.marks["DRAW_SLOT"]
        exchanges, pairs, width = given.paired.shape
        self.given = Given(
            carry,
            fixed,
            inputs,
            np.arange(len(program.quiet)),  # type: ignore[arg-type]
            draws,
            self._mark("HEARD", given.heard.shape),
            self._mark("DELAYED", given.delayed.shape),
            self._mark("PAIRED", given.paired.shape),
            self._mark("DUE", given.due.shape),
        )
        self.made = Made(
            carry,
            [self._take((stream.width,)) for stream in program.outputs],
            self._mark("SAID", given.heard.shape),
            self._mark("SENT", given.delayed.shape),
            self._mark("ENDS", (exchanges, pairs, 2, width)),
            self._mark("FIRED", given.due.shape),
        )

    def _mark(self, name: str, shape: tuple[int, ...]) -> Any:
        self.marks[name] = self.count
        return self._take(shape)

    def _take(self, shape: tuple[int, ...]) -> Any:
        self.count += math.prod(shape)
        return np.arange(self.count - math.prod(shape), self.count).reshape(shape)


def print_program(program: Program) -> Printed:
    """The constants and functions of `program`, with the headers that every skeleton shares."""
    slots = _Slots(program)
    jaxpr, shapes = jax.make_jaxpr(program.turn, return_shape=True)(program.abstract_given())
    modes: dict[str, Any] = {"QUIET": program.quiet, "BUSY": None}
    if program.recalling is not None:
        modes["RECALL"] = program.recalling
    turn, spares, graphs = "", 0, []
    for mode, flags in modes.items():
        graphs.append(graph := Graph())
        given = _given_terms(graph, program, slots, mode, flags)
        terms = translate(graph, jaxpr, jax.tree.leaves(given))
        made = jax.tree.unflatten(jax.tree.structure(shapes), terms)
        phases = _phases(program, slots.made, made, mode)
        bodies, count = print_phases(graph, phases, lambda spare: f"n[{slots.count + spare}]")
        spares = max(spares, count)
        for phase, body in enumerate(bodies):
            turn += f"  if constexpr (Mode == {mode} && Phase == {phase}) {{\n{body}  }}\n"

    constants: dict[str, Any] = slots.marks | {
        "SLOTS": slots.count + spares,
        "QUEUES": len(program.queues),
        "COLUMNS": program.columns,
        "FLAGS": len(program.quiet),
        "DRAWS": len(program.draws),
        "LINES": program.lines,
        "CHANNELS": program.channels,
        "TAPS": program.taps,
        "EXCHANGES": len(program.fractions),
        "SENDING": program.sending,
        "PAIRS": len(program.pair_terms),
        "PAIR_CHANNELS": program.pair_channels,
        "PAST_SLOT": slots.given.inputs[0][0] if program.inputs and program.inputs[0].width else 0,
        "PAST_WIDTH": program.inputs[0].width if program.recalling else 0,
    }
    fractions = "".join(f"x == {x} ? {f!r} : " for x, f in enumerate(program.fractions))
    queues = "".join(f"{{{', '.join(str(int(n)) for n in queue)}}}, " for queue in program.queues)
    functions = _print_draw(program, graphs) + _print_pair_terms(program, slots, graphs)
    source = (
        print_real(program.dtype)
        + print_constants(constants)
        + f"#define QUEUE_SHAPES {queues}\n"
        + skeleton("common/call common/math common/machine")
        + '#line 1 "program"\n'
        + print_tables(graphs)
        + f"INLINE real fraction(int x) {{ return {fractions}0; }}\n"
        + _print_uniform(program, slots)
        + _print_streams(program, slots)
        + functions
        + "template <int Mode, int Phase, class Node>\n"
        + f"INLINE void turn(Node n, const int* plan) {{\n{turn}}}\n"
        + skeleton("common/pairs common/queue")
    )
    return Printed(source, constants["SLOTS"])


def _slot_terms(graph: Graph, slots: np.ndarray, dtype: np.dtype) -> Any:
    return graph.inputs([f"n[{slot}]" for slot in slots.flat], dtype).reshape(slots.shape)


def _given_terms(graph: Graph, program: Program, slots: _Slots, mode: str, flags: Any) -> Given:
    given = jax.tree.map(lambda numbers: _slot_terms(graph, numbers, program.dtype), slots.given)
    if flags is None:
        places = [f"plan[{FIRST_FLAG + flag}]" for flag in range(len(program.quiet))]
        return given._replace(flags=graph.inputs(places, bool))
    inputs = [
        graph.literals(np.zeros(stream.width), program.dtype)
        if stream.is_rare and mode == "QUIET"
        else terms
        for stream, terms in zip(program.inputs, given.inputs, strict=True)
    ]
    return given._replace(flags=graph.literals(flags, bool), inputs=inputs)


def _phases(program: Program, slots: Made, made: Made, mode: str) -> list[Stores]:
    def stores(numbers: Any, terms: Any) -> list[tuple[str, int]]:
        return [(f"n[{n}]", term) for n, term in zip(numbers.flat, terms.flat, strict=True)]

    sent = stores(slots.sent, made.sent)
    if mode == "RECALL":
        return [sent + stores(slots.ends[:1, :, 0], made.ends[:1, :, 0])]
    phases: list[Stores] = [
        stores(slots.said[x], made.said[x])
        + stores(slots.ends[x], made.ends[x])
        + (sent if x == program.sending else [])
        for x in range(len(program.fractions))
    ]
    if program.queues:
        phases.append(stores(slots.fired, made.fired))
    last = stores(slots.carry, made.carry)
    for stream, numbers, terms in zip(program.outputs, slots.outputs, made.outputs, strict=True):
        last += [] if stream.is_rare and mode == "QUIET" else stores(numbers, terms)
    return [*phases, last]


def _print_uniform(program: Program, slots: _Slots) -> str:
    shared = [
        own
        for own, is_uniform in zip(slots.given.fixed, program.uniform, strict=True)
        if is_uniform
    ]
    tests = "".join(f"(slot >= {own[0]} && slot <= {own[-1]}) || " for own in shared if len(own))
    return f"INLINE constexpr bool is_uniform(int slot) {{ return {tests}false; }}\n"


def _print_streams(program: Program, slots: _Slots) -> str:
    # The carry that comes out is the buffer between the inputs and the outputs.
    groups = (
        ("input", program.inputs, slots.given.inputs, 0),
        ("output", program.outputs, slots.made.outputs, len(program.inputs) + 1),
    )
    text = f"constexpr int CARRY_OUT = FIRST_STREAM + {len(program.inputs)};\n"
    for name, streams, numbers, first in groups:
        text += f"template <class Visit> INLINE void each_{name}(Visit visit) {{\n"
        for buffer, (stream, own) in enumerate(zip(streams, numbers, strict=True), first):
            if stream.width:
                fields = ", ".join(str(int(field)) for field in (own[0], *stream))
                text += f"  visit(Stream<FIRST_STREAM + {buffer}, {fields}>{{}});\n"
        text += "}\n"
    return text


def _print_function(
    graph: Graph, function: Callable[..., Any], args: Sequence[Any], places: Sequence[str]
) -> str:
    def abstract(terms: np.ndarray) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(terms.shape, graph.terms[terms.flat[0]].dtype)

    jaxpr = jax.make_jaxpr(function)(*jax.tree.map(abstract, args))
    (terms,) = translate(graph, jaxpr, jax.tree.leaves(args))
    return print_body(graph, list(zip(places, terms.flat, strict=True)))


def _print_draw(program: Program, graphs: list[Graph]) -> str:
    body = ""
    for index, function in enumerate(program.draws):
        graphs.append(graph := Graph())
        key = graph.inputs(["key0", "key1"], np.uint32)
        step, node = (graph.inputs([name], np.int32).reshape(()) for name in ("step", "node"))
        statements = _print_function(graph, function, (key, step, node), ["result"])
        body += f"  if (index == {index}) {{\n{statements}  }}\n"
    return (
        "INLINE real draw(int index, unsigned key0, unsigned key1, int step, int node) {\n"
        f"    real result = 0;\n{body}    return result;\n}}\n"
    )


def _print_pair_terms(program: Program, slots: _Slots, graphs: list[Graph]) -> str:
    text = ""
    for pair, function in enumerate(program.pair_terms):
        graphs.append(graph := Graph())
        source, target, terms = (
            [f"{name}[{channel}]" for channel in range(program.pair_channels)]
            for name in ("source", "target", "terms")
        )
        fixed = [_slot_terms(graph, np.asarray(x), program.dtype) for x in slots.given.fixed]
        args = fixed, graph.inputs(source, program.dtype), graph.inputs(target, program.dtype)
        text += f"  if (pair == {pair}) {{\n{_print_function(graph, function, args, terms)}  }}\n"
    return (
        "template <class Node> INLINE void pair_terms(\n"
        f"    int pair, Node n, const real* source, const real* target, real* terms) {{\n{text}}}\n"
    )

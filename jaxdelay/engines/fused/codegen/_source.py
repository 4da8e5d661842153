"""Prints a program as the C++ types that the skeletons in `kernels/` work with.

`kernels/common/machine.h` says what those types hold.
"""

import importlib.resources
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxdelay.engines.fused.codegen._groups import GROUP_BUFFERS, GroupCode
from jaxdelay.engines.fused.codegen._printer import (
    Printer,
    named_terms,
    print_constants,
    print_function,
    print_visitor,
)
from jaxdelay.engines.fused.codegen._queues import print_queues
from jaxdelay.engines.fused.codegen._tables import print_tables
from jaxdelay.engines.fused.program._program import Line, Program, Reading

# The buffers of a line: `LineBuffers` in kernels/common/machine.h.
_SUM_BUFFERS, _EDGE_PROGRAM_BUFFERS = 4, 7


class Printed(NamedTuple):
    """A program as C++, the table of sizes for its calls, and what a layout needs to know."""

    source: str
    sizes: list[int]
    groups: list[dict[str, int]]
    buffers: int


def skeleton(names: str) -> str:
    """The text of some files of `kernels/`, whose `names` have spaces between them."""
    folder = importlib.resources.files("jaxdelay.engines.fused") / "kernels"
    files = (f"{name}.h" for name in names.split())
    return "".join(f'#line 1 "{file}"\n{(folder / file).read_text()}' for file in files)


def print_real(dtype: np.dtype) -> str:
    """The definition of the type `real`."""
    return f"typedef {'double' if dtype == np.float64 else 'float'} real;\n"


def print_program(program: Program, *, inlines_sizes: bool) -> Printed:
    """The types of `program`, with the headers that every skeleton shares.

    Unless it `inlines_sizes`, no size of the network is part of the text.
    """
    printer = Printer(inlines_sizes=inlines_sizes)
    codes = [GroupCode(printer, program, index) for index in range(len(program.groups))]
    types = "".join(_print_line(printer, program, index) for index in range(len(program.lines)))
    types += _print_groups(printer, program, codes)
    for name, count in ("Line", len(program.lines)), ("Group", len(program.groups)):
        types += print_visitor(f"each_{name.lower()}", [f"{name}{k}" for k in range(count)])
    types += print_queues(printer, program)
    constants = {
        **{"GROUPS": len(program.groups), "LINES": len(program.lines)},
        **{"QUEUES": len(program.queues), "BUFFER_COUNT": printer.buffers},
        "EXCHANGES": len(program.fractions),
        "SCHEDULE_COLUMNS": sum(group.columns for group in program.groups),
        "IS_BACKWARD": program.is_backward,
    }
    source = (
        print_real(program.dtype)
        + print_constants(constants)
        + skeleton("common/call common/math common/machine")
        + '#line 1 "program"\n'
        + print_tables(printer.graphs)
        + types
        + skeleton("common/edge_program")
    )
    return Printed(source, printer.sizes, [code.constants for code in codes], printer.buffers)


def _print_groups(printer: Printer, program: Program, codes: list[GroupCode]) -> str:
    """It adds to each code's `constants` those of its group."""
    text, column = "", 0
    turns: dict[str, int] = {}
    for index, (group, code) in enumerate(zip(program.groups, codes, strict=True)):
        # Like groups share one type for their turn, which is then compiled once.
        content = print_constants(code.constants, "  static ") + code.text
        if content not in turns:
            name, turns[content] = f"Turn{len(turns)}", len(turns)
            text += f"struct {name} {{\n  typedef {name} Turn;\n{content}}};\n"
        body = ""
        for side, ports in ("sender", group.senders), ("receiver", group.receivers):
            types = [f"{side.title()}{index}_{k}" for k in range(len(ports))]
            for k, (port, slots) in enumerate(zip(ports, code.ports(f"{side}s"), strict=True)):
                line = f"  typedef Line{port.line} Line;\n"
                numbers = {"INDEX": k, "PLACE": k + len(group.senders) * (side == "receiver")}
                text += printer.struct(types[k], numbers | slots, {"first": port.first}, line)
            body += print_visitor(f"each_{side}", types, "static ")
        buffers = printer.take_buffers(GROUP_BUFFERS + len(group.inputs) + len(group.outputs))
        constants = {"INDEX": index, "BUFFERS": buffers, "COLUMN": column}
        constants["SUMS"] = sum(not program.lines[port.line].program for port in group.receivers)
        sizes = {"nodes": group.nodes, "recalled": group.recalled}
        text += printer.struct(f"Group{index} : Turn{turns[content]}", constants, sizes, body)
        code.constants |= constants | {"TURN": turns[content]}
        column += group.columns
    return text


def _print_line(printer: Printer, program: Program, index: int) -> str:
    line = program.lines[index]
    constants = {
        "INDEX": index,
        "BUFFERS": printer.take_buffers(_EDGE_PROGRAM_BUFFERS if line.program else _SUM_BUFFERS),
        **{"CHANNELS": line.channels, "TAPS": line.taps, "SAID": line.said, "OWN": line.own},
        **{"HAS_DELAYS": line.depth > 0, "HAS_PROGRAM": line.program is not None},
        "STATE": line.program.state if line.program else 0,
        "EXCHANGES": len(line.exchanges),
        "SENDING": (len(line.exchanges) - 1) * program.is_backward,
    }
    numbers = {phase: x for x, phase in enumerate(sorted(program.phases(line)))}
    fractions = {x: program.fractions[number] for x, number in enumerate(line.exchanges)}
    body = _print_choice("int exchange_after", numbers) + _print_choice("real fraction", fractions)
    sizes = {"source_rows": line.source_rows, "target_rows": line.target_rows, "depth": line.depth}
    text = printer.struct(
        f"Line{index}", constants, sizes, body + _print_edges(printer, program, line)
    )
    return text + f"template <> struct LineAt<{index}> {{ typedef Line{index} Type; }};\n"


def _print_choice(head: str, values: Mapping[int, float]) -> str:
    cases = "".join(f"x == {x} ? {value!r} : " for x, value in values.items())
    return f"  static INLINE constexpr {head}(int x) {{ return {cases}-1; }}\n"


def _print_edges(printer: Printer, program: Program, line: Line) -> str:
    if not (edges := line.program):
        return ""
    graph, dtype = printer.graph(), program.dtype
    bounds = itertools.pairwise(np.cumsum([0, *edges.fixed]))
    reading = Reading(
        [named_terms(graph, "shared", np.arange(*ends), dtype) for ends in bounds],  # type: ignore[misc]
        graph.inputs(["tap"], np.int32).reshape(()),  # type: ignore[arg-type]
        *(graph.inputs([name], dtype).reshape(()) for name in ("share", "weight")),  # type: ignore[arg-type]
        *(
            named_terms(graph, name, np.arange(getattr(edges, name)), dtype)
            for name in ("said", "own", "state")
        ),
    )
    places = [f"results[{k}]" for k in range(line.channels + edges.state)]
    body = print_function(graph, edges.read, [program.abstract_reading(edges)], [reading], places)
    return (
        "template <class Values> static INLINE void read(const real* shared, int tap, real share,\n"
        f"    real weight, Values said, const real* own, Values state, Values results) {{\n"
        f"{body}}}\n"
    )

"""Sorts a program's groups into kinds that share their code on a GPU: `kernels/gpu/kinds.h`."""

import itertools

from jaxdelay.engines.fused.codegen._printer import print_visitor
from jaxdelay.engines.fused.codegen._source import Printed, skeleton
from jaxdelay.engines.fused.program._program import Program


def _kinds_of(program: Program, printed: Printed) -> list[list[int]]:
    """The groups that have one turn and the same lines. Queues know each group by its type."""
    kinds: dict[object, list[int]] = {}
    for index, (group, constants) in enumerate(zip(program.groups, printed.groups, strict=True)):
        lines = [[port.line for port in side] for side in (group.senders, group.receivers)]
        kinds.setdefault(index if program.queues else (constants["TURN"], str(lines)), []).append(
            index
        )
    return list(kinds.values())


def print_kinds(program: Program, printed: Printed) -> str:
    """The tables of the kinds' members, and `each_kind`."""
    groups, kinds, types = program.groups, _kinds_of(program, printed), []
    members: list[str] = []
    ports = [(*group.senders, *group.receivers) for group in groups]
    starts = [0, *itertools.accumulate(map(len, ports))]
    for kind in kinds:
        most = max(groups[index].nodes for index in kind)
        types.append(
            f"Kind<Group{kind[0]}, {len(members)}, {len(kind)}, {most}, {starts[kind[0]]}>"
        )
        for index in kind:
            own, sizes = printed.groups[index], (groups[index].nodes, groups[index].recalled)
            fields = index, *sizes, own["BUFFERS"], own["COLUMN"], starts[index]
            members.append(f"{{{', '.join(map(str, fields))}}}")
    rows = "".join(f"{port.first}, " for own in ports for port in own)
    return (
        f"constexpr int KINDS = {len(kinds)}, PORTS = {starts[-1]};\n"
        f"__constant__ const int MEMBER_TABLE[][6] = {{{', '.join(members)}}};\n"
        f"__constant__ const int FIRST_ROWS[] = {{{rows}0}};\n"
        + skeleton("gpu/kinds")
        + print_visitor("each_kind", types)
    )

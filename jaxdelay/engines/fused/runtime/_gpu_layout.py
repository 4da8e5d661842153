"""Chooses how a block of GPU threads and its memory are divided, for `kernels/gpu/machine.h`."""

import itertools
import math
from typing import NamedTuple

from jaxdelay.engines.fused.codegen._source import Printed
from jaxdelay.engines.fused.program._program import Line, Program
from jaxdelay.engines.fused.program._wiring import MOST_GROUPS_ON_ONE_LINE
from jaxdelay.engines.fused.runtime._gpu_load import (
    ALIGNMENT,
    PROGRAM_COST,
    Load,
    aligned,
    round_up,
)

# The shared memory that the driver keeps for each block.
RESERVED_BYTES = 1024
# One block reads this much in the time that a team spends on the two meetings of a window.
_TEAM_WINDOW_BYTES = 600_000
# A ring is longer than its line is deep by less than two of the longest windows.
_RING_SLACK = 256


class Layout(NamedTuple):
    """The constants of a kernel, the device memory of a team, and the most blocks in one.

    Attributes:
        starts: Where each group starts among the threads and in memory, and where the last ends.
    """

    constants: dict[str, int]
    starts: dict[str, list[int]]
    scratch_bytes: int
    team: int


def has_layout(program: Program) -> bool:
    """Whether it has the form that `as_one_line` gives, and a past that 31 bits can address."""
    lines, groups = program.lines, program.groups
    if program.queues or not lines or len(groups) > MOST_GROUPS_ON_ONE_LINE:
        return False
    if any(len(line.exchanges) < len(program.fractions) for line in lines):
        return False
    for group in groups:
        senders, receivers = (
            [x.first for x in side if x.line == 0] for side in (group.senders, group.receivers)
        )
        if senders != receivers or group.recalled != groups[0].recalled:
            return False
    values = lines[0].target_rows * (lines[0].depth + _RING_SLACK) * lines[0].channels
    sums = [index for index, line in enumerate(lines) if not line.program]
    return sums == [0] and values * program.dtype.itemsize < 2**31


def program_ring_bytes(program: Program, line: Line) -> int:
    """The memory of a line with an edge program: see `kernels/common/edge_program.h`."""
    exchanges = len(line.exchanges)
    times = (line.depth + 3) * (exchanges if program.is_backward else 1) + exchanges
    return aligned(times * line.source_rows * line.said * program.dtype.itemsize)


def choose_layout(program: Program, printed: Printed, shared_limit: int, blocks: int = 1) -> Layout:
    """The layout for so many `blocks` on a processor with `shared_limit` bytes of shared memory."""
    load = Load(program, printed, blocks)
    shared_limit = (shared_limit + RESERVED_BYTES) // blocks - RESERVED_BYTES
    window, far_window = load.windows(shared_limit)
    span = round_up(load.depth, far_window or window)
    ring = span + (far_window or window)
    constants = load.threads(window)
    threads = constants["THREADS"]

    columns = sum(group.columns for group in program.groups)
    free = shared_limit - aligned(2 * window * columns * 4, 8 * printed.buffers, 16)
    fast = load.fast_bytes(window, constants)
    recent_is_shared = fast <= free
    free -= fast * recent_is_shared
    staged = aligned(window * load.staged)
    overlaps = threads >= constants["STEPPERS"] + 128 and 2 * staged <= free / 3
    free -= 2 * staged * overlaps
    stage_is_shared = overlaps or staged <= free

    tile_bytes = staged * (stage_is_shared and not overlaps)
    levels = {"FAR": (far_window or window, span), "MIDDLE": (window, far_window or span)}
    for name, (width, reach) in levels.items():
        own, tile_rows = load.level(width, reach, threads, free - ALIGNMENT)
        tiles = 1 if tile_rows == load.rows else 2
        tile_bytes = max(tile_bytes, tiles * tile_rows * reach * load.value)
        constants |= {f"{name}_SPAN": reach, f"{name}_TILE_ROWS": tile_rows, f"{name}_OWN": own}

    edges = round_up(load.edges, 1024)
    matrix = constants["DENSE_COLUMNS"] * constants["LANES"] * load.rows * load.real
    tables = aligned(load.rows * 20, edges * 4 * load.real, edges * 2 * load.real, matrix)
    constants |= {
        **{"EDGES": edges, "RING": ring, "WINDOW": window, "FAR_WINDOW": far_window},
        **{"RECENT_IS_SHARED": recent_is_shared, "STAGE_IS_SHARED": stage_is_shared},
        **{"STAGE_BUFFERS": 1 + overlaps, "TILE_BYTES": tile_bytes, "TABLE_BYTES": tables},
        "SHARED_BYTES": shared_limit - free + aligned(tile_bytes),
    }
    device = aligned(
        ALIGNMENT,
        load.rows * ring * load.value * load.has_delays,
        load.rows * window * load.value,
        load.rows * 2 * load.value,
        *(program_ring_bytes(program, line) for line in program.lines[1:]),
        fast * (not recent_is_shared),
        staged * (not stage_is_shared),
    )
    older = load.edges * max(1 - window / load.depth, 0)
    is_worth_a_team = older * window * load.value > _TEAM_WINDOW_BYTES
    sizes = {"PARKED": load.parked, "STAGED": load.inputs}
    sizes["STEPPER"] = load.steppers(constants["OWN_NODES"], constants["LANES"])
    starts = {f"{name}_STARTS": [0, *itertools.accumulate(own)] for name, own in sizes.items()}
    return Layout(constants, starts, tables + device, int(older // 280) if is_worth_a_team else 1)


def paired_layout(
    program: Program, printed: Printed, shared_limit: int, one: Layout
) -> Layout | None:
    """The layout for two blocks on a processor, of which one can sum while the other steps.

    It beats the layout for `one` in a large batch, but only if it has about the same room.
    """
    if not program.lines[0].depth:
        return None
    two = choose_layout(program, printed, shared_limit, 2)
    full, half = one.constants, two.constants
    is_roomy = half["WINDOW"] == full["WINDOW"] and half["RECENT_IS_SHARED"]
    has_tiles = half["FAR_TILE_ROWS"] >= min(full["FAR_TILE_ROWS"], 12)
    return two if is_roomy and has_tiles and half["THREADS"] <= 384 < full["THREADS"] else None


def most_for_wide(program: Program, layout: Layout, processors: int) -> int:
    """The largest batch that `kernels/gpu/wide.h` runs faster, from rough costs in microseconds."""
    line, nodes = program.lines[0], sum(group.nodes for group in program.groups)
    programmed = PROGRAM_COST * len(program.fractions) * sum(x.edges for x in program.lines[1:])
    near = programmed + line.edges * min(2 * layout.constants["WINDOW"] / max(line.depth, 1), 1)
    if not line.depth:
        # Edges in registers cost a tenth of those that are read from a table.
        each = layout.constants["DENSE_COLUMNS"] or layout.constants["HELD_INSTANT"]
        held = each * layout.constants["STEPPERS"]
        near -= 0.9 * min(held, line.edges)
    # A thread that has a node to itself reads its edges at half the speed.
    usual = near / (1200 if layout.constants["LANES"] == 1 else 2500) + nodes / 130
    meetings, alone = 4.5 * len(program.fractions), (line.edges + programmed) / 1800 + nodes / 17
    if usual <= meetings:
        return 0
    team = math.ceil(alone / (usual - meetings))
    return 2**31 if team == 1 else processors // team

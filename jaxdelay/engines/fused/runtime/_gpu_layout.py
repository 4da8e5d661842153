"""Chooses how a block of GPU threads and its memory are divided, for `kernels/gpu/machine.h`.

The thresholds were measured on an H100. What they guard against above all is a spilled register
inside a sum, which makes it three times slower.
"""

import itertools
import math
from typing import NamedTuple, final

from jaxdelay.engines.fused.codegen._source import Printed
from jaxdelay.engines.fused.program._program import Line, Program
from jaxdelay.engines.fused.program._wiring import MOST_GROUPS_ON_ONE_LINE

# The shared memory that the driver keeps for each block.
RESERVED_BYTES = 1024
_ALIGNMENT = 128
_BLOCK_REGISTERS = 65536
_OTHER_REGISTERS = 30
# One block reads this much in the time that a team spends on the two meetings of a window.
_TEAM_WINDOW_BYTES = 600_000
# An edge that runs a program takes as long as this many of a weighted sum.
PROGRAM_COST = 4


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
    ports = [
        [[port for port in side if port.line == 0] for side in (x.senders, x.receivers)]
        for x in groups
    ]
    return (
        [index for index, line in enumerate(lines) if not line.program] == [0]
        and all(senders == receivers for senders, receivers in ports)
        and len({group.recalled for group in groups}) == 1
        and lines[0].target_rows
        * (lines[0].depth + 256)
        * lines[0].channels
        * program.dtype.itemsize
        < 2**31
    )


def program_ring_bytes(program: Program, line: Line) -> int:
    """The memory of a line with an edge program: see `kernels/common/edge_program.h`."""
    exchanges = len(program.fractions)
    times = (line.depth + 3) * (exchanges if program.is_backward else 1) + exchanges
    return aligned(times * line.source_rows * line.said * program.dtype.itemsize)


def choose_layout(program: Program, printed: Printed, shared_limit: int, blocks: int = 1) -> Layout:
    """The layout for so many `blocks` on a processor with `shared_limit` bytes of shared memory."""
    load = _Load(program, printed, blocks)
    shared_limit = (shared_limit + RESERVED_BYTES) // blocks - RESERVED_BYTES
    window, far_window = load.windows(shared_limit)
    span = round_up(load.depth, far_window or window)
    ring = span + (far_window or window)
    constants = load.threads(window)
    threads = constants["THREADS"]

    columns = sum(group.columns for group in program.groups)
    free = shared_limit - aligned(2 * window * columns * 4, 8 * printed.buffers, 16)
    fast = load.fast_bytes(window, constants["LANES"])
    recent_is_shared = fast <= free
    free -= fast * recent_is_shared
    staged = aligned(window * load.staged)
    overlaps = threads >= constants["STEPPERS"] + 128 and 2 * staged <= free / 3
    free -= 2 * staged * overlaps
    stage_is_shared = overlaps or staged <= free

    tile_bytes = staged * (stage_is_shared and not overlaps)
    levels = {"FAR": (far_window or window, span), "MIDDLE": (window, far_window or span)}
    for name, (width, reach) in levels.items():
        own, tile_rows = load.level(width, reach, threads, free - _ALIGNMENT)
        tiles = 1 if tile_rows == load.rows else 2
        tile_bytes = max(tile_bytes, tiles * tile_rows * reach * load.value)
        constants |= {f"{name}_SPAN": reach, f"{name}_TILE_ROWS": tile_rows, f"{name}_OWN": own}

    edges = round_up(load.edges, 1024)
    tables = aligned(load.rows * 20, edges * 4 * load.real, edges * 2 * load.real)
    constants |= {
        **{"EDGES": edges, "RING": ring, "WINDOW": window, "FAR_WINDOW": far_window},
        **{"RECENT_IS_SHARED": recent_is_shared, "STAGE_IS_SHARED": stage_is_shared},
        **{"STAGE_BUFFERS": 1 + overlaps, "TILE_BYTES": tile_bytes, "TABLE_BYTES": tables},
        "BLOCKS": blocks if blocks > 1 else max(512 // threads, 1),
        "SHARED_BYTES": shared_limit - free + aligned(tile_bytes),
    }
    device = aligned(
        _ALIGNMENT,
        load.rows * ring * load.value,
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
        held = layout.constants["HELD_INSTANT"] * layout.constants["STEPPERS"]
        near -= 0.9 * min(held, line.edges)
    # A thread that has a node to itself reads its edges at half the speed.
    usual = near / (1200 if layout.constants["LANES"] == 1 else 2500) + nodes / 130
    meetings, alone = 4.5 * len(program.fractions), (line.edges + programmed) / 1800 + nodes / 17
    if usual <= meetings:
        return 0
    team = math.ceil(alone / (usual - meetings))
    return 2**31 if team == 1 else processors // team


@final
class _Load:
    """The sizes that the choices rest on. Delays are taken to be spread evenly."""

    def __init__(self, program: Program, printed: Printed, blocks: int) -> None:
        self.blocks, self.line = blocks, program.lines[0]
        self.nodes = [group.nodes for group in program.groups]
        self.rows, self.edges, self.taps = self.line.target_rows, self.line.edges, self.line.taps
        self.depth, self.degree = max(self.line.depth, 1), self.edges / self.rows
        self.programmed = max([0, *(x.edges / x.target_rows for x in program.lines[1:])])
        self.ports = max(sum(port.line == 0 for port in x.receivers) for x in program.groups)
        self.real = program.dtype.itemsize
        self.value = self.line.channels * self.real
        groups = list(zip(self.nodes, printed.groups, strict=True))
        self.parked = [nodes * own["KEPT"] + own["SHARED"] for nodes, own in groups]
        self.inputs = [nodes * own["STAGED"] for nodes, own in groups]
        self.staged = sum(self.inputs) * self.real

    def steppers(self, own_nodes: int, lanes: int) -> list[int]:
        """The threads that take the turns of each group."""
        return [round_up(-(-nodes // own_nodes) * lanes, 32) for nodes in self.nodes]

    def fast_bytes(self, window: int, lanes: int) -> int:
        """The memory that every turn uses."""
        recent = (self.rows + 1) * (2 * window + 1) * self.value
        owed = (self.taps - 1) * self.rows * lanes * self.value
        parked = sum(self.parked) * self.real
        return aligned(recent, *[2 * (self.rows + 1) * self.value] * 2, owed, parked)

    def windows(self, shared_limit: int) -> tuple[int, int]:
        """Long windows leave more edges to be read turn by turn, and short ones reload tiles."""
        longest = 32 if self.depth > 256 else 16 if self.depth > 96 else 8
        window = 8
        for longer in (16, 32):
            fast = self.fast_bytes(longer, self.threads(longer)["LANES"])
            if longer <= longest and fast + longer * self.staged <= 0.8 * shared_limit:
                window = longer
        return window, 128 if self.depth > 256 else 32 if self.depth > 64 else 0

    def threads(self, window: int) -> dict[str, int]:
        """How many threads there are, and how the nodes and their near edges are shared out."""
        near = self.degree * min(window / self.depth, 1)
        busiest = near + 3 * math.sqrt(near)
        choices = [n for n in (1, 2, 4, 8) if n == 1 or sum(self.steppers(1, n)) <= 832]
        work = busiest + PROGRAM_COST * self.programmed
        lanes = next((n for n in choices if work <= 12 * n), choices[-1])
        own_nodes = next(n for n in itertools.count(1) if sum(self.steppers(n, lanes)) <= 1024)
        steppers = sum(self.steppers(own_nodes, lanes))
        most = 20 if self.taps * self.value <= 8 or self.blocks > 1 else 16
        warps = _even_share(self.rows, most // self.blocks)
        threads = max(steppers, 32 * warps)
        room = (_registers(threads * self.blocks) - 50) // (self.ports * self._edge_registers)
        held = min(math.ceil(busiest / lanes), max(room, 0), 16) if own_nodes == 1 else 0
        near, instant = (held, 2) if self.line.depth else (0, max(held, 1))
        return {
            **{"THREADS": threads, "STEPPERS": steppers, "LANES": lanes},
            **{"OWN_NODES": own_nodes, "HELD_EDGES": near, "HELD_INSTANT": instant},
        }

    def level(self, window: int, span: int, threads: int, room: int) -> tuple[int, int]:
        """The targets that a group of lanes sums at once, and the rows of a tile in `room`."""
        groups, each = threads // min(window, 32), max(window // 32, 1)
        registers = self.taps * each * self.value // 4 + self._edge_registers
        most = max((_registers(threads * self.blocks) - _OTHER_REGISTERS) // registers, 1)
        own = _even_share(-(-self.rows // groups), min(most, window, 8))
        row_bytes = span * self.value
        tile_rows = self.rows if self.rows * row_bytes <= room else room // (2 * row_bytes)
        # A tile pays when the targets that share it read each of its values more than once.
        reads = min(groups * own, self.rows) * self.degree * window / (self.rows * self.depth)
        return own, _even_share(self.rows, tile_rows) if tile_rows > 0 and reads > 1 else 0

    @property
    def _edge_registers(self) -> int:
        return 1 + self.taps * self.real // 4


def _registers(threads: int) -> int:
    return min(_BLOCK_REGISTERS // round_up(threads, 128) // 8 * 8, 128)


def round_up(number: int, multiple: int) -> int:
    """The least multiple that is no smaller than `number`."""
    return -(-number // multiple) * multiple


def aligned(*sizes: int) -> int:
    """The bytes that an `Arena` needs for pieces of these `sizes`."""
    return sum(round_up(size, _ALIGNMENT) for size in sizes)


def _even_share(total: int, most: int) -> int:
    """The size of the parts when `total` is cut into as few as have `most` each."""
    return -(-total // -(-total // most))

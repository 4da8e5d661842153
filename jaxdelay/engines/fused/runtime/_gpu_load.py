"""What a program asks of a block of GPU threads, and how many threads and registers suit that.

The thresholds were measured on an H100. What they guard against above all is a spilled register
inside a sum, which makes it three times slower.
"""

import itertools
import math
from typing import final

from jaxdelay.engines.fused.codegen._source import Printed
from jaxdelay.engines.fused.program._program import Program

ALIGNMENT = 128
# An edge that runs a program takes as long as this many of a weighted sum.
PROGRAM_COST = 4
_BLOCK_REGISTERS = 65536
_OTHER_REGISTERS = 30
# The most registers for a thread's part of a matrix, and those that it then needs for its node.
_MATRIX_REGISTERS = 104
_NODE_REGISTERS = 64
# A matrix pays once one in so many of its entries is an edge.
_MOST_SPARSE = 8


@final
class Load:
    """The sizes that the choices rest on. Delays are taken to be spread evenly."""

    def __init__(self, program: Program, printed: Printed, blocks: int) -> None:
        self.blocks, self.line = blocks, program.lines[0]
        self.nodes = [group.nodes for group in program.groups]
        self.rows, self.edges, self.taps = self.line.target_rows, self.line.edges, self.line.taps
        self.depth, self.degree = max(self.line.depth, 1), self.edges / self.rows
        self.has_delays = self.line.depth > 0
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

    def fast_bytes(self, window: int, threads: dict[str, int]) -> int:
        """The memory that every turn uses."""
        lanes = threads["LANES"]
        recent = (self.rows + 1) * (2 * window + 1) * self.value * self.has_delays
        said = 2 * max(self.rows + 4, threads["DENSE_COLUMNS"] * lanes) * self.value
        owed = (self.taps - 1) * self.rows * lanes * self.value
        parked = sum(self.parked) * self.real
        return aligned(recent, said, 2 * self.rows * self.value, owed, parked)

    def windows(self, shared_limit: int) -> tuple[int, int]:
        """Long windows leave more edges to be read turn by turn, and short ones reload tiles."""
        longest = 32 if self.depth > 256 or not self.has_delays else 16 if self.depth > 96 else 8
        window = 8
        for longer in (16, 32):
            fast = self.fast_bytes(longer, threads := self.threads(longer))
            room = 0.8 * shared_limit / (1 if self.has_delays else threads["BLOCKS"])
            if longer <= longest and fast + longer * self.staged <= room:
                window = longer
        return window, 128 if self.depth > 256 else 32 if self.depth > 64 else 0

    def threads(self, window: int) -> dict[str, int]:
        """How many threads there are, and how the nodes and their near edges are shared out."""
        if dense := self._matrix_threads():
            return dense
        near = self.degree * min(window / self.depth, 1)
        busiest = near + 3 * math.sqrt(near)
        choices = [n for n in (1, 2, 4, 8) if n == 1 or sum(self.steppers(1, n)) <= 832]
        work = busiest + PROGRAM_COST * self.programmed
        lanes = next((n for n in choices if work <= 12 * n), choices[-1])
        own_nodes = next(n for n in itertools.count(1) if sum(self.steppers(n, lanes)) <= 1024)
        steppers = sum(self.steppers(own_nodes, lanes))
        most = 20 if self.taps * self.value <= 8 or self.blocks > 1 else 16
        warps = _even_share(self.rows, most // self.blocks)
        threads = max(steppers, 32 * warps * self.has_delays)
        room = (_registers(threads * self.blocks) - 50) // (self.ports * self._edge_registers)
        held = min(math.ceil(busiest / lanes), max(room, 0), 16) if own_nodes == 1 else 0
        near, instant = (held, 2) if self.has_delays else (0, max(held, 1))
        return {
            **{"THREADS": threads, "STEPPERS": steppers, "LANES": lanes},
            **{"OWN_NODES": own_nodes, "HELD_EDGES": near, "HELD_INSTANT": instant},
            "DENSE_COLUMNS": 0,
            "BLOCKS": self.blocks if self.blocks > 1 else max(512 // threads, 1),
        }

    def _matrix_threads(self) -> dict[str, int] | None:
        """`threads` for `kernels/gpu/matrix.h`, if the line is a matrix that fits in registers."""
        if self.has_delays or self.programmed or self.degree * _MOST_SPARSE < self.rows:
            return None
        for lanes in (1, 2, 4, 8):
            columns, threads = round_up(-(-self.rows // lanes), 4), sum(self.steppers(1, lanes))
            registers = self.ports * columns * self.real // 4
            blocks = _BLOCK_REGISTERS // (threads * round_up(registers + _NODE_REGISTERS, 8))
            if registers <= _MATRIX_REGISTERS and blocks:
                return {
                    **{"THREADS": threads, "STEPPERS": threads, "LANES": lanes, "OWN_NODES": 1},
                    **{"HELD_EDGES": 0, "HELD_INSTANT": 1, "DENSE_COLUMNS": columns},
                    "BLOCKS": min(blocks, 16),
                }
        return None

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
        has_tiles = self.has_delays and tile_rows > 0 and reads > 1
        return own, _even_share(self.rows, tile_rows) if has_tiles else 0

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
    return sum(round_up(size, ALIGNMENT) for size in sizes)


def _even_share(total: int, most: int) -> int:
    """The size of the parts when `total` is cut into as few as have `most` each."""
    return -(-total // -(-total // most))

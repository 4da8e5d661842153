"""Chooses how a block of GPU threads and its memory are divided, for `kernels/gpu_*.h`.

The thresholds were measured on an H100. What they guard against above all is a spilled register
inside a sum, which makes it three times slower.
"""

import math
from typing import NamedTuple, final

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._wiring import Wiring

# The shared memory that the driver keeps for each block.
RESERVED_BYTES = 1024
_ALIGNMENT = 128
_BLOCK_REGISTERS = 65536
_OTHER_REGISTERS = 30
# One block reads this much in the time that a team spends on the two meetings of a window.
_TEAM_WINDOW_BYTES = 600_000


class Layout(NamedTuple):
    """The constants of a kernel, the device memory of a team, and the most blocks in one."""

    constants: dict[str, int]
    scratch_bytes: int
    team: int


def choose_layout(program: Program, wiring: Wiring, shared_limit: int, blocks: int = 1) -> Layout:
    """The layout for so many `blocks` on a processor with `shared_limit` bytes of shared memory."""
    load = _Load(program, wiring, blocks)
    shared_limit = (shared_limit + RESERVED_BYTES) // blocks - RESERVED_BYTES
    window, far_window = load.windows(shared_limit)
    span = _round_up(wiring.depth, far_window or window)
    ring = span + (far_window or window)
    if load.rows * ring * load.value >= 2**31:
        raise UnavailableError("the past takes over 2 GiB. Lower `max_delay`, or raise `dt`.")
    constants = load.threads(window)
    threads = constants["THREADS"]

    free = shared_limit - _aligned(2 * window * program.columns * 4, 1024, 16)
    fast = load.fast_bytes(window, constants["LANES"])
    recent_is_shared = fast <= free
    free -= fast * recent_is_shared
    staged = _aligned(window * load.staged)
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

    edges = _round_up(len(wiring), 1024)
    tables = _aligned(load.rows * 20, edges * 4 * load.real, edges * 2 * load.real)
    constants |= {
        **{"NODES": wiring.nodes, "DEPTH": wiring.depth, "EDGES": edges},
        **{"RING": ring, "WINDOW": window, "FAR_WINDOW": far_window},
        **{"RECENT_IS_SHARED": recent_is_shared, "STAGE_IS_SHARED": stage_is_shared},
        **{"STAGE_BUFFERS": 1 + overlaps, "TILE_BYTES": tile_bytes, "TABLE_BYTES": tables},
        "BLOCKS": blocks if blocks > 1 else max(512 // threads, 1),
        "SHARED_BYTES": shared_limit - free + _aligned(tile_bytes),
    }
    pairs = len(program.pair_terms) * wiring.nodes * program.pair_channels * load.real
    device = _aligned(
        _ALIGNMENT,
        load.rows * ring * load.value,
        load.rows * window * load.value,
        load.rows * 2 * load.value,
        (wiring.depth + 3 + len(program.fractions)) * pairs,
        fast * (not recent_is_shared),
        staged * (not stage_is_shared),
    )
    older = len(wiring) * max(1 - window / wiring.depth, 0)
    is_worth_a_team = older * window * load.value > _TEAM_WINDOW_BYTES
    return Layout(constants, tables + device, int(older // 280) if is_worth_a_team else 1)


def paired_layout(
    program: Program, wiring: Wiring, shared_limit: int, one: Layout
) -> Layout | None:
    """The layout for two blocks on a processor, of which one can sum while the other steps.

    It beats the layout for `one` in a large batch, but only if it has about the same room.
    """
    two = choose_layout(program, wiring, shared_limit, 2)
    full, half = one.constants, two.constants
    is_roomy = half["WINDOW"] == full["WINDOW"] and half["RECENT_IS_SHARED"]
    has_tiles = half["FAR_TILE_ROWS"] >= min(full["FAR_TILE_ROWS"], 12)
    return two if is_roomy and has_tiles and half["THREADS"] <= 384 < full["THREADS"] else None


def most_for_wide(program: Program, wiring: Wiring, layout: Layout, processors: int) -> int:
    """The largest batch that `kernels/gpu/wide.h` runs faster, from rough costs in microseconds."""
    if program.pair_terms:
        return 0
    near = len(wiring) * min(2 * layout.constants["WINDOW"] / wiring.depth, 1)
    # A thread that has a node to itself reads its edges at half the speed.
    usual = near / (1200 if layout.constants["LANES"] == 1 else 2500) + wiring.nodes / 130
    meetings, alone = 4.5 * len(program.fractions), len(wiring) / 1800 + wiring.nodes / 17
    if usual <= meetings:
        return 0
    team = math.ceil(alone / (usual - meetings))
    return 2**31 if team == 1 else processors // team


@final
class _Load:
    """The sizes that the choices rest on. Delays are taken to be spread evenly."""

    def __init__(self, program: Program, wiring: Wiring, blocks: int) -> None:
        self.blocks = blocks
        self.program, self.nodes, self.depth = program, wiring.nodes, wiring.depth
        self.rows, self.degree = program.lines * wiring.nodes, len(wiring) / wiring.rows
        self.real = program.dtype.itemsize
        self.value = program.channels * self.real
        inputs = len(program.draws) + sum(stream.width for stream in program.inputs)
        self.staged = inputs * wiring.nodes * self.real

    def fast_bytes(self, window: int, lanes: int) -> int:
        """The memory that every turn uses."""
        recent = (self.rows + 1) * (2 * window + 1) * self.value
        owed = (self.program.taps - 1) * self.rows * lanes * self.value
        parked = (self.program.carry + sum(self.program.fixed)) * self.nodes * self.real
        return _aligned(recent, *[2 * (self.rows + 1) * self.value] * 2, owed, parked)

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
        choices = [lanes for lanes in (1, 2, 4, 8) if lanes == 1 or self.nodes * lanes <= 832]
        lanes = next((n for n in choices if busiest <= 12 * n), choices[-1])
        own_nodes = -(-self.nodes * lanes // 1024)
        steppers = _round_up(-(-self.nodes // own_nodes) * lanes, 32)
        most = 20 if self.program.taps * self.value <= 8 or self.blocks > 1 else 16
        warps = _even_share(self.rows, most // self.blocks)
        threads = max(steppers, 32 * warps)
        room = (_registers(threads * self.blocks) - 50) // (
            self.program.lines * self._edge_registers
        )
        held = min(math.ceil(busiest / lanes), max(room, 0), 16) if own_nodes == 1 else 0
        return {
            **{"THREADS": threads, "STEPPERS": steppers, "LANES": lanes},
            **{"OWN_NODES": own_nodes, "HELD_EDGES": held},
        }

    def level(self, window: int, span: int, threads: int, room: int) -> tuple[int, int]:
        """The targets that a group of lanes sums at once, and the rows of a tile in `room`."""
        groups, each = threads // min(window, 32), max(window // 32, 1)
        registers = self.program.taps * each * self.value // 4 + self._edge_registers
        most = max((_registers(threads * self.blocks) - _OTHER_REGISTERS) // registers, 1)
        own = _even_share(-(-self.rows // groups), min(most, window, 8))
        row_bytes = span * self.value
        tile_rows = self.rows if self.rows * row_bytes <= room else room // (2 * row_bytes)
        # A tile pays when the targets that share it read each of its values more than once.
        reads = min(groups * own, self.rows) * self.degree * window / (self.rows * self.depth)
        return own, _even_share(self.rows, tile_rows) if tile_rows > 0 and reads > 1 else 0

    @property
    def _edge_registers(self) -> int:
        return 1 + self.program.taps * self.real // 4


def _registers(threads: int) -> int:
    return min(_BLOCK_REGISTERS // _round_up(threads, 128) // 8 * 8, 128)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _aligned(*sizes: int) -> int:
    return sum(_round_up(size, _ALIGNMENT) for size in sizes)


def _even_share(total: int, most: int) -> int:
    """The size of the parts when `total` is cut into as few as have `most` each."""
    return -(-total // -(-total // most))

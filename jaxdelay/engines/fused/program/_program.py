"""The machine that a kernel is: nodes that take turns and exchange values over edges.

It knows nothing of models or solvers, so it runs a simulation and its reverse pass alike. In each
turn every node runs the same function. That function is cut into phases at the *exchanges*, where
each node `said` something and then `heard` the weighted sum over its instant edges. At one of
them it also `sent` a value into the delay lines, and gets the `delayed` sum of the next turn.

Node i stands for node i of every population. It has one *line* for each projection, and the edges
run between rows, numbered `line * nodes + node`. The lines of pairwise projections come last.

Spikes have *queues* instead of lines. After the exchanges a node tells each queue how many spikes
it `fired`, and gets what is `due`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, final

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

# The first columns of the schedule, which has one row for each turn. The flags follow them.
STEP_COLUMN, BUSY_COLUMN, FIRST_FLAG = range(3)


class Stream(NamedTuple):
    """A [row, width, node] buffer, of which a turn reads or writes the row in one schedule column.

    Row -1 reads as zeros, and is not written.

    Attributes:
        is_rare: Whether only busy turns have a row.
        is_shared: Whether the buffer has one node, which all nodes read.
    """

    width: int
    column: int
    is_rare: bool = False
    is_shared: bool = False


class Queue(NamedTuple):
    """The shape of a spike queue.

    Attributes:
        is_early: Whether what is due is there from the start of a turn, before any node has fired.
    """

    sources: int
    columns: int
    slots: int
    is_early: bool


class Given(NamedTuple):
    """What one node's turn reads."""

    carry: Float[Array, " carry"]
    fixed: list[Float[Array, " _"]]
    inputs: list[Float[Array, " _"]]
    flags: Bool[Array, " flag"]
    draws: Float[Array, " draw"]
    heard: Float[Array, "exchange line channel"]
    delayed: Float[Array, "line channel"]
    paired: Float[Array, "exchange pair pair_channel"]
    due: Float[Array, " queue"]


class Made(NamedTuple):
    """What one node's turn writes. `ends` holds its values as a source and as a target."""

    carry: Float[Array, " carry"]
    outputs: list[Float[Array, " _"]]
    said: Float[Array, "exchange line channel"]
    sent: Float[Array, "line channel"]
    ends: Float[Array, "exchange pair 2 pair_channel"]
    fired: Float[Array, " queue"]


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """One node's turn, and the sizes of what it reads.

    Attributes:
        fixed: The width of each value that stays the same through a run.
        uniform: For each of those, whether it is also the same for all nodes.
        draws: For each random number of a turn, its function of `(key, step, node)`.
        fractions: How far into the step each exchange lies.
        sending: The exchange at which the delay lines are fed.
        quiet: The flags of every turn that is not busy. Such turns get code of their own.
        recalling: The flags with which a turn sends its first input and does nothing else. Such
            turns at the start of a schedule are taken all at once.
        pair_terms: For each pairwise line, the terms of an edge from `(fixed, source, target)`.
    """

    turn: Callable[[Given], Made]
    dtype: np.dtype
    carry: int
    fixed: tuple[int, ...]
    uniform: tuple[bool, ...]
    inputs: tuple[Stream, ...]
    outputs: tuple[Stream, ...]
    columns: int
    draws: tuple[Callable[[Array, Array, Array], Array], ...]
    lines: int
    channels: int
    taps: int
    fractions: tuple[float, ...]
    sending: int
    quiet: tuple[bool, ...]
    recalling: tuple[bool, ...] | None
    pair_terms: tuple[Callable[[list[Array], Array, Array], Array], ...] = ()
    pair_channels: int = 1
    queues: tuple[Queue, ...] = ()

    def abstract_given(self) -> Given:
        """The shapes and types that `turn` takes."""

        def reals(*shape: int) -> Any:
            return jax.ShapeDtypeStruct(shape, self.dtype)

        exchanges = len(self.fractions)
        return Given(
            carry=reals(self.carry),
            fixed=[reals(width) for width in self.fixed],
            inputs=[reals(stream.width) for stream in self.inputs],
            flags=jax.ShapeDtypeStruct((len(self.quiet),), bool),  # type: ignore[arg-type]
            draws=reals(len(self.draws)),
            heard=reals(exchanges, self.lines, self.channels),
            delayed=reals(self.lines, self.channels),
            paired=reals(exchanges, len(self.pair_terms), self.pair_channels),
            due=reals(len(self.queues)),
        )

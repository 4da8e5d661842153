"""What a workload and a contender are. Nothing here assumes JAX, or even this process."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from jaxtyping import ArrayLike

Engine = Literal["fused", "xla"]
ENGINES: tuple[Engine, ...] = ("fused", "xla")

Values = Mapping[str, ArrayLike]

# Those that this process may use. More threads than that would slow a peer down.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Setting(NamedTuple):
    """The JAX platform, whether to use the smallest sizes, and how long to repeat a timed run."""

    platform: str
    tiny: bool
    seconds: float


class Size(NamedTuple):
    nodes: int
    batch: int
    steps: int


class Unit(NamedTuple):
    """How the cost of a run becomes the figure in the table."""

    name: str
    figure: Callable[[float, Size], float]
    more_is_better: bool = False

    def advantage(self, figure: float, other: float) -> float:
        """How many times better `figure` is than `other`."""
        return figure / other if self.more_is_better else other / figure


NODE_STEPS = Unit("node-steps/s", lambda cost, s: s.nodes * s.batch * s.steps / cost, True)
STEP_TIME = Unit("µs/step", lambda cost, size: 1e6 * cost / size.steps)
MEMORY = Unit("GiB", lambda cost, size: cost / 2**30)


class Target(NamedTuple):
    """What the fused engine aims for: a figure, or an advantage over the contender `against`."""

    value: float
    against: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What a contender measured.

    Attributes:
        cost: Seconds for one run, or bytes.
        values: Results that must be finite, and equal those of the same name from the others.
        timed: The results of the timed run, which must be finite.
        witnessed: Pairs of a result and what an independent run gave for it.
    """

    size: Size
    cost: float
    compile_seconds: float
    values: Values = field(default_factory=dict)
    timed: Values = field(default_factory=dict)
    witnessed: Mapping[str, tuple[ArrayLike, ArrayLike]] = field(default_factory=dict)


Measure = Callable[[], Outcome]


@dataclass(frozen=True)
class Contender:
    """One way to run a workload.

    Attributes:
        name: The engine or the peer. The table shows the best variant of each.
        prepare: Compiles, in a thread beside the others. The function that it returns is called
            while nothing else runs. A peer that needs its own process starts it there.
        tolerance: Replaces the workload's, for a variant that uses another method.
    """

    name: str
    prepare: Callable[[], Measure]
    variant: str = ""
    tolerance: float | None = None

    def __str__(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name


@dataclass(frozen=True)
class Workload:
    """A job that every contender does.

    Attributes:
        problem: Describes the job to the peers, which recognise it by its type.
        targets: By JAX platform. Those for `"gpu"` are for one H100.
        expected: Known results, which every contender must have among its `values`.
        tolerance: The largest difference between two results, as a share of the largest entry.
            The default allows for peers whose unwrapped float32 phases lose digits.
        expected_tolerance: The same for the known results.
    """

    name: str
    unit: Unit
    on_engine: Callable[[Engine, Setting], Contender]
    problem: Any = None
    targets: Mapping[str, Target] = field(default_factory=dict)
    expected: Values = field(default_factory=dict)
    tolerance: float = 2e-3
    expected_tolerance: float = 2e-4

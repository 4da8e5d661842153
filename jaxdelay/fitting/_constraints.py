"""The ranges within which a fit moves a quantity."""

import abc
import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import ArrayLike, PyTree

from jaxdelay._base import Numbers, array_module, is_traced


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Constraint(abc.ABC):
    """Maps an unbounded offset, which the optimizer moves from 0, to a value within a range."""

    start: PyTree = None
    mask: ArrayLike | Sequence | None = None
    symmetric: bool = False

    @abc.abstractmethod
    def _move(self, start: Numbers, offset: Numbers) -> Numbers:
        """The value at `offset`: traced, or else in NumPy."""

    @abc.abstractmethod
    def _default(self) -> float:
        """The start of a quantity of the user's own that was given none."""

    def _admit(self, name: str, start: np.ndarray) -> np.ndarray:
        """Checks the entries that are to be fitted, and returns where they start."""
        return start


@final
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Unbounded(Constraint):
    """Any value: `start + offset`. The learning rate is in the quantity's own units.

    Attributes:
        start: The first value, by default the network's, or 0 for a quantity of your own. Give
            one for each node or edge to fit them separately. A quantity of your own may be a
            pytree, such as an Equinox module.
        mask: True for the entries to fit. The others keep their first value.
        symmetric: Ties each edge to its reverse. Both start at their mean.
    """

    def _move(self, start: Numbers, offset: Numbers) -> Numbers:
        return start + offset

    def _default(self) -> float:
        return 0.0


@final
@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Positive(Constraint):
    """A value above 0: `start * exp(offset)`. An Adam rate of 0.05 moves it by about 5 % a step.

    It takes the options of `Unbounded`. A quantity of your own starts at 1 by default.
    """

    def _move(self, start: Numbers, offset: Numbers) -> Numbers:
        return start * array_module(offset).exp(offset)

    def _default(self) -> float:
        return 1.0

    def _admit(self, name: str, start: np.ndarray) -> np.ndarray:
        if (start < 0).any() or not start.any():
            raise ValueError(
                f"{name!r} starts at {start.min():g}, which is not positive. "
                "Pass `Positive(start=...)` with a value above 0, or use `Unbounded()`."
            )
        return start


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Interval(Constraint):
    """A value between `low` and `high`, along a logistic curve.

    It takes the options of `Unbounded`. A quantity of your own starts in the middle by default.
    A value on a bound, where the curve is flat, starts 1 % of the range inside it.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            bound = np.asarray(getattr(self, name))[()]
            if not isinstance(bound, numbers.Real) or not math.isfinite(bound):
                raise ValueError(
                    f"`{name}` is {getattr(self, name)!r}. Pass one finite number; for a range "
                    "with an open end, use `Positive()` or `Unbounded()`."
                )
            object.__setattr__(self, name, float(bound))
        if self.low >= self.high:
            raise ValueError(
                f"`low` is {self.low:g} and `high` {self.high:g}. Put the lower first."
            )

    def _move(self, start: Numbers, offset: Numbers) -> Numbers:
        log, logistic = (
            (jnp.log, jax.nn.sigmoid) if is_traced(offset) else (np.log, scipy.special.expit)
        )
        share = logistic(log(start - self.low) - log(self.high - start) + offset)
        return self.low * (1 - share) + self.high * share

    def _default(self) -> float:
        return (self.low + self.high) / 2

    def _admit(self, name: str, start: np.ndarray) -> np.ndarray:
        # A value that only float32 cannot tell from a bound counts as on it.
        on_low, on_high = (np.isclose(start, bound, 1e-6, 0) for bound in (self.low, self.high))
        outside = ((start < self.low) & ~on_low) | ((start > self.high) & ~on_high)
        if outside.any():
            raise ValueError(
                f"{name!r} starts at {start[outside][0]:g}, outside its interval from "
                f"{self.low:g} to {self.high:g}. Widen the interval, or pass `start=`."
            )
        margin = 0.01 * (self.high - self.low)
        return np.where(on_low, self.low + margin, np.where(on_high, self.high - margin, start))


# Names, or by name a constraint or a first value.
Free = Mapping[str, Constraint | PyTree] | Sequence[str]


def as_constraints(free: Free) -> dict[str, Constraint]:
    """Checks `free`. A name alone is unbounded, and so is one that comes with just its start."""
    names = [free] if isinstance(free, str) else free
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        free = dict.fromkeys(names, Unbounded())
    if not isinstance(free, Mapping) or not free:
        raise ValueError(
            f"`free` is {free!r}. Pass a list of one or more names, or a dict such as "
            "`{'gain': Positive()}`."
        )
    for name, item in free.items():
        # A pair of bounds, or True for "fit this one", would pass for a start.
        if isinstance(item, type | tuple | bool):
            raise TypeError(
                f"`free[{name!r}]` is {item!r}. Pass `Positive()`, `Interval(low, high)` or "
                "`Unbounded()`."
            )
    return {n: c if isinstance(c, Constraint) else Unbounded(start=c) for n, c in free.items()}

"""The history of one network through a fit."""

import math
from typing import Any, final

import jax
import numpy as np

from jaxdelay.fitting._descent import Outcome
from jaxdelay.fitting._faults import Fault, norm
from jaxdelay.fitting._problem import Problem, stack, take
from jaxdelay.fitting._result import Fit, Status

# Fresh noise or data may cure a bad gradient, so a fit fails only after this many in a row.
_TRIES = 3
# The attributes that a store holds as they are, and under these names.
_STORED = (
    "status",
    "message",
    "fault",
    "skipped",
    "without_gradient",
    "validation",
    "lowest",
    "largest",
    "in_a_row",
)


@final
class Track:
    """What has happened to one network so far.

    Attributes:
        offsets: Where the next step starts.
        fault: What was wrong with the latest step, if anything.
        skipped: How many steps had a fault, and `in_a_row` how many of the latest.
        without_gradient: The quantities whose gradient has always been 0.
        lowest: The lowest validation loss, or without validation the lowest loss.
        largest: The largest absolute loss of a sound step.
    """

    def __init__(self, problem: Problem, index: int, *, is_validated: bool) -> None:
        self._problem, self._index, self._is_validated = problem, index, is_validated
        self.offsets = self._good = self._best = problem.origin
        self.status: Status = "running"
        self.message = ""
        self.fault: Fault | None = None
        self.skipped = self.in_a_row = 0
        self.without_gradient = set(problem.origin)
        self.lowest, self.largest = math.inf, 0.0
        self.validation: dict[int, float] = {}
        self.losses: list[float] = []
        self._metrics: list[dict[str, np.ndarray]] = []

    def record(self, outcome: Outcome) -> None:
        """Notes a sound step from the present offsets."""
        self._append(outcome)
        self._good, self.fault, self.in_a_row = self.offsets, None, 0
        self.largest = max(self.largest, abs(self.losses[-1]))
        self.without_gradient -= {
            name for name, part in outcome.gradient.items() if norm(part) or not outcome.loss
        }
        if not self._is_validated:
            self._rank(self.losses[-1])

    def skip(self, outcome: Outcome, fault: Fault) -> None:
        """Notes a step that is of no use."""
        self._append(outcome)
        self.fault = fault
        self.skipped += 1
        self.in_a_row += 1
        if self.in_a_row == _TRIES:
            self.fail(fault)

    def validated(self, loss: float) -> None:
        """Notes the validation loss at the present offsets."""
        self.validation[len(self.losses)] = float(loss)
        self._rank(loss)

    def fail(self, fault: Fault) -> None:
        """Ends at the last good offsets."""
        self.offsets, self.fault = self._good, fault
        self.status, self.message = fault

    def end(self, status: Status) -> None:
        """Ends with `status`, unless the latest step was bad."""
        if self.fault is not None:
            self.fail(self.fault)
        else:
            self.status = status
            self.message = f"{status.capitalize()} after {len(self.losses)} steps."

    def history(self) -> dict[str, Any]:
        """All that `restore` needs, as plain data."""
        return {
            **{name: getattr(self, name) for name in _STORED},
            "offsets": [jax.tree.leaves(x) for x in (self.offsets, self._good, self._best)],
            "losses": np.array(self.losses),
            "metrics": stack(self._metrics) if self._metrics else {},
        }

    def restore(self, history: dict[str, Any]) -> None:
        """Goes on from the `history` of a track of the same problem."""
        vars(self).update({name: history[name] for name in _STORED})
        structure: Any = jax.tree.structure(self._problem.origin)
        self.offsets, self._good, self._best = map(structure.unflatten, history["offsets"])
        self.losses = history["losses"].tolist()
        self._metrics = [take(history["metrics"], step) for step in range(len(self.losses))]

    def result(self) -> Fit:
        """The fit so far."""
        network, values = self._problem.concrete(self.offsets, self._index)
        best, best_values = self._problem.concrete(self._best, self._index)
        return Fit(
            network=network,
            values=values,
            losses=np.array(self.losses),
            metrics=stack(self._metrics) if self._metrics else {},
            validation=dict(self.validation),
            best=best,
            best_values=best_values,
            status=self.status,
            message=self.message,
        )

    def _append(self, outcome: Outcome) -> None:
        self.losses.append(float(outcome.loss))
        self._metrics.append(outcome.metrics)

    def _rank(self, loss: float) -> None:
        if math.isfinite(loss) and loss < self.lowest:
            self.lowest, self._best = loss, self.offsets

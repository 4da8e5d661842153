"""The history of one network through a fit."""

import math
from collections.abc import Mapping
from typing import final

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Numbers
from jaxdelay.fitting._faults import Fault
from jaxdelay.fitting._objective import Evaluation, Objective
from jaxdelay.fitting._problem import Offsets, Problem
from jaxdelay.fitting._result import Fit, Status
from jaxdelay.tuning import stack, take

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
class History:
    """What has happened to one network so far.

    Attributes:
        offsets: Where the next step starts.
        good: Where the latest sound loss was found.
        fault: What was wrong with the latest step, if anything.
        skipped: How many steps had a fault, and `in_a_row` how many of the latest.
        without_gradient: The quantities whose gradient has always been 0.
        lowest: The lowest validation loss, or without validation the lowest loss.
        largest: The largest absolute loss of a sound step.
    """

    def __init__(self, problem: Problem, index: int, *, is_validated: bool) -> None:
        self._problem, self._index, self._is_validated = problem, index, is_validated
        self.offsets = self.good = self._best = problem.origin
        self.status: Status = "running"
        self.message = ""
        self.fault: Fault | None = None
        self.skipped = self.in_a_row = 0
        self.without_gradient = set(problem.origin)
        self.lowest, self.largest = math.inf, 0.0
        self.validation: dict[int, float] = {}
        self.losses: list[float] = []
        self._metrics: list[Mapping[str, Numbers]] = []
        self._held_out_metrics: list[Mapping[str, Numbers]] = []

    def record(self, found: Evaluation, offsets: Offsets) -> None:
        """Notes a sound step, whose loss was `found` at these `offsets`."""
        self._append(found)
        self.good, self.fault, self.in_a_row = offsets, None, 0
        self.largest = max(self.largest, abs(self.losses[-1]))
        if not self._is_validated:
            self._rank(self.losses[-1], offsets)

    def skip(self, found: Evaluation, fault: Fault) -> None:
        """Notes a step that is of no use."""
        self._append(found)
        self.fault = fault
        self.skipped += 1
        self.in_a_row += 1
        if self.in_a_row == _TRIES:
            self.fail(fault)

    def validated(self, found: Evaluation) -> None:
        """Notes the validation loss at the present offsets."""
        # A store of format version 1 has no metrics for the validations that it holds.
        missing = {name: np.full(np.shape(x), np.nan) for name, x in found.metrics.items()}
        self._held_out_metrics += [missing] * (len(self.validation) - len(self._held_out_metrics))
        self._held_out_metrics.append(found.metrics)
        self.validation[len(self.losses)] = float(found.loss)
        self._rank(float(found.loss), self.offsets)

    def fail(self, fault: Fault) -> None:
        """Ends at the last good offsets."""
        self.offsets, self.fault = self.good, fault
        self.status, self.message = fault

    def end(self, status: Status) -> None:
        """Ends with `status`, unless the latest step was bad."""
        if self.fault is not None:
            self.fail(self.fault)
        else:
            self.status = status
            self.message = f"{status.capitalize()} after {len(self.losses)} steps."

    def stored(self) -> dict[str, PyTree]:
        """All that `restore` needs, as plain data."""
        return {
            **{name: getattr(self, name) for name in _STORED},
            "offsets": [jax.tree.leaves(x) for x in (self.offsets, self.good, self._best)],
            "losses": np.array(self.losses),
            "metrics": _stacked(self._metrics),
            "validation_metrics": _stacked(self._held_out_metrics),
        }

    def restore(self, stored: dict[str, PyTree]) -> None:
        """Goes on from a `stored` history. One that cannot be of this problem is a `ValueError`."""
        origin, structure = jax.tree.flatten(self._problem.origin)
        shapes = list(map(np.shape, stored["offsets"][0]))
        if shapes != list(map(np.shape, origin)):
            raise ValueError(f"The stored offsets have the shapes {shapes}.")
        vars(self).update({name: stored[name] for name in _STORED})
        self.offsets, self.good, self._best = (
            jax.tree.unflatten(structure, x) for x in stored["offsets"]
        )
        self.losses = stored["losses"].tolist()
        self._metrics = [take(stored["metrics"], step) for step in range(len(self.losses))]
        if metrics := stored.get("validation_metrics"):
            self._held_out_metrics = [take(metrics, at) for at in range(len(self.validation))]

    def result(self) -> Fit:
        """The fit so far."""
        network, values = self._problem.concrete(self.offsets, self._index)
        best, best_values = self._problem.concrete(self._best, self._index)
        return Fit(
            network=network,
            values=values,
            losses=np.array(self.losses),
            metrics=_stacked(self._metrics),
            validation=dict(self.validation),
            validation_metrics=_stacked(self._held_out_metrics),
            best=best,
            best_values=best_values,
            status=self.status,
            message=self.message,
        )

    def _append(self, found: Evaluation) -> None:
        self.losses.append(float(found.loss))
        self._metrics.append(found.metrics)

    def _rank(self, loss: float, offsets: Offsets) -> None:
        if math.isfinite(loss) and loss < self.lowest:
            self.lowest, self._best = loss, offsets


def new_histories(objective: Objective) -> list[History]:
    """One for each network, at the start."""
    problem, is_validated = objective.problem, objective.validation is not None
    return [History(problem, i, is_validated=is_validated) for i in range(len(problem.nets))]


def running(histories: list[History]) -> dict[int, History]:
    """The histories of the networks that have not failed, by their index."""
    return {index: item for index, item in enumerate(histories) if item.status == "running"}


def offsets_of(histories: list[History]) -> Offsets:
    """The present offsets, with a first axis for the networks."""
    return stack([history.offsets for history in histories])


def _stacked(metrics: list[Mapping[str, Numbers]]) -> dict[str, np.ndarray]:
    return stack(metrics) if metrics else {}

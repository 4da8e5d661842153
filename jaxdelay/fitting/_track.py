"""The progress of one network through a fit, and the judgement of each of its steps."""

import math
from typing import Any, final

import jax
import numpy as np

from jaxdelay.fitting._descent import Outcome
from jaxdelay.fitting._problem import Offsets, Problem, stack, take
from jaxdelay.fitting._result import Fit, Status

# Fresh noise or data may cure a bad gradient, so a fit fails only after this many in a row.
_TRIES = 3
_LONGEST_PROBE = 0.01
_OVERSTATED = 30.0
# What a store holds of a track, beside its offsets and lists.
_PLAIN = ("status", "message", "fault", "skipped", "without_gradient")
_PRIVATE = ("validation", "lowest", "largest", "in_a_row")


def norm(tree: Any) -> float:
    """The Euclidean length, in float64 because the square of an exploding gradient overflows."""
    return math.sqrt(sum(np.square(x, dtype=np.float64).sum() for x in jax.tree.leaves(tree)))


@final
class Track:
    """The history of one network.

    Attributes:
        offsets: Where the next step starts.
        fault: What was wrong with the latest step, if anything, as a status and in words.
    """

    def __init__(self, problem: Problem, index: int, *, is_validated: bool) -> None:
        self._problem, self._index, self._is_validated = problem, index, is_validated
        self.offsets = self._good = self._best = problem.origin
        self.status: Status = "running"
        self.message = ""
        self.losses: list[float] = []
        self.fault: tuple[Status, str] | None = None
        self.skipped = 0
        self.without_gradient = set(problem.origin)
        self._metrics: list[dict[str, Any]] = []
        self._validation: dict[int, float] = {}
        self._lowest, self._largest, self._in_a_row = math.inf, 0.0, 0

    def probe(self, outcome: Outcome) -> Offsets | None:
        """A short move along the gradient, if that is so steep as to be in doubt.

        It is in doubt if it promises to change the loss by more than the loss has ever been,
        within a move no longer than the optimizer's own. With spikes the loss is a staircase, on
        which a short move proves nothing.
        """
        if any(item._is_spiking for item in self._problem.first[self._index].populations.values()):
            return None
        slope = norm(outcome.gradient)
        move = norm(jax.tree.map(np.subtract, outcome.after, self.offsets))
        # Squaring a huge gradient overflows inside Adam, which then does not move at all.
        length = move if 0 < move < _LONGEST_PROBE else _LONGEST_PROBE
        if not max(self._largest, abs(outcome.loss)) < slope * length < math.inf:
            return None
        return jax.tree.map(
            lambda x: (x.astype(np.float64) * (length / slope)).astype(x.dtype), outcome.gradient
        )

    def judge(self, outcome: Outcome, probe: Offsets | None, nearby: list[float]) -> None:
        """Sets `fault`. `nearby` holds the losses at either end of `probe`, with the same noise."""
        step, slope = len(self.losses), norm(outcome.gradient)
        self.fault = None
        if not math.isfinite(outcome.loss):
            self.fault = "non-finite", f"The loss is {outcome.loss} at step {step}."
        elif not math.isfinite(slope):
            self.fault = "non-finite", f"The gradient is not finite at step {step}."
        elif probe is not None:
            promised = slope * norm(probe)
            changes = [abs(loss - outcome.loss) for loss in nearby if math.isfinite(loss)]
            if promised > _OVERSTATED * max(changes, default=math.inf):
                words = (
                    f"The gradient explodes at step {step}: by its size of {slope:.2g}, a small "
                    f"move should change the loss by {promised:.2g}, but the change is only "
                    f"{max(changes):.2g}."
                )
                self.fault = "exploding", words

    def record(self, outcome: Outcome, *, is_in_range: bool) -> bool:
        """Adds a judged step to the history, and says whether its move was taken."""
        self.losses.append(float(outcome.loss))
        self._metrics.append(outcome.metrics)
        if self.fault is not None:
            self.skipped += 1
            self._in_a_row += 1
            if self._in_a_row == _TRIES:
                self.end("finished")
            return False
        self._good, self._in_a_row = self.offsets, 0
        self._largest = max(self._largest, abs(self.losses[-1]))
        self.without_gradient -= {
            name for name, part in outcome.gradient.items() if norm(part) or not outcome.loss
        }
        if not self._is_validated:
            self._rank(self.losses[-1])
        if not is_in_range:
            words = (
                f"Step {len(self.losses) - 1} leads to values that cannot be simulated, such as a "
                "negative delay or noise, or a speed near 0."
            )
            self.fault = "out-of-range", words
            self.end("finished")
            return False
        self.offsets = outcome.after
        return True

    def validated(self, loss: float) -> None:
        """Notes the validation loss at the present offsets."""
        self._validation[len(self.losses)] = float(loss)
        self._rank(loss)

    def _rank(self, loss: float) -> None:
        if math.isfinite(loss) and loss < self._lowest:
            self._lowest, self._best = loss, self.offsets

    def end(self, status: Status) -> None:
        """Ends with `status`, unless the latest step was bad: then at the last good offsets."""
        if self.status != "running":
            return
        self.status, self.message = status, f"{status.capitalize()} after {len(self.losses)} steps."
        if self.fault is not None:
            self.offsets = self._good
            self.status, self.message = self.fault

    def history(self) -> dict[str, Any]:
        """All that `restore` needs, as plain data."""
        return {
            **{name: getattr(self, name) for name in _PLAIN},
            **{name: getattr(self, f"_{name}") for name in _PRIVATE},
            "offsets": [jax.tree.leaves(x) for x in (self.offsets, self._good, self._best)],
            "losses": np.array(self.losses),
            "metrics": stack(self._metrics) if self._metrics else {},
        }

    def restore(self, history: dict[str, Any]) -> None:
        """Goes on from the `history` of a track of the same problem."""
        vars(self).update({name: history[name] for name in _PLAIN})
        vars(self).update({f"_{name}": history[name] for name in _PRIVATE})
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
            validation=dict(self._validation),
            best=best,
            best_values=best_values,
            status=self.status,
            message=self.message,
        )

"""Keeps the progress of a fit in a file, and goes on from there."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import final

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay.fitting._history import History, new_histories, offsets_of
from jaxdelay.fitting._objective import Objective
from jaxdelay.fitting._search import Search
from jaxdelay.simulation import Study
from jaxdelay.store import Checkpoint, Job
from jaxdelay.tuning import stack, take

# After a write that takes longer than this, some steps are not written.
_SLOW_SECONDS = 1.0
# The time without a write is then so many times as long as the write.
_PAUSE = 10.0
# So many steps are taken again to tell whether a store in doubt is this fit's.
_REPLAYED = 5


def checkpoint_for(
    path: Path, objective: Objective, search: Search, example: PyTree, settings: dict[str, PyTree]
) -> Checkpoint:
    """The store of a fit, whose loss gets data like `example`."""
    problem, validation, study = objective.problem, objective.validation, Study(is_reference=True)
    member, origin = take(problem.members, 0), problem.origin
    key, repeats, is_shared = objective.noise
    settings = settings | {"key": key, "repeats": repeats, "share_noise": is_shared}
    settings["validate_every"] = None if validation is None else validation.every
    settings["held-out data"] = None if validation is None else jax.tree.leaves(validation.data)

    def values(offsets: PyTree) -> PyTree:
        found = [
            problem.values(offsets, take(problem.members, i)) for i in range(len(problem.nets))
        ]
        return [{name: _traced(value) for name, value in item.items()} for item in found]

    programs = {
        "free": study.trace(values, origin),
        "apply": study.trace(lambda *args: _traced(problem.build(*args)), origin, member),
        **search.programs(study, member, take(example, 0)),
    }
    if validation is not None:
        held_out = np.uint32(0), member, origin, take(validation.data, 0)
        programs["validation"] = study.trace(objective.held_out, *held_out)
    return Checkpoint(path, "fit", Job(problem.nets, settings, {}, programs))


def _traced(tree: PyTree) -> list[jax.Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.core.Tracer)]


@final
class Progress:
    """Without a checkpoint it only counts.

    Attributes:
        steps: The number of steps that are done.
    """

    def __init__(
        self,
        checkpoint: Checkpoint | None,
        objective: Objective,
        search: Search,
        histories: list[History],
    ) -> None:
        self._checkpoint, self._objective, self._search = checkpoint, objective, search
        self._histories, self._max_delays = histories, objective.problem.budget.max_delays
        self.steps, self._written, self._due = 0, 0, 0.0

    def resume(self, steps: int, batch: Callable[[int], PyTree]) -> PyTree:
        """Puts any stored progress into the histories, and returns the state of the search."""
        checkpoint, state = self._checkpoint, self._search.start(offsets_of(self._histories))
        if checkpoint is None or (data := checkpoint.read()) is None or data["steps"] == 0:
            self._write(state)
            return state
        if data["steps"] > steps:
            raise ValueError(
                f"{checkpoint.path} is at step {data['steps']}, but `steps` is {steps}. "
                "Raise `steps`, or pass another `store`."
            )
        self._max_delays.update(data["room"])
        # Ctrl-C must not return the progress of a store that has yet to prove itself.
        stored = new_histories(self._objective)
        try:
            for history, kept in zip(stored, data["tracks"], strict=True):
                history.restore(kept)
            state = self._search.restored(state, data["optimizer"])
        except ValueError:
            raise checkpoint.mismatch() from None
        if checkpoint.is_in_doubt:
            self._confirm(checkpoint, stored, data["steps"], batch)
        self._histories[:] = stored
        self.steps = self._written = data["steps"]
        return state

    def advance(self, state: PyTree) -> None:
        """Notes a step that has left the search in `state`."""
        self.steps += 1
        if time.monotonic() >= self._due:
            self._write(state)

    def flush(self, state: PyTree) -> None:
        """Writes what `advance` has put off."""
        if self._written < self.steps:
            self._write(state)

    def _confirm(
        self,
        checkpoint: Checkpoint,
        stored: list[History],
        steps: int,
        batch: Callable[[int], PyTree],
    ) -> None:
        """Takes the first steps again, which tests the optimizer, and evaluates the last."""
        objective, search, first = self._objective, self._search, range(min(steps, _REPLAYED))
        try:
            batches = {step: batch(step) for step in sorted({*first, steps - 1})}
        except StopIteration:
            raise checkpoint.mismatch() from None
        evaluate = objective.compiled(objective.training)
        sound = [i for i, history in enumerate(stored) if history.fault is None]

        def results(histories: list[History], last: list[float], held_out: list[float]) -> list:
            early = [loss for history in histories for loss in history.losses[:_REPLAYED]]
            moved = jax.tree.leaves(offsets_of(histories)) if steps <= _REPLAYED else []
            return [np.array(early), np.array(last)[sound], np.array(held_out), *moved]

        def again(nudge: float) -> list[np.ndarray]:
            histories = new_histories(objective)
            held_out: list[float] = []
            for history in histories:
                history.offsets = jax.tree.map(lambda x: x + nudge, history.offsets)
            if objective.validation is not None:
                held_out = objective.validated(offsets_of(histories)).loss.tolist()
            state = search.start(offsets_of(histories))
            for step in first:
                state = search.step(step, batches[step], state, histories)
            good = jax.tree.map(lambda x: x + nudge, stack([item.good for item in stored]))
            return results(histories, evaluate(steps - 1, good, batches[steps - 1]).loss, held_out)

        held_out = [history.validation[0] for history in stored if history.validation]
        checkpoint.confirm(results(stored, [item.losses[-1] for item in stored], held_out), again)

    def _write(self, state: PyTree) -> None:
        if self._checkpoint is None:
            return
        start = time.monotonic()
        data = {
            "steps": self.steps,
            "room": self._max_delays,
            "tracks": [history.stored() for history in self._histories],
            "optimizer": self._search.arrays(state),
        }
        self._checkpoint.write(data)
        taken, self._written = time.monotonic() - start, self.steps
        self._due = start + taken * (1 + _PAUSE) if taken > _SLOW_SECONDS else 0.0

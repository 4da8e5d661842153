"""Keeps the progress of a fit in a file, and goes on from there."""

import time
from typing import Any, final

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from jaxdelay.fitting._problem import Problem
from jaxdelay.fitting._track import Track
from jaxdelay.store._checkpoint import Checkpoint

# A write that takes longer than this is followed by so many times as long without one.
_SLOW_SECONDS, _PAUSE = 1.0, 10.0


@final
class Progress:
    """Without a checkpoint it does nothing.

    Attributes:
        steps: The number of steps that are done.
    """

    def __init__(
        self, checkpoint: Checkpoint | None, problem: Problem, tracks: list[Track]
    ) -> None:
        self._checkpoint, self._problem, self._tracks = checkpoint, problem, tracks
        self.steps, self._written, self._due = 0, 0, 0.0

    def resume(self, state: PyTree, steps: int) -> PyTree:
        """Puts the stored progress into the tracks, and returns the optimizer's state."""
        if self._checkpoint is None:
            return state
        if (data := self._checkpoint.read()) is None:
            self._write(state)
            return state
        if data["steps"] > steps:
            raise ValueError(
                f"{self._checkpoint.path} is at step {data['steps']}, but `steps` is {steps}. "
                "Raise `steps`, or pass another `store`."
            )
        self.steps = self._written = data["steps"]
        self._problem.room.update(data["room"])
        for track, history in zip(self._tracks, data["tracks"], strict=True):
            track.restore(history)
        return jax.tree.unflatten(jax.tree.structure(state), data["optimizer"])

    def advance(self, state: PyTree) -> None:
        """Notes a step that has left the optimizer in `state`."""
        self.steps += 1
        if time.monotonic() >= self._due:
            self._write(state)

    def flush(self, state: PyTree) -> None:
        """Writes what `advance` has put off."""
        if self._written < self.steps:
            self._write(state)

    def _write(self, state: PyTree) -> None:
        if self._checkpoint is None:
            return
        start = time.monotonic()
        data: dict[str, Any] = {
            "steps": self.steps,
            "room": self._problem.room,
            "tracks": [track.history() for track in self._tracks],
            "optimizer": list(map(jnp.asarray, jax.tree.leaves(state))),
        }
        self._checkpoint.write(data)
        taken, self._written = time.monotonic() - start, self.steps
        self._due = start + taken * (1 + _PAUSE) if taken > _SLOW_SECONDS else 0.0

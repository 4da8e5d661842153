"""The loop over the steps of a fit."""

import warnings
from collections.abc import Callable
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import progress_bar
from jaxdelay.fitting._descent import Descent, Outcome
from jaxdelay.fitting._faults import Fault, find_fault, probe_for
from jaxdelay.fitting._problem import Offsets, Problem, stack, take
from jaxdelay.fitting._progress import Progress
from jaxdelay.fitting._result import Fit, Status
from jaxdelay.fitting._room import Room
from jaxdelay.fitting._track import Track
from jaxdelay.store._checkpoint import Checkpoint


@final
class Loop:
    """Moves all networks of a fit at once. One that has failed stands still beside the others.

    Attributes:
        tracks: The history of each network.
    """

    def __init__(self, problem: Problem, descent: Descent, checkpoint: Checkpoint | None) -> None:
        self._problem, self._descent, self._room = problem, descent, Room(problem)
        self.tracks = [
            Track(problem, index, is_validated=descent.validation is not None)
            for index in range(len(problem.first))
        ]
        self._progress = Progress(checkpoint, problem, self.tracks)

    def run(
        self,
        steps: int,
        batch: Callable[[int], PyTree],
        stops: Callable[[list[Fit]], bool] | None,
        *,
        shows_bar: bool,
    ) -> Status:
        """Goes on until `steps` are done, `batch` has no more data, or `stops` says so."""

        def is_told_to_stop() -> bool:
            if stops is None or not self._running():
                return False
            return stops([track.result() for track in self.tracks])

        progress = self._progress
        state = progress.resume(self._descent.start(self._offsets()), steps)
        with progress_bar("fit", steps, "step", shown=shows_bar, done=progress.steps) as bar:
            if progress.steps == 0:
                self._validate()
            is_stopped = progress.steps > 0 and is_told_to_stop()
            while not is_stopped and progress.steps < steps and self._running():
                try:
                    data = batch(progress.steps)
                except StopIteration:
                    is_stopped = True
                    break
                state = self._step(progress.steps, data, state)
                if progress.steps == 0:
                    self._warn_of_an_idle_mesh()
                if self._is_validated_after(progress.steps + 1):
                    self._validate()
                progress.advance(state)
                bar.set_postfix(loss=min(track.losses[-1] for track in self.tracks), refresh=False)
                bar.update()
                is_stopped = is_told_to_stop()
            progress.flush(state)
            # This one is not stored, since a fit that goes on from here would not have it.
            if not self._is_validated_after(progress.steps):
                self._validate()
        return "stopped" if is_stopped else "finished"

    def _running(self) -> dict[int, Track]:
        return {i: track for i, track in enumerate(self.tracks) if track.status == "running"}

    def _offsets(self) -> Offsets:
        return stack([track.offsets for track in self.tracks])

    def _step(self, step: int, data: PyTree, state: PyTree) -> PyTree:
        """Moves each network whose gradient is sound, and returns the optimizer's next state."""
        stacked, next_state = self._descent.step(step, self._offsets(), state, data)
        outcomes = {index: take(stacked, index) for index in self._running()}
        moved = np.zeros(len(self.tracks), bool)
        for index, fault in self._faults(step, data, state, outcomes).items():
            track, outcome = self.tracks[index], outcomes[index]
            if fault is not None:
                track.skip(outcome, fault)
                continue
            track.record(outcome)
            if reason := self._refusal(index, outcome):
                words = f"Step {step} leads to values that cannot be simulated. {reason}"
                track.fail(("out-of-range", words))
                continue
            track.offsets, moved[index] = outcome.after, True
            if self._room.grow(outcome.longest):
                self._descent.retrace()
        if moved.all():
            return next_state
        return jax.tree.map(
            lambda new, old: jnp.where(moved.reshape(-1, *[1] * (new.ndim - 1)), new, old),
            next_state,
            state,
        )

    def _faults(
        self, step: int, data: PyTree, state: PyTree, outcomes: dict[int, Outcome]
    ) -> dict[int, Fault | None]:
        """Judges the outcomes. Gradients in doubt cost two more evaluations of the step."""
        probes = {}
        # With spikes the loss is a staircase, on which a short move proves nothing.
        if not any(item._is_spiking for item in self._problem.first[0].populations.values()):
            for index, track in self._running().items():
                if probe := probe_for(outcomes[index], track.offsets, track.largest):
                    probes[index] = probe
        nearby = []
        if probes:
            moves = stack([probes.get(i, self._problem.origin) for i in range(len(self.tracks))])
            ends = (jax.tree.map(shift, self._offsets(), moves) for shift in (np.add, np.subtract))
            nearby = [self._descent.step(step, end, state, data)[0].loss for end in ends]
        return {
            index: find_fault(step, outcome, probes.get(index), [side[index] for side in nearby])
            for index, outcome in outcomes.items()
        }

    def _refusal(self, index: int, outcome: Outcome) -> str | None:
        """Why a network cannot go where the optimizer would take it, if it cannot."""
        if not (outcome.is_legal and self._room.allows(outcome.longest)):
            return "Look for a negative delay or noise, or a speed near 0."
        return self._problem.refusal(outcome.after, index)

    def _is_validated_after(self, steps: int) -> bool:
        validation = self._descent.validation
        return validation is not None and steps % validation.every == 0

    def _validate(self) -> None:
        if self._descent.validation is not None and self._running():
            losses = self._descent.validate(self._offsets(), self._descent.validation.data)
            for index, track in self._running().items():
                track.validated(losses[index])

    def _warn_of_an_idle_mesh(self) -> None:
        if self._descent.sharing is not None and not self._descent.sharing.was_used:
            warnings.warn(
                "`mesh` has no batch to share out, so the fit is no faster for it. Pass a list of "
                "networks or `repeats`, or have the loss call `simulate` under `jax.vmap`.",
                stacklevel=4,
            )

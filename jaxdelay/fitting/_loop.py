"""The loop over the steps of a fit."""

import warnings
from collections.abc import Callable
from typing import final

from jaxtyping import PyTree

from jaxdelay._base import progress_bar
from jaxdelay.fitting._history import new_histories, offsets_of, running
from jaxdelay.fitting._objective import Objective
from jaxdelay.fitting._progress import Progress
from jaxdelay.fitting._result import Fit, Status
from jaxdelay.fitting._search import Search
from jaxdelay.store import Checkpoint


@final
class Loop:
    """Moves all networks of a fit at once. One that has failed stands still beside the others.

    Attributes:
        histories: What has happened to each network.
    """

    def __init__(self, objective: Objective, search: Search, checkpoint: Checkpoint | None) -> None:
        self._objective, self._search = objective, search
        self.histories = new_histories(objective)
        self._progress = Progress(checkpoint, objective, search, self.histories)

    def run(
        self,
        steps: int,
        batch: Callable[[int], PyTree],
        stops: Callable[[list[Fit]], bool] | None,
        *,
        shows_bar: bool,
    ) -> Status:
        """Goes on until `steps` are done, `batch` has no more data, or `stops` says so."""
        progress, histories = self._progress, self.histories

        def is_told_to_stop() -> bool:
            if stops is None or not running(histories):
                return False
            return stops([history.result() for history in histories])

        state = progress.resume(steps, batch)
        with progress_bar("fit", steps, "step", shown=shows_bar, done=progress.steps) as bar:
            if progress.steps == 0:
                self._validate()
            is_stopped = progress.steps > 0 and is_told_to_stop()
            while not is_stopped and progress.steps < steps and running(histories):
                try:
                    data = batch(progress.steps)
                except StopIteration:
                    is_stopped = True
                    break
                state = self._search.step(progress.steps, data, state, histories)
                if progress.steps == 0:
                    self._warn_of_an_idle_mesh()
                if self._is_validated_after(progress.steps + 1):
                    self._validate()
                progress.advance(state)
                lowest = min(history.losses[-1] for history in histories)
                bar.set_postfix(loss=lowest, refresh=False)
                bar.update()
                is_stopped = is_told_to_stop()
            progress.flush(state)
            # This one is not stored, since a fit that goes on from here would not have it.
            if not self._is_validated_after(progress.steps):
                self._validate()
        return "stopped" if is_stopped else "finished"

    def _is_validated_after(self, steps: int) -> bool:
        validation = self._objective.validation
        return validation is not None and steps % validation.every == 0

    def _validate(self) -> None:
        if self._objective.validation is not None and running(self.histories):
            found = self._objective.validated(offsets_of(self.histories))
            for index, history in running(self.histories).items():
                history.validated(found.of(index))

    def _warn_of_an_idle_mesh(self) -> None:
        if self._objective.sharing is not None and not self._objective.sharing.was_used:
            warnings.warn(
                "`mesh` has no batch to share out, so the fit is no faster for it. Pass a list of "
                "networks or `repeats`, or have the loss call `simulate` under `jax.vmap`.",
                stacklevel=4,
            )

"""The loop over the steps of a fit."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxdelay import _tuning as tuning
from jaxdelay._spreading import check_mesh
from jaxdelay.fitting._advice import concerns
from jaxdelay.fitting._data import as_data, batches
from jaxdelay.fitting._descent import Descent, Noise
from jaxdelay.fitting._problem import Problem, stack, take
from jaxdelay.fitting._progress import Progress
from jaxdelay.fitting._result import Fit, Status
from jaxdelay.fitting._room import Room
from jaxdelay.fitting._track import Track
from jaxdelay.network import Network
from jaxdelay.network._initial import as_key
from jaxdelay.store._atomic import as_path
from jaxdelay.store._checkpoint import Checkpoint
from jaxdelay.store._job import describe


def fit(
    loss: Callable[..., Any],
    net: Network | Sequence[Network],
    free: Mapping[str, Any] | Sequence[str],
    *,
    optimizer: Any = None,
    steps: int = 200,
    key: PRNGKeyArray | None = None,
    apply: tuning.Apply | None = None,
    repeats: int | None = None,
    share_noise: bool = False,
    data: Any = None,
    batch_size: int | None = None,
    validation: Any = None,
    validate_every: int = 10,
    callback: Callable[[Any], Any] | None = None,
    mesh: jax.sharding.Mesh | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Any:
    """Lowers `loss(net, key)` by gradient descent on some of the parameters.

    A step whose loss or gradient is not finite, or whose gradient explodes, is skipped. After three
    in a row the fit ends at the last good network, with a warning that says what to change. An
    interrupt returns the progress so far. `max_delay` is raised as the fitted delays need it.

    Args:
        loss: A function that JAX can differentiate. It returns a number, or the pair
            `(number, {name: metric})`.
        net: The network to start from. A list of networks that differ only in their numbers,
            such as several starts or subjects, is fitted side by side, each on its own.
        free: `{name: constraint}`, with `Positive`, `Interval` or `Unbounded`.
        optimizer: An Optax optimizer, or one for each name in a dict. By default
            `optax.adam(0.05)`.
        steps: The number of steps.
        key: The source of a fresh key for each step. Without it `loss` gets `None`.
        apply: `apply(net, values)` returns the network for the loss. With it, names that the
            network does not know are quantities of your own; the others are already set.
        repeats: The number of noise paths over which each step averages the loss.
        share_noise: Gives every step the same noise, as `optax.lbfgs()` needs.
        data: Arrays for `loss(net, key, data)`, or an iterator that yields them for each step.
            With a list of networks, a list with an entry for each.
        batch_size: Hands each step this many examples from the first axis of `data`, shuffled.
        validation: A function of `(net, key)`, or held-out data for `loss`. It picks `Fit.best`.
        validate_every: The number of steps between validations.
        callback: Gets the result so far after each step, and returns True to stop.
        mesh: Devices that share the networks of a list, the `repeats`, or the runs that `loss`
            makes under `jax.vmap`. With several processes, each makes the same call and gets all
            results.
        store: A file that holds the progress after each step. The same call goes on where an
            earlier one was killed, and one with more `steps` where it ended.
        progress: Shows a progress bar.

    Returns:
        A `Fit`, or for a list of networks a list of them.
    """
    loss, key = tuning.taking_key("loss", loss, data=data is not None), as_key(key)
    steps = tuning.as_count("steps", steps, minimum=0)
    validate_every = tuning.as_count("validate_every", validate_every)
    noise = Noise(key, tuning.as_repeats(repeats, key), share_noise)
    if not (callback is None or callable(callback)):
        raise TypeError(f"`callback` is {callback!r}. Pass a function of the fit so far.")
    nets: list[Any] = list(net) if isinstance(net, list | tuple) and net else [net]
    count = len(nets) if isinstance(net, list | tuple) else None
    path = None if store is None else as_path("store", store)
    checkpoint = None
    if path is not None:
        job = describe(
            loss=loss,
            net=net,
            free=free,
            optimizer=optimizer,
            key=key,
            apply=apply,
            repeats=repeats,
            share_noise=bool(share_noise),
            data="iterator" if isinstance(data, Iterator) else data,
            batch_size=batch_size,
            validation=validation,
            validate_every=None if validation is None else validate_every,
        )
        checkpoint = Checkpoint(path, "fit", job)
    problem = Problem(nets, free, apply)
    check_mesh(mesh, nets[0], store)
    batch = batches(data, batch_size, key, count)
    score, held_out = _as_validation(validation, loss, count, has_data=data is not None)
    room, descent = Room(problem), Descent(problem, loss, score, optimizer, noise, mesh)
    _warn_of_stuck_entries(problem)
    tracks = [Track(problem, i, is_validated=validation is not None) for i in range(len(nets))]

    def validate() -> None:
        if validation is not None and (running := _running(tracks)):
            losses = descent.validate(stack([track.offsets for track in tracks]), held_out)
            for index, track in running.items():
                track.validated(losses[index])

    def is_stopped() -> bool:
        if callback is None or not _running(tracks):
            return False
        so_far = [track.result() for track in tracks]
        return _is_true(callback(so_far if count else so_far[0]))

    status: Status = "finished"
    kept = Progress(checkpoint, problem, tracks)
    try:
        state = kept.resume(descent.start(stack([track.offsets for track in tracks])), steps)
        for _ in range(kept.steps if isinstance(data, Iterator) else 0):
            next(data, None)
        with tuning.progress_bar("fit", steps, "step", shown=progress, done=kept.steps) as bar:
            if not kept.steps:
                validate()
            elif is_stopped():
                status = "stopped"
            while status == "finished" and kept.steps < steps and _running(tracks):
                try:
                    examples = batch(kept.steps)
                except StopIteration:
                    status = "stopped"
                    break
                state = _take_step(kept.steps, examples, state, descent, room, tracks)
                if (kept.steps + 1) % validate_every == 0:
                    validate()
                kept.advance(state)
                bar.set_postfix(loss=min(track.losses[-1] for track in tracks), refresh=False)
                bar.update()
                status = "stopped" if is_stopped() else status
            kept.flush(state)
            if max(len(track.losses) for track in tracks) % validate_every:
                validate()
    except KeyboardInterrupt:
        status = "interrupted"
    results = _conclude(tracks, status, key)
    return results if count else results[0]


def _running(tracks: list[Track]) -> dict[int, Track]:
    return {index: track for index, track in enumerate(tracks) if track.status == "running"}


def _take_step(
    step: int, data: Any, state: PyTree, descent: Descent, room: Room, tracks: list[Track]
) -> PyTree:
    """Moves each network whose gradient is sound, and returns the optimizer's next state."""
    offsets, running = stack([track.offsets for track in tracks]), _running(tracks)
    stacked, next_state = descent.step(step, offsets, state, data)
    outcomes = {index: take(stacked, index) for index in running}
    probes = {index: track.probe(outcomes[index]) for index, track in running.items()}
    nearby = []
    if any(probes.values()):
        still = jax.tree.map(np.zeros_like, tracks[0].offsets)
        moves = stack([probes.get(index) or still for index in range(len(tracks))])
        ends = (jax.tree.map(shift, offsets, moves) for shift in (np.add, np.subtract))
        nearby = [descent.step(step, end, state, data)[0].loss for end in ends]

    moved = np.zeros(len(tracks), bool)
    for index, track in running.items():
        outcome = outcomes[index]
        track.judge(outcome, probes[index], [losses[index] for losses in nearby])
        is_in_range = bool(outcome.is_legal) and room.allows(outcome.longest)
        moved[index] = track.record(outcome, is_in_range=is_in_range)
        if moved[index] and room.grow(outcome.longest):
            descent.retrace()
    if moved.all():
        return next_state
    return jax.tree.map(
        lambda new, old: jnp.where(moved.reshape(-1, *[1] * (new.ndim - 1)), new, old),
        next_state,
        state,
    )


def _as_validation(
    validation: Any, loss: Callable[..., Any], count: int | None, *, has_data: bool
) -> tuple[Callable[..., Any], PyTree]:
    """The function that validates, and its data."""
    if validation is None:
        return loss, None
    if callable(validation) or not has_data:
        return tuning.taking_key("validation", validation), None
    return loss, jax.device_put(as_data("validation", validation, count))


def _is_true(answer: Any) -> bool:
    """Only True stops a fit, not whatever else a callback's last call happens to return."""
    is_flag = isinstance(answer, bool) or getattr(answer, "dtype", None) == np.bool_
    return is_flag and bool(np.all(answer))


def _warn_of_stuck_entries(problem: Problem) -> None:
    for name in problem.origin:
        if stuck := max(quantities[name].stuck for quantities in problem.quantities):
            warnings.warn(
                f"{stuck} entries of {name!r} start at 0, where `Positive` keeps them. Give them a "
                "`start` above 0 to fit them, or leave them out with `mask`.",
                stacklevel=3,
            )


def _conclude(tracks: list[Track], status: Status, key: PRNGKeyArray | None) -> list[Fit]:
    results = []
    for index, track in enumerate(tracks):
        track.end(status)
        result = track.result()
        if message := " ".join(concerns(track, result.network, key)):
            which = f"Network {index}: " if len(tracks) > 1 else ""
            warnings.warn(which + message, RuntimeWarning, stacklevel=3)
            result = dataclasses.replace(result, message=message)
        results.append(result)
    return results

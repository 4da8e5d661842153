"""`fit`: its arguments, and its warnings."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxdelay import tuning
from jaxdelay._base import as_count, as_path, plain_refusals
from jaxdelay.fitting._advice import concerns
from jaxdelay.fitting._constraints import Free
from jaxdelay.fitting._data import as_data, batches
from jaxdelay.fitting._descent import Descent
from jaxdelay.fitting._evolution import CMAES, Evolution
from jaxdelay.fitting._history import History
from jaxdelay.fitting._loop import Loop
from jaxdelay.fitting._objective import Loss, Noise, Objective, Schedule, Validation
from jaxdelay.fitting._problem import Problem
from jaxdelay.fitting._progress import checkpoint_for
from jaxdelay.fitting._result import Fit, Status
from jaxdelay.fitting._search import Search
from jaxdelay.network import Network, as_key

if TYPE_CHECKING:
    from optax import GradientTransformation as Optax


def fit(
    loss: Loss,
    net: Network | Sequence[Network],
    free: Free,
    *,
    optimizer: "Optax | Mapping[str, Optax] | CMAES | None" = None,
    steps: int = 200,
    key: PRNGKeyArray | None = None,
    apply: tuning.Apply | None = None,
    repeats: int | None = None,
    share_noise: bool = False,
    data: PyTree = None,
    batch_size: int | None = None,
    validation: Loss | PyTree = None,
    validate_every: int = 10,
    schedule: Schedule | None = None,
    callback: Callable[[PyTree], object] | None = None,
    mesh: jax.sharding.Mesh | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Fit | list[Fit]:
    """Lowers `loss(net, key)` by moving some of the parameters, along the gradient or by CMA-ES.

    A step is skipped if a run diverges, if its loss or gradient is not finite, or if its gradient
    explodes. After three in a row the fit ends at the last good network, with a warning that says
    what to change. An interrupt returns the progress so far. `max_delay` is raised as the fitted
    delays need it.

    Args:
        loss: A function that JAX can trace. It returns a number, or the pair
            `(number, {name: metric})`.
        net: The network to start from. A list of networks that differ only in their numbers,
            such as several starts or subjects, is fitted side by side, each on its own.
        free: `{name: constraint}`, with `Positive`, `Interval` or `Unbounded`.
        optimizer: An Optax optimizer, or one for each name in a dict, or `CMAES()`, which needs
            no gradient. By default `optax.adam(0.05)`.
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
            It gets the network in `equinox.nn.inference_mode`, so without dropout.
        validate_every: The number of steps between validations.
        schedule: `{name: function of the step}` for parameters that are not free, such as
            `gradient_width`. Validation and the result have the network's own values.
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
    steps = as_count("steps", steps, minimum=0)
    validate_every = as_count("validate_every", validate_every)
    noise = Noise(key, tuning.as_repeats(repeats, key), bool(share_noise))
    if callback is not None:
        tuning.check_function("callback", callback, ["fit"])
    nets: list = list(net) if isinstance(net, list | tuple) and net else [net]
    count = len(nets) if isinstance(net, list | tuple) else None

    def as_given(fits: list[Fit]) -> Fit | list[Fit]:
        return fits[0] if count is None else fits

    path = None if store is None else as_path("store", store)
    problem = Problem(nets, free, apply)
    tuning.check_mesh(mesh, nets, store)
    batch = batches(data, batch_size, noise, count)
    held_out = _as_validation(validation, validate_every, loss, count, has_data=data is not None)
    objective = Objective(
        problem,
        loss,
        noise,
        validation=held_out,
        schedule=_as_schedule(schedule, problem),
        mesh=mesh,
        population=optimizer._population(problem) if isinstance(optimizer, CMAES) else 1,
    )
    search: Search = (
        Evolution(objective, optimizer)
        if isinstance(optimizer, CMAES)
        else Descent(objective, optimizer)
    )
    checkpoint = None
    if path is not None:
        try:
            example = batch(0)
        except StopIteration:
            raise ValueError("`data` yields nothing. Pass an iterator at its start.") from None
        arrays = (
            None if isinstance(data, Iterator) else jax.tree.leaves(as_data("data", data, count))
        )
        settings = {"data": arrays, "batch_size": batch_size}
        checkpoint = checkpoint_for(path, objective, search, example, settings)
    loop = Loop(objective, search, checkpoint)
    _warn_of_stuck_entries(problem)
    stops = None if callback is None else lambda fits: _is_true(callback(as_given(fits)))
    try:
        with plain_refusals():
            status = loop.run(steps, batch, stops, shows_bar=progress)
    except KeyboardInterrupt:
        status = "interrupted"
    return as_given(_conclude(loop.histories, status, key))


def _as_validation(
    validation: Loss | PyTree, every: int, loss: Loss, count: int | None, *, has_data: bool
) -> Validation | None:
    if validation is None:
        return None
    if callable(validation) or not has_data:
        return Validation(tuning.taking_key("validation", validation), None, every)
    return Validation(loss, jax.device_put(as_data("validation", validation, count)), every)


def _as_schedule(schedule: Schedule | None, problem: Problem) -> Schedule:
    if not isinstance(schedule, Mapping | None):
        raise TypeError("`schedule` needs names. Pass `{name: function of the step}`.")
    freed = [quantity.place for quantity in problem.quantities[0].values()]
    for name, function in (schedule or {}).items():
        tuning.check_function(f"schedule[{name!r}]", function, ["step"])
        if tuning.locate(problem.first[0], name, None) in freed:
            raise ValueError(f"{name!r} is in both `free` and `schedule`. Keep it in one.")
        problem.first[0].set({name: function(0)})
    return schedule or {}


def _is_true(answer: PyTree) -> bool:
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


def _conclude(histories: list[History], status: Status, key: PRNGKeyArray | None) -> list[Fit]:
    results = []
    for index, history in enumerate(histories):
        history.end(status)
        result = history.result()
        if message := " ".join(concerns(history, result.network, key)):
            which = f"Network {index}: " if len(histories) > 1 else ""
            warnings.warn(which + message, RuntimeWarning, stacklevel=3)
            result = dataclasses.replace(result, message=message)
        results.append(result)
    return results

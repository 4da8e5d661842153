"""The loop over the batches of a sweep."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree

from jaxdelay import tuning
from jaxdelay._base import as_count, as_path, progress_bar
from jaxdelay.network import as_key
from jaxdelay.sweeping import _survey as survey
from jaxdelay.sweeping._collect import InMemory, InStore, Tally, check_results_fit
from jaxdelay.sweeping._measures import Scoring, labelled
from jaxdelay.sweeping._runs import Runs
from jaxdelay.sweeping._space import Cohort, Columns, Space

if TYPE_CHECKING:
    import xarray as xr


def sweep(
    fn: Callable[..., PyTree],
    net: Cohort,
    grid: Columns | None = None,
    *,
    points: Columns | None = None,
    repeats: int | None = None,
    key: PRNGKeyArray | None = None,
    apply: tuning.Apply | None = None,
    share_noise: bool = False,
    data: Mapping[str, PyTree] | Sequence[PyTree] | None = None,
    score: Callable[[PyTree, PyTree], PyTree] | None = None,
    batch_size: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> "xr.DataArray | xr.Dataset":
    """Evaluates `fn(net, key)` at many values of the parameters, in compiled batches.

    Every value is checked first, and `max_delay` is raised to cover every point. Where a run
    diverges, all results of `fn` are NaN, and one warning counts such places.

    Args:
        fn: A function that JAX can trace. It returns an array, a recording, or a dict of those.
        net: The network, which supplies whatever is not swept. A dict or a list of networks, such
            as subjects or lesions, adds a dimension `network`. Those of one shape compile once.
        grid: `{name: values}`, of which all combinations are run. The first axis of `values` is
            swept, so [value, node] tries several sets of per-node values.
        points: `{name: [point, ...]}`, values that vary together along a dimension `point`.
        repeats: How often to run each point with other noise, along a dimension `repeat`.
        key: The source of a key for each point and repeat. Without it `fn` gets `None`.
        apply: `apply(net, values)` returns the network for one point. With it, names that the
            network does not know are quantities of your own; the others are already set.
        share_noise: Gives all points, and all networks, the same noise. Repeats still differ.
        data: A dict or a list with the arrays of each subject, for `score`.
        score: `score(result, data)` compares what `fn` returned with one subject's data. Its
            results are kept in place of those of `fn`, along a dimension `subject`.
        batch_size: The number of runs at once, by default as many as suit the device and fit in
            its memory. It changes no noise.
        mesh: Devices that share each batch. With several processes, each makes the same call and
            gets the whole result.
        store: A netCDF file for the results, which need not fit in memory. They go to the disk
            batch by batch, and the same call goes on where an earlier one was killed.
        progress: Shows a progress bar.

    Returns:
        An `xarray.DataArray` over `network`, the grid, `point`, `repeat`, `subject` and the axes
        of what `fn` returns. If that is a dict, an `xarray.Dataset`.
    """
    path = None if store is None else as_path("store", store)
    fn, key = tuning.taking_key("fn", fn), as_key(key)
    batch_size = None if batch_size is None else as_count("batch_size", batch_size)
    space = Space(net, grid, points, tuning.as_repeats(repeats, key), apply)
    tuning.check_mesh(mesh, space.nets, store)
    options = key, bool(share_noise), Scoring.of(score, data), mesh
    if space.points > survey.points_at_once(space, space.nets[0]):
        # Checking so many points takes a while, so results that cannot fit are refused before it.
        check_results_fit(space.runs, Runs(fn, space, {}, *options).outputs, path)
    runs = Runs(fn, space, survey.max_delays(space), *options)
    results = InMemory(space, runs) if path is None else InStore(space, runs, path)

    if isinstance(results, InStore) and results.is_in_doubt:
        results.check(*runs.compile(0, batch_size, results.tally.batch_size))
    with progress_bar("sweep", space.runs, "run", shown=progress, done=results.tally.done) as bar:
        while (done := results.tally.done) < space.runs:
            network = done // space.runs_per_network
            end = (network + 1) * space.runs_per_network
            evaluate, size = runs.compile(network, batch_size, results.tally.batch_size)
            for first in range(done, end, size):
                results.add(evaluate(np.arange(first, min(first + size, end))), size)
                bar.update(results.tally.done - bar.n)

    arrays = results.arrays()
    if message := _concerns(space, results.tally):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return labelled(arrays, runs.layouts, space.sizes, space.coordinates())


def _concerns(space: Space, tally: Tally) -> str:
    def place(run: int) -> str:
        return space.describe(run // (space.repeats or 1))

    found = []
    if tally.diverged:
        found.append(
            f"{tally.diverged} of {space.runs} runs diverged, first at "
            f"{place(tally.first_diverged)}. Their results are NaN. If the model should be stable "
            "there, use a smaller `dt`."
        )
    if tally.undefined:
        found.append(
            f"{tally.undefined} of {space.runs} runs stayed finite but gave NaN, first at "
            f"{place(tally.first_undefined)}. The cause lies in `fn`, or in a monitor such as a "
            "`Bold` whose input is out of its range. Call `fn` on that network alone to learn more."
        )
    return " ".join(found)

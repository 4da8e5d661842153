"""The loop over the batches of a sweep."""

import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxdelay import tuning
from jaxdelay._base import as_count, check_mesh, progress_bar, spread
from jaxdelay.network import Network, as_key
from jaxdelay.store._atomic import as_path
from jaxdelay.store._job import describe
from jaxdelay.store._journal import Journal
from jaxdelay.sweeping import _measures as measures
from jaxdelay.sweeping._batches import compile_batch
from jaxdelay.sweeping._collect import InMemory, InStore, Tally
from jaxdelay.sweeping._space import Space


def sweep(
    fn: Callable[..., Any],
    net: Network,
    grid: Mapping[str, Any] | None = None,
    *,
    points: Mapping[str, Any] | None = None,
    repeats: int | None = None,
    key: PRNGKeyArray | None = None,
    apply: tuning.Apply | None = None,
    share_noise: bool = False,
    batch_size: int | None = None,
    mesh: jax.sharding.Mesh | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Any:
    """Evaluates `fn(net, key)` at many values of the parameters, in compiled batches.

    Every value is checked first, and `max_delay` is raised to cover every point. Results that are
    not finite become NaN, and are counted in one warning.

    Args:
        fn: A function that JAX can trace. It returns an array, a recording, or a dict of those.
        net: The network, which supplies whatever is not swept.
        grid: `{name: values}`, of which all combinations are run. The first axis of `values` is
            swept, so [value, node] tries several sets of per-node values.
        points: `{name: [point, ...]}`, values that vary together along a dimension `point`.
        repeats: How often to run each point with other noise, along a dimension `repeat`.
        key: The source of a key for each point and repeat. Without it `fn` gets `None`.
        apply: `apply(net, values)` returns the network for one point. With it, names that the
            network does not know are quantities of your own; the others are already set.
        share_noise: Gives all points the same noise. Repeats still differ.
        batch_size: The number of runs at once, by default as many as suit the device and fit in
            its memory. It changes no noise.
        mesh: Devices that share each batch. With several processes, each makes the same call and
            gets the whole result.
        store: A netCDF file for the results, which need not fit in memory. They go to the disk
            batch by batch, and the same call goes on where an earlier one was killed.
        progress: Shows a progress bar.

    Returns:
        An `xarray.DataArray` over the grid, `point`, `repeat` and the axes of what `fn` returns.
        If that is a dict, an `xarray.Dataset`.
    """
    path = None if store is None else as_path("store", store)
    fn, key = tuning.taking_key("fn", fn), as_key(key)
    tuning.check_network(net)
    check_mesh(mesh, net, store)
    repeats = tuning.as_repeats(repeats, key)
    batch_size = None if batch_size is None else as_count("batch_size", batch_size)
    space = Space(net, grid, points, apply)
    room = space.longest_delays()
    sizes, coords = dict(zip(space.axes, space.shape, strict=True)), space.coordinates()
    if repeats is not None:
        sizes["repeat"], coords["repeat"] = repeats, np.arange(repeats)
    runs = space.size * (repeats or 1)
    layouts: list[measures.Layout] = []

    def one_run(key: Any, values: dict[str, Any], point: Array, repeat: Array) -> list[Array]:
        key = tuning.noise_key(key, None if share_noise else point, repeat if repeats else None)
        result = fn(tuning.tuned(net, values, apply, room), key)
        arrays, layouts[:] = measures.split(result, coords)
        return arrays

    def arguments(first: int, size: int) -> tuple[Any, ...]:
        """Those of the batch that starts at run `first`. The last run pads the last batch."""
        point, repeat = np.divmod(
            np.minimum(np.arange(first, first + size), runs - 1), repeats or 1
        )
        return key, space.at(point), point.astype(np.uint32), repeat.astype(np.uint32)

    batched = jax.jit(spread(jax.vmap(one_run, (None, 0, 0, 0)), mesh))
    results: InMemory | InStore | None = None
    tally = Tally()
    if path is not None:
        job = describe(
            fn=fn,
            net=net,
            grid=[pair for pair in space.axes.items() if pair[0] != "point"],
            points=space.axes.get("point"),
            repeats=repeats,
            key=key,
            apply=apply,
            share_noise=bool(share_noise),
        )
        journal = Journal(path, "sweep", job)
        tally = Tally(**(journal.note or {}))
        outputs = batched.eval_shape(*arguments(0, 1))
        results = InStore(journal, outputs, layouts, sizes, coords)

    with progress_bar("sweep", runs, "run", shown=progress, done=tally.done) as bar:
        if tally.done < runs:
            program, size = compile_batch(
                lambda n: batched.lower(*arguments(0, n)), runs, batch_size, tally.batch_size, mesh
            )
            results = results or InMemory(runs, program.out_info)
            for first in range(tally.done, runs, size):
                count = min(size, runs - first)
                batch = [np.array(out)[:count] for out in program(*arguments(first, size))]
                tally = tally.after(batch, size)
                results.add(batch, tally)
                bar.update(count)

    assert results is not None
    arrays = results.arrays()
    if tally.diverged:
        warnings.warn(
            f"{tally.diverged} of {runs} runs diverged or gave results that are not finite, first "
            f"at {space.describe(tally.first_diverged // (repeats or 1))}. Those results are "
            "NaN. If the model should be stable there, use a smaller `dt`.",
            RuntimeWarning,
            stacklevel=2,
        )
    return measures.labelled(arrays, layouts, sizes, coords)

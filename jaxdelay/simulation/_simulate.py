"""Runs a network."""

import functools
import os
from collections.abc import Mapping
from typing import get_args

import jax
import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from jaxdelay._base import (
    as_time,
    assembled,
    check_fits,
    is_traced,
    replace,
    whole_steps,
)
from jaxdelay.engines import (
    EngineName,
    Feeds,
    Job,
    Prepared,
    Span,
    is_differentiated,
    is_tracing,
    prepare,
    with_resting_inputs,
)
from jaxdelay.lowering import lower, with_spikes_passed, with_weights_noted, with_weights_on_device
from jaxdelay.monitors import Spikes
from jaxdelay.network import (
    Network,
    State,
    Watch,
    as_key,
    code_of,
    fitted_state,
    initial_state,
    record_needs,
    state_needs,
    with_wiring_noted,
)
from jaxdelay.partition import prepare_on_one_device
from jaxdelay.simulation import _checks as checks
from jaxdelay.simulation._divergence import report_divergence
from jaxdelay.simulation._in_flight import for_engine, from_engine, outlined
from jaxdelay.simulation._pieces import Course, in_pieces
from jaxdelay.simulation._results import Run, recording
from jaxdelay.simulation._studies import current_study, marked


def simulate(
    net: Network,
    duration: float,
    *,
    key: PRNGKeyArray | None = None,
    state: State | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    draws: Mapping[str, ArrayLike] | None = None,
    transient: float = 0.0,
    gradient_horizon: float | None = None,
    engine: EngineName = "auto",
    store: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Run:
    """Runs a network. The call works under `jit`, `vmap` and `grad`.

    Args:
        net: The network.
        duration: How long to run and record, in ms.
        key: Draws the noise, in place of the state's key, and without `state` the initial values.
        state: Where to start, by default `net.init(key=key)`.
        inputs: `{name: [step, node]}` to add to inputs or to the derivatives of variables, or
            spike counts under the name of a source. Row 0 belongs to the first step of this call,
            transient included.
        draws: `{variable: [step, node]}` of standard normal numbers, in place of the key's.
        transient: How long to run before `duration` without recording, in ms.
        gradient_horizon: Cuts the backward path through the dynamics every so many ms, which
            gives a biased but bounded gradient of a chaotic run. The run itself does not change.
        engine: `"fused"` for generated kernels, or `"xla"` for plain JAX, which forward-mode
            derivatives and Hessians need. `"auto"` takes fused where it can.
        store: A netCDF file for the records, which need not fit in memory. They go to the disk as
            they come, and the same call goes on where an earlier one was killed.
        progress: Shows a progress bar, unless the run is traced. Without a `store`, an interrupt
            then returns the run so far.

    Returns:
        The monitors' recordings and the final state.
    """
    if not isinstance(net, Network):
        raise TypeError(f"`net` is a {type(net).__name__}. Pass a `Network`.")
    if engine not in get_args(EngineName):
        raise ValueError(f"`engine` is {engine!r}. Choose 'auto', 'xla' or 'fused'.")
    steps = _as_steps("duration", duration, net.dt)
    skipped = _as_steps("transient", transient, net.dt)
    horizon = None
    if gradient_horizon is not None:
        horizon = max(round(as_time("gradient_horizon", gradient_horizon) / net.dt), 1)

    watches = net._watches()
    checks.checked_start(np.int32(0), skipped + steps)
    if store is None:
        _check_memory(net, watches, steps)
    code = code_of(net, watches, is_differentiated=is_traced((state, inputs, draws)))
    if state is None:
        state = initial_state(with_weights_on_device(net), watches, code, key, {}, "constant")
    else:
        state = fitted_state(net, watches, state)
        state = state if key is None else replace(state, key=as_key(key))
    state = replace(state, step=checks.checked_start(state.step, skipped + steps))
    feeds = checks.checked_feeds(net, skipped + steps, inputs, draws)
    checks.check_noise_has_key(net, state, feeds)
    plan = lower(net, state, watches, code)
    state = with_resting_inputs(plan, with_weights_noted(net, with_wiring_noted(net, state)))
    job = Job(plan, state, feeds, engine, _platform(state))
    study, prepared = current_study(), _prepared(net, job)
    used = prepared.engine
    if prepared.gradient_engine != used and is_differentiated(job):
        used = prepared.gradient_engine

    def run_for(state: State, feeds: Feeds, skipped: int, steps: int) -> Run:
        start = state.step + skipped
        span = Span(skipped, steps, checks.count_records(watches, start, steps), horizon)
        # A store traces the run once more, under a study of its own.
        chosen = prepared if current_study() is study else _prepared(net, job)
        takes_sent = chosen.engine == "fused" and _may_take_sent(net, job._replace(state=state))
        ready = for_engine(plan, state, skipped + steps, takes_sent=takes_sent)
        after, records = chosen.run(chosen.arrays, ready, feeds, span)
        if study is not None:
            after, records = marked(after, records)
        after = from_engine(plan, state, after)
        # A concrete clock stays concrete under `jit`, so that the next run knows its records.
        after = with_spikes_passed(net, plan, replace(after, step=start + steps))
        recordings = {
            name: recording(name, net.monitors[name], w, records[name], start, steps, state._origin)
            for name, w in watches.items()
        }
        return assembled(Run, _recordings=recordings, state=after, engine=used)

    course = Course(run_for, net, watches, job, skipped, steps, prepared.seconds_per_step)
    if store is None:
        run = in_pieces(course, progress=progress)
    else:
        from jaxdelay.simulation._streaming import streamed

        run = streamed(course, store, progress=progress)
    report_divergence(course, run.state)
    return run


def _may_take_sent(net: Network, job: Job) -> bool:
    return bool(job.plan.parts.synapses) and not (job.is_traced or net._runner or current_study())


def _prepared(net: Network, job: Job) -> Prepared:
    study = current_study()
    job = job._replace(state=outlined(job.state, takes_sent=_may_take_sent(net, job)))
    if study is not None and study.is_reference:
        return prepare(job._replace(engine="xla", platform="cpu"))
    prepared = net._runner.prepare(job) if net._runner else prepare_on_one_device(job)
    if study is None or study.share is None:
        return prepared
    return prepared._replace(run=functools.partial(study.share, prepared.run))


def _check_memory(net: Network, watches: Mapping[str, Watch], steps: int) -> None:
    """Spikes count only under `jit`. Elsewhere their raster is never held whole."""
    counts = {
        name: int(watch.cadence.count(steps))
        for name, watch in watches.items()
        if not isinstance(net.monitors[name], Spikes) or is_traced(net) or is_tracing()
    }
    check_fits([*state_needs(net), *record_needs(net, watches, counts)], on_host=net._is_placed)


def _as_steps(name: str, time: float, dt: float) -> int:
    return whole_steps(name, as_time(name, time, allow_zero=True), dt)


def _platform(state: State) -> str:
    """Where the run will take place: by the state if it is tied to a device, else by default."""
    for leaf in jax.tree.leaves(state.variables):
        if not is_traced(leaf) and getattr(leaf, "committed", False):
            return next(iter(leaf.devices())).platform
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.default_backend() if device is None else getattr(device, "platform", device)

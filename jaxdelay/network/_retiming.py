"""Carries a state over to another `dt`."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxdelay._base import is_traced, replace
from jaxdelay.network._initial import confine, past_rows
from jaxdelay.network._network import Network
from jaxdelay.network._state import SINCE, State


def retimed(net: Network, state: State) -> State:
    """`state` at the same time, with its past resampled and its spikes in flight re-binned."""
    if is_traced(state.step):
        raise ValueError(
            f"`state` was made with dt = {state.dt:g} ms, and its traced clock cannot move to "
            f"{net.dt:g} ms. Change `dt` outside `jit`, `vmap` and `scan`."
        )
    ratio, time = state.dt / net.dt, float(state.time)
    step = math.floor(time / net.dt + 1e-6)
    origin = time - step * net.dt if time / net.dt - step > 1e-6 else 0.0
    if origin and any(population.stimuli for population in net.populations.values()):
        raise ValueError(
            f"The time is {time:g} ms, which is no multiple of the new dt of {net.dt:g} ms, so "
            "stimuli would shift. Change `dt` at a time that is a multiple of it."
        )
    past: dict[str, dict[str, Array]] = {}
    for (owner, variable), rows in past_rows(net).items():
        if variable in state.past.get(owner, {}):
            model = net.populations[owner].model
            known = jnp.concatenate(
                [state.past[owner][variable], state.variables[owner][variable][None]]
            )
            known = jnp.unwrap(known, axis=0) if variable in model.phases else known
            past.setdefault(owner, {})[variable] = confine(
                model, variable, _resample(known, rows, ratio)
            )
    return replace(
        state,
        past=past,
        step=np.int64(step),
        dt=net.dt,
        _origin=origin,
        _epoch=state._epoch + 1,
        _neurons={o: v | {"since": v["since"] * ratio} for o, v in state._neurons.items()},
        _anchors={name: v | {SINCE: v[SINCE] * ratio} for name, v in state._anchors.items()},
        _queues={name: _rebin(queue, ratio) for name, queue in state._queues.items()},
    )


def _resample(known: Array, rows: int, ratio: float) -> Array:
    """Up to `rows` values before the last, at the new spacing. Two spare rows may be made up."""
    last = len(known) - 1
    ages = np.arange(min(rows, math.floor(last * ratio) + 2), 0, -1) / ratio
    places = np.maximum(last - ages, 0)
    before = np.floor(places).astype(int)
    share = jnp.asarray(places - before)[:, None]
    return (1 - share) * known[before] + share * known[np.minimum(before + 1, last)]


def _rebin(queue: Array, ratio: float) -> Array:
    slots = np.floor(np.arange(len(queue)) * ratio + 0.5).astype(int)
    return jnp.zeros((slots[-1] + 1, queue.shape[1]), queue.dtype).at[slots].add(queue)

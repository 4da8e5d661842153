"""What reaches a block from outside the network: stimuli, listed spikes and the keys of noise."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.engines._block import NoiseKeys
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._plan import Plan
from jaxdelay.network import Network, State
from jaxdelay.neurons import SpikeTimes
from jaxdelay.noise import stream_key
from jaxdelay.stimuli import Step


def with_signals(net: Network, feeds: Feeds, start: Array, length: int) -> Feeds:
    """The user's `feeds`, with what the network itself prescribes for `length` steps."""

    def value(waveform: Callable[[Step], Array], index: Array) -> Array:
        step = Step(index, net.dt, net.solver.hold_coupling)
        return jnp.asarray(waveform(step), float).reshape(1)

    indices, inputs, waveforms = start + jnp.arange(length, dtype=jnp.int32), feeds.inputs, {}
    for owner, population in net.populations.items():
        for name, stimulus in population.stimuli.items():
            waveforms[name] = jax.vmap(functools.partial(value, stimulus.waveform))(indices)
        if isinstance(population.model, SpikeTimes) and len(population.model._listed.times):
            # `simulate` has turned the times into steps.
            listed = population.model._listed
            counts = jnp.zeros((length, population.size)).at[listed.times - start, listed.indices]
            spikes = counts.add(1, mode="drop", wrap_negative_indices=False)
            inputs = add_fields(inputs, {owner: {"spikes": spikes}})
    return feeds._replace(inputs=inputs, waveforms=waveforms)


def noise_keys(plan: Plan, state: State, feeds: Feeds) -> NoiseKeys:
    """The key of each random variable whose draws the user did not give."""
    keys: NoiseKeys = {}
    for owner, variable in plan.draws:
        if state.key is not None and variable not in feeds.draws.get(owner, {}):
            keys.setdefault(owner, {})[variable] = stream_key(
                state.key, owner, variable, state._epoch
            )
    return keys


def driven_inputs(plan: Plan, inputs: Mapping[str, Mapping[str, Any]]) -> list[tuple[str, str]]:
    """The inputs that data or stimuli add into, and that a monitor might see."""
    models = {owner: model.first for owner, model in plan.parts.models.items()}
    watched = {
        watch.owner
        for watch in plan.watches.values()
        if watch.owner in models
        and watch.quantity not in (*models[watch.owner].variables, "spikes")
    }
    driven = {*plan.stimuli.values(), *((o, name) for o in inputs for name in inputs[o])}
    return sorted((o, name) for o, name in driven if o in watched and name in models[o].inputs)

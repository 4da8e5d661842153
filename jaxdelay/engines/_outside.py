"""What reaches a block from outside the network: stimuli, listed spikes and the keys of noise."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, UInt32

from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._fields import add_fields
from jaxdelay.lowering import Plan
from jaxdelay.network import Fields, State
from jaxdelay.neurons import SpikeTimes
from jaxdelay.noise import stream_key
from jaxdelay.stimuli import Step

NoiseKeys = dict[str, dict[str, UInt32[Array, "2"]]]


def with_signals(plan: Plan, feeds: Feeds, start: Array, length: int) -> Feeds:
    """The user's `feeds`, with what the network itself prescribes for `length` steps."""

    def value(waveform: Callable[[Step], Array], index: Array) -> Array:
        step = Step(index, plan.dt, plan.solver.hold_coupling)
        return waveform(step).reshape(1)

    feeds = jax.tree.map(lambda rows: rows.astype(float), feeds)
    indices, inputs, waveforms = start + jnp.arange(length, dtype=jnp.int32), feeds.inputs, {}
    for name, stimulus in plan.waveforms.items():
        waveforms[name] = jax.vmap(functools.partial(value, stimulus._value))(indices)
    for owner, model in plan.parts.models.items():
        # `lower` has turned the times into steps.
        if model.kind is SpikeTimes and len((listed := model.whole._listed).times):
            counts = jnp.zeros((length, model.size)).at[listed.times - start, listed.indices]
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


def driven_inputs(plan: Plan, inputs: Fields) -> list[tuple[str, str]]:
    """The inputs that data, stimuli or synapses add into, and that a monitor might see."""
    models = {owner: model.first for owner, model in plan.parts.models.items()}
    watched = {
        watch.owner
        for watch in plan.watches.values()
        if watch.owner in models
        and watch.quantity not in (*models[watch.owner].variables, "spikes")
    }
    if plan.showing:
        watched |= {owner for link in plan.links.values() for owner, _ in link.needs}
    driven = {(drive.owner, drive.onto) for drive in plan.stimuli.values()}
    driven |= {(owner, name) for owner in inputs for name in inputs[owner]}
    routes = [link.route for link in plan.spike_links.values()]
    driven |= {(route.target, name) for route in routes for name in route.feeds[1:]}
    return sorted((o, name) for o, name in driven if o in watched and name in models[o].inputs)

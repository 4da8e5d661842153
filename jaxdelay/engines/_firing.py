"""The spiking part of a step, in Brian2's order.

Neurons integrate, take what arrives `before_threshold`, and are tested. Their spikes are queued,
what is due arrives, synapses learn from their targets' spikes, and the neurons that fired reset.
"""

import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdelay.engines._fields import Fields, add_fields, complete_inputs
from jaxdelay.engines._link import SpikeLink
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.engines._plan import Parts, Plan
from jaxdelay.network._initial import confine
from jaxdelay.neurons import AbstractSource
from jaxdelay.neurons._stepper import AbstractStepper
from jaxdelay.synapses import Static

Columns = dict[str, Float[Array, " column"]]


class Queues(Protocol):
    """An engine's spike queues, for one step. Both methods give what is due, by projection."""

    def early(self) -> Columns:
        """Takes from the queues that deliver before the threshold."""

    def deliver(self, spikes: Columns) -> Columns:
        """Queues the spikes of each projection's sources, and takes from the other queues."""


class Spiking(NamedTuple):
    """The state of the spiking parts, apart from the neurons' own variables.

    Attributes:
        neurons: Each neuron's `spikes` in the last step, and the steps `since` its latest.
        synapses: The variables of plastic synapses, by projection.
    """

    neurons: Fields
    synapses: Fields


def fire(
    plan: Plan,
    parts: Parts,
    variables: Fields,
    spiking: Spiking,
    inputs: Fields,
    kicks: Fields,
    draws: Fields,
    queues: Queues,
) -> tuple[Fields, Spiking]:
    """Steps the spiking populations of `variables`. The others only take what arrives."""
    synapses = {
        name: state | parts.synapses[name].map(_decay, _with_weight(parts, name, state), dt=plan.dt)
        for name, state in spiking.synapses.items()
    }
    early = _arrive(plan, parts, synapses, queues.early())
    variables, spikes, is_deaf, since = dict(variables), {}, {}, {}
    for owner in plan.spiking:
        model, given = parts.models[owner], inputs.get(owner, {})
        if isinstance(model.first, AbstractStepper):
            jumps = add_fields(kicks, early).get(owner, {})
            variables[owner] = _step_all(model, variables[owner], given, jumps, plan.dt)
            spikes[owner] = variables[owner].get("spikes", jnp.zeros(model.size))
            continue
        if isinstance(model.first, AbstractSource):
            given = add_fields(inputs, early).get(owner, {})
            draw = draws.get(owner, {}).get("spikes", jnp.ones_like(variables[owner]["spikes"]))
            spikes[owner] = model.map(_emit, given, draw, dt=plan.dt)
            variables[owner] = {"spikes": spikes[owner]}
            continue
        jumps = add_fields(kicks, early).get(owner, {})
        since[owner] = spiking.neurons[owner]["since"]
        variables[owner], spikes[owner], is_deaf[owner] = model.map(
            _integrate, variables[owner], since[owner], given, jumps, dt=plan.dt
        )

    sent = {name: spikes[link.route.source] for name, link in plan.spike_links.items()}
    late = _arrive(plan, parts, synapses, queues.deliver(sent))
    for name, state in synapses.items():
        if (link := plan.spike_links[name]).route.target in spikes:
            has_fired = spikes[link.route.target][link.topology.targets] > 0
            changes = parts.synapses[name].map(_on_post, _with_weight(parts, name, state))
            synapses[name] = _where(has_fired, state | changes, state)

    for owner, jumps in add_fields(early, late).items():
        if owner not in plan.spiking:
            model, moved = parts.models[owner].first, add_fields(variables, {owner: jumps})[owner]
            variables[owner] = moved | {name: confine(model, name, moved[name]) for name in jumps}
    neurons = {}
    for owner in since:
        args = variables[owner], late.get(owner, {}), spikes[owner], is_deaf[owner]
        variables[owner] = parts.models[owner].map(_finish, *args)
        waited = jnp.where(spikes[owner] > 0, 0, since[owner]) + 1
        neurons[owner] = {"spikes": spikes[owner], "since": waited}
    return variables, Spiking(neurons, synapses)


def _step_all(model: Nodewise, state: Any, inputs: Any, jumps: Any, dt: float) -> Any:
    stepper, none = model.module(model.each), jnp.zeros_like(next(iter(state.values())))
    given = {name: inputs.get(name, none) + jumps.get(name, 0.0) for name in stepper.inputs}
    moved = stepper.step(dict(state), given, dt)
    pushes = {name: dt * inputs.get(name, none) + jumps.get(name, 0.0) for name in state}
    return {name: confine(stepper, name, moved[name] + push) for name, push in pushes.items()}


def _emit(source: Any, inputs: dict[str, Array], draw: Array, dt: float) -> Array:
    return source.fire(complete_inputs(source, inputs), draw, dt) + inputs.get("spikes", 0.0)


def _integrate(
    neuron: Any, state: Any, since: Array, inputs: Any, jumps: Any, dt: float
) -> tuple[Any, Array, Array]:
    # The small margins keep times that are meant to lie on the grid from being rounded down.
    is_refractory = jnp.floor(since + 1e-3) < jnp.floor(neuron.refractory / dt + 1e-3)
    moved = dict(neuron.step(state, complete_inputs(neuron, inputs), dt, is_refractory))
    for name in state:
        value = moved[name] + (dt * inputs.get(name, 0.0) + jumps.get(name, 0.0))
        moved[name] = jnp.where(is_refractory, state[name], value) if name in neuron.held else value
    spike = jnp.where(is_refractory, 0, neuron.surrogate(neuron.threshold(moved)))
    return moved, spike, is_refractory | (spike > 0)


def _finish(neuron: Any, state: Any, jumps: Any, spike: Array, is_deaf: Array) -> Any:
    heard = {n: jnp.where(is_deaf > 0, 0, x) if n in neuron.held else x for n, x in jumps.items()}
    state = state | {name: state[name] + jump for name, jump in heard.items()}
    state = _where(spike > 0, state | dict(neuron.reset(state)), state)
    return {name: confine(neuron, name, value) for name, value in state.items()}


def _arrive(plan: Plan, parts: Parts, synapses: Fields, due: Columns) -> Fields:
    """The jumps of the targets. It updates `synapses` in place."""
    jumps: Fields = {}
    for name, amounts in due.items():
        link: SpikeLink = plan.spike_links[name]
        if link.incoming is not None:
            synapse, state = parts.synapses[name], synapses.get(name, {})
            after, effects = _transmit(synapse, _with_weight(parts, name, state), amounts)
            if name in synapses:
                synapses[name] = {variable: after[variable] for variable in state}
            amounts = link.incoming.sum(link.incoming.arrange(effects, pad_with_zeros=True))
        jumps = add_fields(jumps, {link.route.target: {link.route.feeds[0]: amounts}})
    return jumps


def _transmit(synapse: Nodewise, state: Any, counts: Array) -> tuple[Any, Array]:
    """The state of each edge after `counts` arrivals, and their summed effect."""
    if isinstance(synapse.first, Static):
        return state, state["weight"] * counts

    def once(synapse: Nodewise, state: Any, left: Array) -> tuple[Any, Array]:
        changes, effect = synapse.map(_on_pre, state)
        return _where(left > 0, state | changes, state), effect

    def again(loop: Any) -> Any:
        state, total, left = loop
        state, effect = once(lax.stop_gradient(synapse), state, left)
        return state, total + effect * jnp.clip(left, 0, 1), left - 1

    state, effect = once(synapse, state, counts)
    # One edge can deliver several spikes in a step, after its delay or dt has changed.
    left = lax.stop_gradient(counts - 1)
    start = lax.stop_gradient(state), jnp.zeros_like(left), left
    later, further, _ = lax.while_loop(lambda loop: (loop[2] > 0).any(), again, start)
    return _where(left > 0, later, state), effect * (counts - jnp.maximum(left, 0)) + further


def _with_weight(parts: Parts, name: str, state: dict[str, Array]) -> dict[str, Array]:
    return {"weight": parts.strengths[name].each["values"]} | state


def _decay(synapse: Any, state: Any, dt: float) -> Any:
    return dict(synapse.decay(state, dt))


def _on_pre(synapse: Any, state: Any) -> Any:
    return synapse.on_pre(state)


def _on_post(synapse: Any, state: Any) -> Any:
    return dict(synapse.on_post(state))


def _where(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), yes, no)

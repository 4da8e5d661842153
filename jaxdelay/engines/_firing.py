"""The spiking part of a step, in Brian2's order.

Neurons integrate, take what arrives `before_threshold`, and are tested. Their spikes are queued,
what is due arrives, synapses learn from their targets' spikes, and the neurons that fired reset.
"""

from typing import Any, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay.engines._fields import Fields, add_fields, complete_inputs
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.engines._plan import Parts, Plan
from jaxdelay.network import confine
from jaxdelay.neurons import AbstractSource, AbstractStepper

Columns = dict[str, Float[Array, " column"]]


class Queues(Protocol):
    """An engine's spiking projections, for one step. Both methods give the targets' jumps."""

    def early(self) -> Columns:
        """Takes from the projections that deliver before the threshold."""

    def deliver(self, spikes: Columns) -> Columns:
        """Takes the spikes of each population, and then from the other projections."""


def fire(
    plan: Plan,
    parts: Parts,
    variables: Fields,
    neurons: Fields,
    inputs: Fields,
    kicks: Fields,
    draws: Fields,
    queues: Queues,
) -> tuple[Fields, Fields]:
    """Steps the spiking populations of `variables`. The others only take what arrives."""
    early = _by_target(plan, queues.early())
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
        since[owner] = neurons[owner]["since"]
        variables[owner], spikes[owner], is_deaf[owner] = model.map(
            _integrate, variables[owner], since[owner], given, jumps, dt=plan.dt
        )

    late = _by_target(plan, queues.deliver(spikes))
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
    return variables, neurons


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
    state |= {n: jnp.where(spike > 0, x, state[n]) for n, x in neuron.reset(state).items()}
    return {name: confine(neuron, name, value) for name, value in state.items()}


def _by_target(plan: Plan, due: Columns) -> Fields:
    jumps: Fields = {}
    for name, amounts in due.items():
        route = plan.spike_links[name].route
        jumps = add_fields(jumps, {route.target: {route.feeds[0]: amounts}})
    return jumps

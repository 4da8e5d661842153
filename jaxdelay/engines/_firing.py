"""The spiking part of a step, in Brian2's order.

Neurons integrate, take what arrives `before_threshold`, and are tested. Their spikes are queued,
what is due arrives, synapses learn from their targets' spikes, and the neurons that fired reset.
"""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay._base import advance_compensated, error_of, replace
from jaxdelay.engines._fields import add_fields, complete_inputs
from jaxdelay.lowering import Parts, Plan
from jaxdelay.models import AbstractModel, Values
from jaxdelay.network import Fields, PopulationMemory, confine, confine_compensated
from jaxdelay.neurons import AbstractNeuron, AbstractSource, AbstractStepper

Columns = dict[str, Float[Array, " column"]]


class Queues(Protocol):
    """An engine's spiking projections, for one step. Each method gives what the targets get."""

    def outputs(self) -> Columns:
        """Sums the `output` of the synapses that have one, which is an input and no jump."""

    def early(self) -> Columns:
        """Takes from the projections that deliver before the threshold."""

    def deliver(self, spikes: Columns, variables: Fields) -> Columns:
        """Takes each population's spikes and values, and then from the other projections."""


def synaptic_inputs(plan: Plan, queues: Queues) -> Fields:
    """What the `output` of synapses adds to the inputs of their targets in this step."""
    return _by_target(plan, queues.outputs(), 1)


def fire(
    plan: Plan,
    parts: Parts,
    variables: Fields,
    memory: dict[str, PopulationMemory],
    inputs: Fields,
    kicks: Fields,
    draws: Fields,
    queues: Queues,
) -> tuple[Fields, dict[str, PopulationMemory]]:
    """Steps the spiking populations of `variables`. The others only take what arrives."""
    early = _by_target(plan, queues.early())
    variables, memory, spikes, neurons = dict(variables), dict(memory), {}, {}
    for owner in plan.spiking:
        model, given = parts.models[owner], inputs.get(owner, {})
        jumps = add_fields(kicks, early).get(owner, {})
        if issubclass(model.kind, AbstractStepper):
            variables[owner] = _step_all(model.whole, variables[owner], given, jumps, plan.dt)
            spikes[owner] = variables[owner].get("spikes", jnp.zeros(model.size))
        elif issubclass(model.kind, AbstractSource):
            given = add_fields(inputs, early).get(owner, {})
            draw = draws.get(owner, {}).get("spikes", jnp.ones_like(variables[owner]["spikes"]))
            spikes[owner] = model.map(_emit, given, draw, dt=plan.dt)
            variables[owner] = {"spikes": spikes[owner]}
        else:
            args = variables[owner], memory[owner].errors, memory[owner].since, given, jumps
            neurons[owner] = model.map(_integrate, *args, dt=plan.dt)
            spikes[owner] = neurons[owner].spike

    unreset = {o: {v: x for v, (x, _) in tested.pairs.items()} for o, tested in neurons.items()}
    late = _by_target(plan, queues.deliver(spikes, variables | unreset))
    for owner, jumps in add_fields(early, late).items():
        if owner not in plan.spiking:
            model = parts.models[owner].whole
            variables[owner], memory[owner] = moved(model, variables[owner], memory[owner], jumps)
    for owner, tested in neurons.items():
        variables[owner], errors = parts.models[owner].map(_finish, tested, late.get(owner, {}))
        since = jnp.where(tested.spike > 0, 0, tested.since) + 1
        memory[owner] = replace(memory[owner], errors=errors, spikes=tested.spike, since=since)
    return variables, memory


def moved(
    model: AbstractModel, state: Values, memory: PopulationMemory, changes: Values
) -> tuple[dict[str, Array], PopulationMemory]:
    """The variables after some `changes`, within their bounds, and their new rounding errors."""
    state, errors = dict(state), dict(memory.errors)
    for name, change in changes.items():
        pair = advance_compensated(state[name], errors[name], change)
        state[name], errors[name] = confine_compensated(model, name, *pair)
    return state, replace(memory, errors=errors)


class _Tested(NamedTuple):
    """A neuron after its threshold test. Each variable is a pair of its value and its error."""

    pairs: dict[str, tuple[Array, Array]]
    spike: Array
    is_deaf: Array
    since: Array


def _step_all(
    stepper: AbstractStepper, state: Values, inputs: Values, jumps: Values, dt: float
) -> dict[str, Array]:
    none = jnp.zeros_like(next(iter(state.values())))
    given = {name: inputs.get(name, none) + jumps.get(name, 0.0) for name in stepper.inputs}
    after = stepper.step(dict(state), given, dt)
    pushes = {name: dt * inputs.get(name, none) + jumps.get(name, 0.0) for name in state}
    return {name: confine(stepper, name, after[name] + push) for name, push in pushes.items()}


def _emit(source: AbstractSource, inputs: dict[str, Array], draw: Array, dt: float) -> Array:
    own = source.fire(complete_inputs(source, inputs), draw, dt)
    return own + source._passed_on(inputs.get("spikes", 0.0), draw)


def _integrate(
    neuron: AbstractNeuron,
    state: Values,
    errors: Values,
    since: Array,
    inputs: dict[str, Array],
    jumps: Values,
    dt: float,
) -> _Tested:
    is_refractory, since = neuron._refractoriness(state, since, dt)
    changes, pairs = neuron.change(state, complete_inputs(neuron, inputs), dt, is_refractory), {}
    for name in state:
        change = jnp.asarray(changes[name], float)
        change = change + dt * inputs[name] if name in inputs else change
        change = change + jumps[name] if name in jumps else change
        before = state[name], errors[name]
        after = advance_compensated(*before, change)
        pairs[name] = _where(is_refractory, before, after) if name in neuron.held else after
    excess = neuron.threshold({name: value for name, (value, _) in pairs.items()})
    spike = jnp.where(is_refractory, 0, neuron.surrogate(jnp.asarray(excess, float)))
    return _Tested(pairs, spike, is_refractory | (spike > 0), since)


def _finish(neuron: AbstractNeuron, tested: _Tested, jumps: Values) -> tuple[Values, Values]:
    pairs = dict(tested.pairs)
    for name, jump in jumps.items():
        after = advance_compensated(*pairs[name], jump)
        pairs[name] = (
            _where(tested.is_deaf > 0, pairs[name], after) if name in neuron.held else after
        )
    for name, value in neuron.reset({name: value for name, (value, _) in pairs.items()}).items():
        value = jnp.asarray(value, float)
        pairs[name] = _where(tested.spike > 0, (value, error_of(value, jnp.zeros(()))), pairs[name])
    pairs = {name: confine_compensated(neuron, name, *pair) for name, pair in pairs.items()}
    return {name: x for name, (x, _) in pairs.items()}, {name: x for name, (_, x) in pairs.items()}


def _where(
    condition: Array, yes: tuple[Array, Array], no: tuple[Array, Array]
) -> tuple[Array, Array]:
    return jnp.where(condition, yes[0], no[0]), jnp.where(condition, yes[1], no[1])


def _by_target(plan: Plan, due: Columns, feed: int = 0) -> Fields:
    jumps: Fields = {}
    for name, amounts in due.items():
        route = plan.spike_links[name].route
        jumps = add_fields(jumps, {route.target: {route.feeds[feed]: amounts}})
    return jumps

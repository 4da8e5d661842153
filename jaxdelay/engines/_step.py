"""One step of a network: the definition that both engines run.

Step n starts from the variables x(n). It sends them over the edges, which completes the inputs at
time n, shows both to the monitors, and then takes the solver's stages to x(n + 1). Spiking
populations stand still through those stages, and then take their own step, that of `_firing`.

The sum over the edges has two parts. The *instant* part comes from delays shorter than a step,
and is exchanged again at each stage. The *delayed* part is already known for time n + 1 once x(n)
is sent, and a stage within the step interpolates it between n and n + 1. A `Wire` between modules
acts like data instead: its sum for time n + 1 is held through the step.
"""

import functools
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxdelay._base import replace
from jaxdelay.engines._carry import Carry, Feeds, Flag, Flags, Taken
from jaxdelay.engines._coupling import Contributions, Sums
from jaxdelay.engines._fields import add_fields, complete_inputs
from jaxdelay.engines._firing import Queues, fire, moved, synaptic_inputs
from jaxdelay.engines._signals import quantities
from jaxdelay.lowering import Parts, Plan
from jaxdelay.models import AbstractModel, Values
from jaxdelay.network import CouplingMemory, Fields, PopulationMemory, confine


class Wires(Sums, Queues, Protocol):
    """An engine's edges, for one step."""


def step(
    plan: Plan,
    parts: Parts,
    carry: Carry,
    past: Fields,
    feeds: Feeds,
    flags: Flags,
    wires: Wires,
    learn: Callable[[Fields], dict[str, CouplingMemory]] = lambda inputs: {},
) -> tuple[Carry, Taken]:
    """Runs one step. `past` is the row to replay, and names the quantities that have a past.

    An engine that runs plastic couplings says what they `learn`, given the inputs at the start.
    """
    start, given = carry.variables, _drive(plan, parts, feeds)
    coupling = Contributions(plan, parts, wires, carry.delayed, given)
    known = coupling.start(start, lambda known: speaking(known, past, flags))
    monitors, samples = _observe_nodes(
        plan, parts, carry, coupling.shown(start, carry.drive), flags
    )

    memory, kicks = _kicks(plan, parts, carry, feeds.draws)
    drive = coupling.drive
    held, pushes, forces = add_fields(coupling.inputs, drive), kicks, drive
    if plan.solver.hold_coupling:
        pushes, forces = _move_into_kicks(plan, start, kicks, drive)
    rates = {owner: x for owner, x in start.items() if x and owner not in plan.spiking}
    value, slopes = start, []
    for stage in range(len(plan.solver.fractions)):
        if stage:
            coupling.take_stage(stage, value)
        inputs = add_fields(coupling.inputs, forces)
        slopes.append(_slopes(parts, {owner: value[owner] for owner in rates}, inputs))
        changes = _changes(plan, rates, slopes, pushes)
        value = start | {o: _stage(parts.models[o].whole, rates[o], changes[o]) for o in rates}
    for owner in rates:
        model = parts.models[owner].whole
        value[owner], memory[owner] = moved(model, start[owner], memory[owner], changes[owner])
    synaptic = synaptic_inputs(plan, wires)
    inputs, given = add_fields(held, synaptic), add_fields(given, synaptic)
    value, memory = fire(plan, parts, value, memory, inputs, kicks, feeds.draws, wires)

    kept = {owner: {name: given[owner][name] for name in v} for owner, v in carry.drive.items()}
    before = start, carry.memory, carry.drive
    value, memory, kept = _choose(flags.advancing, (value, memory, kept), before)
    after = Carry(value, memory, monitors, wires.delayed(), kept, learn(held))
    return after, Taken(_like(past, known), samples)


def speaking(known: Fields, past: Fields, flags: Flags) -> Fields:
    """What a step sends from at its first stage."""
    past = {
        o: {name: x for name, x in rows.items() if name in known[o]} for o, rows in past.items()
    }
    return _merge(known, _choose(flags.replaying, past, _like(past, known)))


def observe(
    plan: Plan, parts: Parts, name: str, before: PyTree, value: Array, flags: Flags
) -> tuple[PyTree, PyTree]:
    """The memory of a monitor that has been shown `value`, and the sample that it would take."""
    monitor, signal = parts.monitors[name], plan.watches[name].signal
    updated = monitor.map(lambda m, *args: m.update(*args, signal), before, value)
    # Emitting from `updated` keeps an empty window, and its NaN, out of the gradient.
    emitted, sample = monitor.map(lambda m, memory, _: m.emit(memory, signal), updated, value)
    after = _choose(flags.emitting[name], emitted, updated)
    return _choose(flags.observing, after, before), sample


def _observe_nodes(
    plan: Plan, parts: Parts, carry: Carry, inputs: Fields, flags: Flags
) -> tuple[dict[str, PyTree], dict[str, PyTree]]:
    """Monitors of edges are left to the engine, which holds those."""
    memories, samples = dict(carry.monitors), {}
    for name, watch in plan.watches.items():
        owner, quantity = watch.owner, watch.quantity
        if owner in plan.spike_links or owner in plan.links:
            continue
        if quantity != "spikes" or (value := carry.memory[owner].spikes) is None:
            value = quantities(parts, carry.variables, owner, (quantity,), inputs.get(owner))[:, 0]
        memories[name], samples[name] = observe(plan, parts, name, memories[name], value, flags)
    return memories, samples


def _drive(plan: Plan, parts: Parts, feeds: Feeds) -> Fields:
    drive = feeds.inputs
    for name, stimulus in plan.stimuli.items():
        values = parts.stimuli[name].each["values"] * feeds.waveforms[name]
        drive = add_fields(drive, {stimulus.owner: {stimulus.onto: values}})
    return drive


def _kicks(
    plan: Plan, parts: Parts, carry: Carry, draws: Fields
) -> tuple[dict[str, PopulationMemory], Fields]:
    memory: dict[str, PopulationMemory] = {}
    kicks: Fields = {owner: {} for owner in parts.noise}
    for owner, kinds in parts.noise.items():
        before, after = carry.memory[owner].noise, {}
        for name, kind in kinds.items():
            variable = name.partition(".")[0]
            value = carry.variables[owner][variable]
            after[name], kick = kind.map(
                lambda noise, *args: noise.kick(*args, plan.dt),
                before.get(name, ()),
                value,
                draws.get(owner, {}).get(name, jnp.zeros_like(value)),
            )
            kicks = add_fields(kicks, {owner: {variable: kick}})
        memory[owner] = replace(carry.memory[owner], noise={name: after[name] for name in before})
    return memory, kicks


def _move_into_kicks(
    plan: Plan, variables: Fields, kicks: Fields, drive: Fields
) -> tuple[Fields, Fields]:
    """The Virtual Brain treats a drive onto a variable like noise, which matters to RK4."""
    direct = {o: {n: plan.dt * v for n, v in drive[o].items() if n in variables[o]} for o in drive}
    rest = {o: {n: v for n, v in drive[o].items() if n not in variables[o]} for o in drive}
    return add_fields(kicks, direct), rest


def _slopes(parts: Parts, variables: Fields, inputs: Fields) -> Fields:
    def slope(
        model: AbstractModel, state: dict[str, Array], given: dict[str, Array]
    ) -> dict[str, Array]:
        drift = model.drift(state, complete_inputs(model, given))
        return {name: drift[name] + given[name] if name in given else drift[name] for name in state}

    return {
        owner: parts.models[owner].map(slope, state, inputs.get(owner, {}))
        for owner, state in variables.items()
    }


def _changes(plan: Plan, start: Fields, slopes: list[Fields], kicks: Fields) -> Fields:
    """How far the solver has taken each variable, with the stages that have a slope."""

    def change(owner: str, name: str) -> Array:
        so_far, kick = [slope[owner][name] for slope in slopes], kicks[owner].get(name, none)
        return plan.solver.change(start[owner][name], so_far, plan.dt, kick)

    none = jnp.zeros(())
    return {owner: {name: change(owner, name) for name in names} for owner, names in start.items()}


def _stage(model: AbstractModel, start: Values, changes: Values) -> dict[str, Array]:
    return {name: confine(model, name, x + changes[name], wrap=False) for name, x in start.items()}


def _choose(flag: Flag, yes: PyTree, no: PyTree) -> PyTree:
    if isinstance(flag, bool):
        return yes if flag else no
    return jax.tree.map(functools.partial(jnp.where, flag), yes, no)


def _merge(fields: Fields, newer: Fields) -> Fields:
    return {owner: values | newer.get(owner, {}) for owner, values in fields.items()}


def _like(names: Fields, fields: Fields) -> Fields:
    return {owner: {name: fields[owner][name] for name in names[owner]} for owner in names}

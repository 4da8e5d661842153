"""Calls every method of a part that a run calls, so that a trace shows all of its code."""

import functools
from collections.abc import Callable, Iterator, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import copies, own_methods
from jaxdelay.couplings import AbstractCoupling, AbstractPlasticCoupling, Coupling
from jaxdelay.models import AbstractModel
from jaxdelay.monitors import AbstractPool, Monitor, Signal, source_of
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._model_checks import seen_by_drift
from jaxdelay.network._one_node import first_node
from jaxdelay.network._watches import Watch
from jaxdelay.neurons import AbstractNeuron, AbstractSource, AbstractStepper
from jaxdelay.noise import AbstractNoise
from jaxdelay.solvers import AbstractSolver
from jaxdelay.stimuli import AbstractStimulus, Step
from jaxdelay.synapses import AbstractPlasticSynapse, AbstractSynapse

# It takes the part, and a traced float from which to make the arguments.
Call = Callable[[PyTree, Array], PyTree]

# What parts declare about themselves, beside their methods.
DECLARED = (
    *("variables", "inputs", "outputs", "bounds", "initial", "phases", "held", "is_random"),
    *("is_uniform", "learns", "fractions", "reads", "uniform", "normal"),
)

_STEPS = {name: getattr(AbstractNeuron, name) for name in ("step", "change", "_integrate")}


def of_network(
    net: AbstractNetwork, watches: Mapping[str, Watch]
) -> Iterator[tuple[eqx.Module, Call]]:
    """Each part, with what calls its methods."""
    yield net.solver, functools.partial(_solver, net.dt)
    for _, population in sorted(net.populations.items()):
        yield population.model, functools.partial(_model, net.dt, population.size)
        for _, kind in sorted(population._noise_by_variable().items()):
            yield kind, functools.partial(_noise, net.dt)
        for _, stimulus in sorted(population.stimuli.items()):
            yield stimulus, functools.partial(_stimulus, net.dt, net.solver.hold_coupling)
    for name, route in net._route_items:
        yield net.projections[name].coupling, _synapse if route.is_spiking else _coupling
    for name, watch in watches.items():
        yield net.monitors[name], functools.partial(_monitor, watch.signal)


def _distinct(value: Array, names: tuple[str, ...] | Mapping[str, float]) -> dict[str, Array]:
    """A value of its own for each name, so that a trace tells them apart."""
    return dict(zip(names, copies(value, len(names)), strict=True))


def _method(part: eqx.Module, name: str) -> Callable[..., PyTree]:
    """`getattr`, without the pytree that Equinox builds around a method, which is slow."""
    return object.__getattribute__(part, name)


def _solver(dt: float, solver: AbstractSolver, value: Array) -> PyTree:
    start, kick, *slopes = copies(value, 2 + len(solver.fractions))
    return [solver.change(start, slopes[: k + 1], dt, kick) for k in range(len(slopes))]


def _model(dt: float, size: int, model: AbstractModel, value: Array) -> PyTree:
    if isinstance(model, AbstractStepper):
        whole = jnp.full(size, value)
        moved = model.step(_distinct(whole, model.variables), _distinct(whole, model.inputs), dt)
    node, state = first_node(model), _distinct(value, model.variables)
    inputs = _distinct(value, model.inputs)
    # A name in `initial` may be that of a property or of a constant of the class.
    starts = [getattr(node, name, None) for name in node.initial.values() if isinstance(name, str)]
    common = starts, dict(_method(node, "derived")(dict(state), inputs))
    if isinstance(node, AbstractStepper):
        return common, dict(moved)
    if isinstance(node, AbstractSource):
        return common, node.fire(inputs, value, dt)
    if not isinstance(node, AbstractNeuron):
        return common, dict(_method(node, "drift")(state, inputs))
    # The library's own methods are in the key already, and would trace `drift` many times over.
    kind = type(node)
    is_plain = all(getattr(kind, name) is step for name, step in _STEPS.items())
    if is_plain and own_methods(node.method)[1]:
        change = node.drift(dict(state), inputs)
    else:
        change = node.change(state, inputs, dt, value > 0)
    spike = None if own_methods(node.surrogate)[1] else node.surrogate(value)
    return (
        common,
        dict(change),
        node.threshold(state),
        node.stays_refractory(state),
        spike,
        dict(node.reset(state)),
    )


def _noise(dt: float, kind: AbstractNoise, value: Array) -> PyTree:
    node = first_node(kind)
    start = node.start()
    return start, node.kick(_shifted(start, value), value, -value, dt)


def _stimulus(dt: float, at_start: bool, stimulus: AbstractStimulus, value: Array) -> PyTree:
    return stimulus._value(Step(value.astype(np.int32), dt, at_start))


def _coupling(coupling: Coupling, value: Array) -> PyTree:
    node = first_node(coupling)
    if isinstance(node, AbstractCoupling):
        sent = node.send(value)
        return sent, node.receive(_shifted(sent, value), -value)
    term = node.pre(value, -value)
    fixed = term, node.post(_shifted(term, value))
    if not isinstance(node, AbstractPlasticCoupling):
        return fixed
    return fixed, dict(node.drift(_distinct(value, seen_by_drift(node))))


def _synapse(synapse: AbstractSynapse, value: Array) -> PyTree:
    if not isinstance(node := first_node(synapse), AbstractPlasticSynapse):
        return ()
    own = (*node.initial, "weight")
    seen = _distinct(value, (*own, *node.reads, *node.uniform, *node.normal))
    state, (changes, effect) = {name: seen[name] for name in own}, node.on_pre(dict(seen))
    events = dict(changes), effect, dict(node.on_post(dict(seen))), dict(node.drift(dict(seen)))
    return dict(node.decay(dict(state), value)), node.output(state), events  # type: ignore[arg-type]


def _monitor(signal: Signal, monitor: Monitor, value: Array) -> PyTree:
    source = source_of(monitor)
    node = first_node(source)
    start = node.start(signal)
    memory, sample = node.emit(node.update(_shifted(start, value), value, signal), signal)
    samples = jax.tree.map(lambda x: jnp.full(len(signal.labels), x, float), sample)
    record = source.combine(samples, signal)
    if not isinstance(monitor, AbstractPool):
        return start, memory, record
    pool = jax.tree.map(jnp.asarray, monitor.start(jnp.zeros(record.shape)))
    pooled = monitor.update(pool, record)
    return start, memory, pool, pooled, monitor.report(pooled), monitor.after_transient(pooled)


def _shifted(tree: PyTree, value: Array) -> PyTree:
    """`tree` with a traced value of its own in each leaf."""
    return jax.tree.map(lambda leaf: value + leaf, tree)

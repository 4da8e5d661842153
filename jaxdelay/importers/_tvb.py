"""Carries a simulator of The Virtual Brain across."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import PyTree

from jaxdelay import solvers
from jaxdelay._base import Labels, as_time, replace, whole_steps
from jaxdelay.importers._tvb_edges import signals_of, tracts_of
from jaxdelay.importers._tvb_monitors import Carried, monitors_of
from jaxdelay.importers._tvb_nodes import population_of
from jaxdelay.importers._tvb_objects import Tvb, by_variable, kind_of, look_up, refuse
from jaxdelay.importers._tvb_surface import local_projections, region_map, regions_of
from jaxdelay.models import Relay
from jaxdelay.monitors import AbstractPool, Signal, source_of
from jaxdelay.network import MonitorMemory, Network, Population, Projection, State

# The populations, the projections and the past.
Parts = tuple[dict[str, Population], dict[str, Projection], dict[str, np.ndarray]]

_SOLVERS: dict[str, type] = {
    "EulerDeterministic": solvers.Euler,
    "EulerStochastic": solvers.Euler,
    "HeunDeterministic": solvers.Heun,
    "HeunStochastic": solvers.Heun,
    "RungeKutta4thOrderDeterministic": solvers.RK4,
}


def from_tvb(sim: Tvb) -> tuple[Network, State]:
    """A network and a state that go on where a configured TVB `Simulator` stands.

    `simulate(net, duration, state=state)` then gives what `sim.run(simulation_length=duration)`
    would, and `sim` is left as it was. The population is `nodes` and the projection `edges`; a
    surface has the further parts of `Network.from_surface`.
    Each quantity of each monitor is recorded under a name such as `"TemporalAverage_V"`. The modes
    of a variable `xi` are `xi_0`, `xi_1` and `xi_2`.

    Noise has TVB's strength but other random numbers, from a key that follows from the state of
    TVB's generator. `importers.tvb_draws` gives TVB's own.

    Raises:
        ValueError: If the simulator has a part without a counterpart, which the message names.
    """
    _check_simulator(sim)
    solver = look_up("integrator", sim.integrator, _SOLVERS, "Choose one of these.")
    names, count = sim.connectivity.region_labels, len(sim.history.weights)
    labels = Labels(names if names is not None and len(names) == count else count)
    populations, projections, past = (_regions if sim.surface is None else _cortex)(sim, labels)
    nodes = populations["nodes"]
    carried = monitors_of(sim, nodes.model)
    monitors = {name: item.monitor for name, item in carried.items()}
    net = Network(
        populations, projections, monitors, dt=sim.integrator.dt, solver=solver(hold_coupling=True)
    )
    source = getattr(sim.integrator, "noise", None)
    seed = None if source is None else copy.deepcopy(source.random_stream).randint(2**31)
    key = None if seed is None else jax.random.key(seed)
    present = {v: x for v, x in by_variable(sim, sim.current_state).items() if v not in past}
    state = net.init(key=key, initial=present, past=past)

    memory, signal = dict(state.memory), Signal(net.dt, False, nodes.labels)
    for name, item in carried.items():
        owner = MonitorMemory.owner(name)
        memory[owner] = _gathered(memory[owner], item, signal)
    if source is not None and source.ntau > 0:
        colours = jax.tree.map(jnp.asarray, by_variable(sim, source._eta))
        memory["nodes"] = replace(memory["nodes"], noise=colours)
    return net, replace(state, step=np.int32(sim.current_step), memory=memory)


def tvb_draws(sim: Tvb, duration: float) -> dict[str, np.ndarray]:
    """The normal numbers that `sim` would draw in its next `duration` ms, for `simulate(draws=)`.

    `sim` is left as it was. Without noise there are none.
    """
    _check_simulator(sim)
    steps = whole_steps("duration", as_time("duration", duration), sim.integrator.dt)
    if not hasattr(sim.integrator, "noise"):
        return {}
    stream = copy.deepcopy(sim.integrator.noise.random_stream)
    return by_variable(sim, stream.normal(size=(steps, *sim.current_state.shape)))


def _check_simulator(sim: Tvb) -> None:
    if kind_of(sim) != "Simulator":
        raise TypeError(f"`sim` is a {kind_of(sim)}. Pass a `tvb.simulator.simulator.Simulator`.")
    if sim.history is None:
        raise ValueError("`sim` has no history yet. Call `sim.configure()` first.")
    if not np.isfinite(sim.current_state).all():
        refuse("a state that holds NaN or infinity", "Start the simulator again.")


def _regions(sim: Tvb, labels: Labels) -> Parts:
    nodes, past = population_of(sim, labels), _history(sim)
    for name, present in by_variable(sim, sim.current_state).items():
        if name in past:
            if not np.array_equal(np.float32(past[name][-1]), np.float32(present)):
                refuse(
                    "a `current_state` that is not the newest row of the history",
                    "Let TVB's run come to its end, and set a state through `initial_conditions`.",
                )
            past[name][-1] = present
    signals = signals_of(sim, nodes.model)
    source = "nodes" if signals == nodes.model.outputs else f"nodes.{signals[0]}"
    return {"nodes": nodes}, {"edges": tracts_of(sim, source, "nodes")}, past


def _cortex(sim: Tvb, labels: Labels) -> Parts:
    mapping = region_map(sim, labels)
    nodes = population_of(sim, mapping.node_labels)
    ends = Relay(nodes.model.inputs, signals_of(sim, nodes.model))
    history, present = _history(sim), by_variable(sim, sim.current_state)
    past, offsets = {}, {}
    for name in ends.outputs:
        rows, now = (
            x["y1"] - x["y2"] if name == "potential" else x[name] for x in (history, present)
        )
        past[f"regions.mean_{name}"], mean = (
            rows,
            np.bincount(mapping.regions, mapping.shares * now),
        )
        if not np.allclose(rows[-1], mean, rtol=1e-6, atol=0):
            offsets[f"mean_{name}"] = rows[-1] - mean
    regions, projections = regions_of(sim, ends, mapping, offsets)
    projections |= local_projections(sim, nodes.model, mapping)
    projections["edges"] = tracts_of(sim, "regions", "regions")
    return {"nodes": nodes, "regions": regions}, projections, past


def _history(sim: Tvb) -> dict[str, np.ndarray]:
    """The coupled variables as [time, region], oldest first and ending with the present."""
    rows = np.roll(sim.history.buffer, -(sim.current_step + 1), axis=0).astype(float)
    return by_variable(sim, rows, sim.model.cvar)


def _gathered(memory: PyTree, item: Carried, signal: Signal) -> PyTree:
    """A fresh monitor's `memory`, once it has seen what TVB's monitor has."""
    monitor = item.monitor
    source = source_of(monitor)
    if item.values is not None and len(item.values):
        nodes, _ = lax.scan(
            lambda kept, row: (source.update(kept, row, signal), None), memory.nodes, item.values
        )
        memory = replace(memory, nodes=nodes)
    if isinstance(monitor, AbstractPool) and item.records is not None:
        pool, _ = lax.scan(
            lambda kept, row: (monitor.update(kept, row), None), memory.pool, item.records
        )
        memory = replace(memory, pool=pool)
    return memory

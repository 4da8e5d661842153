"""Checks the arguments of a run before anything is compiled."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxdelay._base import as_numbers, is_traced, on_host, replace
from jaxdelay.delays._lags import Lags, longest_lag, split_delays
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._fields import Fields
from jaxdelay.network import (
    Network,
    Projection,
    State,
    Watch,
    find,
    past_rows,
    retimed,
    with_memories,
)
from jaxdelay.neurons import AbstractSource
from jaxdelay.simulation._memo import remembered

_LAST_STEP = 2**31 - 1


def fitted_state(net: Network, watches: Mapping[str, Watch], state: State) -> State:
    """`state` with exactly the pasts and memories that `net` uses."""
    if not isinstance(state, State):
        raise TypeError(f"`state` is a {type(state).__name__}. Pass `run.state` or `net.init()`.")
    expected = {
        f"{owner}.{variable}": (population.size,)
        for owner, population in net.populations.items()
        for variable in population.model.variables
    }
    found = {f"{o}.{v}": x.shape for o, items in state.variables.items() for v, x in items.items()}
    if found != expected:
        raise ValueError(
            f"`state` holds {found}, but the network needs {expected}. "
            "Use a state of this network, and `jax.vmap` for a batch of states."
        )
    state = state if state.dt == net.dt else retimed(net, state)
    past: Fields = {}
    for owner, variable in past_rows(net):
        known, size = state.past.get(owner, {}).get(variable), net.populations[owner].size
        past.setdefault(owner, {})[variable] = jnp.zeros((0, size)) if known is None else known
    return with_memories(net, watches, replace(state, past=past))


def checked_lags(net: Network, state: State) -> dict[str, Lags]:
    """The lags of each projection, which must lie within `max_delay` and the state's past."""
    lags = {}
    for name, route in net._routes.items():
        if not route.is_spiking:
            pasts = [state.past[route.source][variable] for variable in route.remembers]
            lags[name] = _lags(name, net.projections[name], net.dt, pasts)
    return lags


def _lags(name: str, projection: Projection, dt: float, pasts: list[Any]) -> Lags:
    edges, allowed = projection.edges, longest_lag(projection.max_delay, dt)
    rows = min([allowed + 1, *map(len, pasts)])

    def make() -> Lags:
        delays = edges.delays
        steps, fractions = split_delays(delays, dt, projection.interpolation)
        too_short = (
            f"The delays of {name!r} reach back further than the {rows * dt:g} ms of past in "
            "`state`. Build the network with a larger `max_delay` from the start, or make up the "
            "missing past with `state.pad(max_delay)`."
        )
        outside = (
            f"A delay of {name!r} is negative, NaN or above its `max_delay` of "
            f"{projection.max_delay:g} ms. Build the network with a `max_delay` that covers "
            "every value that the delays, lengths or speed will take."
        )
        faults = {outside: ~((delays >= 0) & (steps <= allowed))}
        if rows <= allowed:
            faults[too_short] = (steps if fractions is None else steps + (fractions > 0)) > rows
        steps = _guarded(steps, faults)
        if is_traced(steps) or fractions is None:
            return Lags(steps, fractions)
        return Lags(steps, fractions.astype(jax.dtypes.canonicalize_dtype(float)))

    settings = dt, projection.interpolation, allowed, rows
    return remembered(edges.topology.memo, "lags", edges._timing, settings, make)


def _guarded(steps: Any, faults: Mapping[str, Any]) -> Any:
    """`steps` as integers, or an error with the first message whose fault is found anywhere."""
    if not is_traced(steps):
        for message, is_found in faults.items():
            if is_found.any():
                raise ValueError(message)
        return steps.astype(np.int32)
    # The guard sits on the integers that the run uses, or `grad` would drop it.
    steps = steps.astype(np.int32)
    for message, is_found in faults.items():
        steps = eqx.error_if(steps, is_found, message)
    return steps


def checked_feeds(net: Network, steps: int, inputs: Any, draws: Any) -> Feeds:
    """The user's data for each step, by population and name."""
    if inputs is None and draws is None:
        return Feeds({}, {}, {})
    populations = net.populations.items()
    drivable = {o: (*p.model.inputs, *p.model.variables) for o, p in populations}
    noisy = {o: tuple(p._noise_by_variable()) for o, p in populations}

    def checked(argument: str, kind: str, data: Any, names: Mapping[str, Any]) -> Fields:
        if not isinstance(data, Mapping | None):
            raise TypeError(f"`{argument}` needs names. Pass `{{name: [step, node] array}}`.")
        fields: Fields = {}
        for name, values in (data or {}).items():
            is_source = name in net.populations and isinstance(
                net.populations[name].model, AbstractSource
            )
            owner, item = find(kind, f"{name}.spikes" if is_source else name, names)
            if item in fields.get(owner, {}):
                raise ValueError(f"`{argument}` has '{owner}.{item}' under two names. Keep one.")
            values = as_numbers(f"{argument}[{name!r}]", values)
            if values.shape != (shape := (steps, net.populations[owner].size)):
                raise ValueError(
                    f"`{argument}[{name!r}]` has shape {values.shape}. "
                    f"Pass one row for each step of the run, as [step, node]: {shape}."
                )
            fields.setdefault(owner, {})[item] = values
        return fields

    inputs = checked("inputs", "input", inputs, drivable)
    return Feeds(inputs, {}, checked("draws", "variable with noise", draws, noisy))


def check_noise_has_key(net: Network, state: State, feeds: Feeds) -> None:
    """Only noise that is known to be 0, or whose draws are given, can do without a key."""
    if state.key is not None:
        return
    for owner, population in net.populations.items():
        if getattr(population.model, "is_random", False):
            raise ValueError(
                f"{owner!r} fires at random, and needs a `key`. Pass `key=jax.random.key(0)`."
            )
        for variable, kind in population._noise_by_variable().items():
            is_drawn = variable not in feeds.draws.get(owner, {})
            if is_drawn and (is_traced(kind.sigma) or on_host(kind.sigma).any()):
                raise ValueError(
                    f"'{owner}.{variable}' has `noise`, but there is no `key` to draw it from. "
                    "Pass `key=jax.random.key(0)`."
                )


def checked_start(start: Any, steps: int) -> Any:
    """The first step, from which `steps` more must not overflow the clock."""
    message = (
        f"The run would pass step {_LAST_STEP}, where the clock overflows. "
        "Use a shorter `duration` or a larger `dt`."
    )
    if steps > _LAST_STEP or (not is_traced(start) and int(start) + steps > _LAST_STEP):
        raise ValueError(message)
    if is_traced(start):
        return eqx.error_if(start, start > _LAST_STEP - steps, message)
    return np.int32(start)


def count_records(watches: Mapping[str, Watch], start: Any, steps: int) -> dict[str, int]:
    """How many records each monitor makes in the `steps` from `start`."""
    counts = {}
    for name, watch in watches.items():
        every = watch.record_steps
        if is_traced(start) and steps % every:
            raise ValueError(
                f"The state is traced, so the number of records of {name!r} is only known if "
                f"`duration` is a multiple of its period, {every * watch.signal.dt:g} ms. "
                "Make it one."
            )
        counts[name] = (steps + (0 if is_traced(start) else int(start) % every)) // every
    return counts

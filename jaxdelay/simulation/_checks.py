"""Checks the arguments of a run before anything is compiled."""

from collections.abc import Mapping

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from jaxdelay._base import Numbers, as_numbers, columns_by_label, is_traced, on_host
from jaxdelay.engines import Feeds
from jaxdelay.lowering import draws_of
from jaxdelay.network import Fields, Network, State, Watch, find
from jaxdelay.neurons import AbstractSource

_LAST_STEP = 2**31 - 1

Data = Mapping[str, ArrayLike] | None


def checked_feeds(net: Network, steps: int, inputs: Data, draws: Data) -> Feeds:
    """The user's data for each step, by population and name."""
    if inputs is None and draws is None:
        return Feeds({}, {}, {})
    populations = net.populations.items()
    drivable = {o: (*p.model.inputs, *p.model.variables) for o, p in populations}
    noisy = {o: tuple(p._noise_by_variable()) for o, p in populations}

    def checked(
        argument: str, kind: str, data: Data, names: Mapping[str, tuple[str, ...]]
    ) -> Fields:
        if not isinstance(data, Mapping | None):
            raise TypeError(f"`{argument}` needs names. Pass `{{name: [step, node] array}}`.")
        fields: Fields = {}
        for name, rows in (data or {}).items():
            is_source = name in net.populations and isinstance(
                net.populations[name].model, AbstractSource
            )
            owner, item = find(kind, f"{name}.spikes" if is_source else name, names)
            if item in fields.get(owner, {}):
                raise ValueError(f"`{argument}` has '{owner}.{item}' under two names. Keep one.")
            rows = columns_by_label(rows, net.populations[owner]._labels)
            # A batch of spike trains is large, so each block makes floats of its own rows.
            is_kept = isinstance(rows, jax.core.Tracer) and rows.dtype.kind in "biu"
            values: PyTree = rows if is_kept else as_numbers(f"{argument}[{name!r}]", rows)
            if values.shape != (shape := (steps, net.populations[owner].size)):
                raise ValueError(
                    f"`{argument}[{name!r}]` has shape {values.shape}. "
                    f"Pass one row for each step of the run, as [step, node]: {shape}."
                )
            fields.setdefault(owner, {})[item] = values
        return fields

    given = checked("inputs", "input", inputs, drivable)
    for owner, items in given.items():
        for item in items:
            net.populations[owner].model.check_coupling((item,))
    return Feeds(given, {}, checked("draws", "variable with noise", draws, noisy))


def check_noise_has_key(net: Network, state: State, feeds: Feeds) -> None:
    """Only noise that is known to be 0, or whose draws are given, can do without a key."""
    if state.key is not None:
        return
    for name, projection in net.projections.items():
        if draws_of(type(projection.coupling)):
            raise ValueError(
                f"The synapses of {name!r} draw random numbers, and need a `key`. "
                "Pass `key=jax.random.key(0)`."
            )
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


def checked_start(start: Numbers | np.int32, steps: int) -> Numbers | np.int32:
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


def count_records(watches: Mapping[str, Watch], start: Numbers, steps: int) -> dict[str, int]:
    """How many records each monitor makes in the `steps` from `start`."""
    counts = {}
    for name, watch in watches.items():
        every, count = watch.cadence.steps, watch.cadence.count
        if is_traced(start) and steps % every:
            raise ValueError(
                f"The state is traced, so the number of records of {name!r} is only known if "
                f"`duration` is a multiple of its period, {every * watch.signal.dt:g} ms. "
                "Make it one."
            )
        first = 0 if is_traced(start) else int(start)
        counts[name] = int(count(first + steps) - count(first))
    return counts

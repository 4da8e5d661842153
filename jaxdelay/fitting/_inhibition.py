"""Feedback inhibition control."""

from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from jaxdelay._base import (
    Numbers,
    as_count,
    as_node_values,
    as_numbers,
    as_time,
    by_label,
    is_traced,
    replace,
)
from jaxdelay.engines import is_tracing
from jaxdelay.models import AbstractExcInh, Values
from jaxdelay.monitors import Average, Monitor, Sample
from jaxdelay.network import Network, State
from jaxdelay.simulation import simulate

# Each trial starts this much off the balanced state, so that an unstable one shows without noise.
_NUDGE = 1.01


def tune_inhibition(
    net: Network,
    rate: ArrayLike = 3.0,
    *,
    key: PRNGKeyArray | None = None,
    duration: float = 10_000.0,
    tolerance: float = 0.05,
    trials: int = 12,
) -> tuple[Network, State]:
    """Tunes each region's `J_i` so that its excitatory pool fires at `rate` Hz on average.

    This is the feedback inhibition control of Deco et al. 2014, J. Neurosci. 34:7886, for one
    population of `ReducedWongWangExcInh` or `DecoBalancedExcInh`. It solves for the inhibition
    that makes the target a steady state, and then corrects for noise in trial runs. Stimuli are
    left out while it tunes.

    Args:
        net: The network, with the coupling and the noise at which it will run.
        rate: The target in Hz: one value, or one for each region.
        key: Draws the noise, which is the same in every trial.
        duration: The time in ms over which a trial averages, after half as long to settle.
        tolerance: The share by which a region's mean rate may miss the target.
        trials: The most trials to run.

    Returns:
        The tuned network, and a state at time 0 in its balanced regime. Start runs from that
        state: with strong coupling, others can lead to high rates instead.

    Raises:
        ValueError: If no inhibition gives that rate, or the network does not stay there.
    """
    if not isinstance(net, Network):
        raise TypeError(f"`net` is a {type(net).__name__}. Pass a `Network`.")
    if is_traced((net, rate, key)) or is_tracing():
        raise TypeError(
            "`tune_inhibition` runs trials on the host, so it cannot be called inside `sweep` or "
            "`jit`. Tune each network in a Python loop, and sweep the list of tuned networks."
        )
    (owner, nodes), *others = net.populations.items()
    if others or not isinstance(nodes.model, AbstractExcInh):
        raise ValueError(
            "`tune_inhibition` needs a network of one population, whose model is "
            "`ReducedWongWangExcInh` or `DecoBalancedExcInh`. Tune others with `fit`."
        )
    rate = as_node_values("rate", by_label(rate, nodes._labels), nodes.size)
    target = np.broadcast_to(rate, nodes.size)
    if target.min() <= 0 or as_numbers("tolerance", tolerance) <= 0:
        raise ValueError("`rate` and `tolerance` must be above 0. Pass a rate in Hz, such as 3.0.")
    settling = max(round(as_time("duration", duration) / 2 / net.dt), 1) * net.dt

    def watched(monitors: dict[str, Monitor]) -> Network:
        quiet = {owner: replace(nodes, stimuli={})}
        return Network(quiet, net.projections, monitors, dt=net.dt, solver=net.solver)

    trial, aim = watched({"rate": Average(f"{owner}.rate_e", settling)}), target
    probe = watched({name: Sample(f"{owner}.{name}") for name in nodes.model.inputs})
    for _ in range(as_count("trials", trials)):
        J_i, rest = _balance(probe, nodes.model, aim)
        if (lacking := np.flatnonzero(~(J_i >= 0))).size:
            raise ValueError(
                f"Region {nodes.labels[lacking[0]]!r} stays below {target[lacking[0]]:g} Hz even "
                "without inhibition. Lower `rate`, or raise the background input `I_o`."
            )
        tuned = {f"{owner}.J_i": J_i}
        start = trial.init(key=key, initial=rest | {"S_e": _NUDGE * rest["S_e"]})
        run = simulate(trial.set(tuned), 2 * settling, state=start, transient=settling)
        found = np.asarray(run["rate"].values, float).mean(axis=0)
        if (misses := np.abs(found / target - 1)).max() <= tolerance:
            return net.set(tuned), net.init(key=key, initial=rest)
        # Noise shifts the mean rate from the steady one by a factor that changes little with it.
        aim = aim * np.clip(target / found, 0.8, 1.25)
    worst = misses.argmax()
    raise ValueError(
        f"After {trials} trials region {nodes.labels[worst]!r} fires at {found[worst]:.3g} Hz, not "
        f"{target[worst]:g}. Past some coupling the balanced state is unstable, whatever the "
        "inhibition: lower `G` or the gain. For a near miss, raise `trials` or `tolerance`."
    )


def _balance(
    probe: Network, model: AbstractExcInh, rate: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The `J_i` and the variables at which each region rests at `rate`, without noise."""
    opening = model.gamma_e * model.tau_e * rate
    rest = {"S_e": opening / (1 + opening), "S_i": np.zeros_like(rate)}
    # Monitors see the inputs after a step, so the variables are held still through it.
    frozen = probe.set(noise=None, gamma_e=0.0, gamma_i=0.0, tau_e=1e30, tau_i=1e30)
    # `S_e` follows from the rate alone. A second pass serves projections that carry `S_i`.
    for _ in range(2):
        run = simulate(frozen, frozen.dt, state=frozen.init(initial=rest))
        inputs = {name: run[name].values[0] for name in model.inputs}
        J_i, S_i = _solve(model, rest["S_e"], inputs, rate)
        rest["S_i"] = np.asarray(S_i, float)
    return np.asarray(J_i, float), rest


@eqx.filter_jit
def _solve(model: AbstractExcInh, S_e: Array, inputs: Values, rate: Numbers) -> tuple[Array, Array]:
    S_i = _root(lambda S_i: model.drift({"S_e": S_e, "S_i": S_i}, inputs)["S_i"], 0.0, 1.0, S_e)

    def excess(J_i: Array) -> Array:
        return replace(model, J_i=J_i).derived({"S_e": S_e, "S_i": S_i}, inputs)["rate_e"] - rate

    return _root(excess, -1.0, 1e6, S_e), S_i


def _root(falling: Callable[[Array], Array], low: float, high: float, like: Array) -> Array:
    """Where a falling function of each node crosses 0, by bisection."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        is_above = falling(middle) > 0
        return jnp.where(is_above, middle, ends[0]), jnp.where(is_above, ends[1], middle)

    return lax.fori_loop(0, 80, halve, (jnp.full_like(like, low), jnp.full_like(like, high)))[0]

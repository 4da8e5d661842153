"""The one compiled call behind a run."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay._base import check_fits, compiled, replace
from jaxdelay.delays._events import Events
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._choice import EngineName, choose_engine
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._run import Span, example_block, run_span
from jaxdelay.monitors import pools_after_transient
from jaxdelay.network import Network, State, record_needs, state_needs


@compiled
def run_compiled(
    net: Network,
    lags: dict[str, Lags],
    events: dict[str, Events],
    state: State,
    feeds: Feeds,
    spans: tuple[Span, Span],
    engine_name: EngineName,
    platform: str,
) -> tuple[State, dict[str, Array], str]:
    """The state after a transient and a recorded span, the records, and the engine's name."""
    # It runs only when a call is traced, so later calls do not pay for it.
    check_fits([*state_needs(net), *record_needs(net, spans[1].records)])
    net, lags, state, feeds = jax.tree.map(as_opaque, (net, lags, state, feeds))
    plan = Plan.of(net, lags, events)
    engine = choose_engine(engine_name, platform, plan, *example_block(net, plan, state, feeds))
    transient, span = spans
    if transient.steps:
        before = jax.tree.map(lambda rows: rows[: transient.steps], feeds)
        state, _ = run_span(net, plan, engine, state, before, transient)
        state = replace(state, _pools=pools_after_transient(net.monitors, state._pools))
        feeds = jax.tree.map(lambda rows: rows[transient.steps :], feeds)
    return *run_span(net, plan, engine, state, feeds, span), engine.name


def as_opaque(leaf: Any) -> Any:
    """Constants that XLA could fold would change the last bits between one split and another."""
    if not eqx.is_inexact_array(leaf):
        return leaf
    return lax.optimization_barrier(jnp.asarray(leaf, float))

"""Takes a state through one block, on one engine."""

import math
from collections.abc import Callable
from typing import final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import error_of, replace
from jaxdelay.engines._block import Block, arguments_of, past_depth
from jaxdelay.engines._carry import Example, Feeds
from jaxdelay.engines._engine import Engine
from jaxdelay.engines._loop import Records, even_length
from jaxdelay.engines._outside import noise_keys, with_signals
from jaxdelay.engines._records import is_reduced, records_of_block
from jaxdelay.lowering import Plan
from jaxdelay.network import MonitorMemory, State

_USUAL_STEPS = 4096
_LEAST_STEPS = 16
_MOST_STEPS = 32768
# Of a monitor that makes its samples smaller, a block holds no more than so many.
_MOST_SAMPLES = 512


@final
class EngineBlocks:
    """The `Blocks` of a plan on one engine, for states like `state`. Its memory is the state."""

    def __init__(self, plan: Plan, engine: Engine, state: State, feeds: Feeds) -> None:
        self.plan, self._state = plan, state
        self.cadences = {name: watch.cadence for name, watch in plan.watches.items()}
        self._keys = noise_keys(plan, state, feeds)
        self._runnable = engine.prepare(plan, Example.of(state, feeds))

    def block_length(self, steps: int, stretch: int) -> int:
        return even_length(stretch, self.longest(steps))

    def longest(self, steps: int) -> int:
        """The most steps that a block should have in a run of `steps`."""
        state, per_step = self._state, max(self._runnable.bytes_per_step, 1)
        is_whole = steps * per_step <= self._runnable.whole_bytes
        fitting = steps if is_whole else self._runnable.block_bytes // per_step
        length = min(max(_USUAL_STEPS, 4 * past_depth(state.past)), fitting)
        for name, watch in self.plan.watches.items():
            if is_reduced(self.plan, name):
                length = min(length, _MOST_SAMPLES * watch.sample_steps)
        # A gradient keeps one state for each block, and the steps of one block. This balances the
        # two, and makes the copying of a large past from block to block a small part of the work.
        per_state = 4 * sum(leaf.size for leaf in jax.tree.leaves((state.past, state.memory)))
        balanced = math.isqrt(steps * per_state // per_step)
        return min(max(length, balanced, 8 * per_state // per_step, _LEAST_STEPS), _MOST_STEPS)

    def edit(self, memory: State, change: Callable[[Plan, State], State]) -> State:
        return change(self.plan, memory)

    def advance(
        self, state: State, step: Array, feeds: Feeds, length: int
    ) -> tuple[State, Records]:
        plan, memory = self.plan, dict(state.memory)
        feeds = with_signals(plan, feeds, step, length)
        carry, transit = arguments_of(plan, state, feeds)
        errors = {o: _ready(state.variables[o], nodes) for o, nodes in carry.memory.items()}
        block = Block.of(plan, step, length, state.past, feeds, self._keys)
        learnt = {name: _ready(edges.values, edges) for name, edges in carry.learnt.items()}
        carry = carry._replace(memory=errors, learnt=learnt)
        carry, transit, taken = self._runnable.run(carry, transit, block)

        memory |= transit
        for owner, kept in (carry.memory | carry.learnt).items():
            memory[owner] = replace(kept, errors=lax.stop_gradient(kept.errors))
        records = {}
        for name in plan.watches:
            before: PyTree = memory[owner := MonitorMemory.owner(name)]
            pool, records[name] = records_of_block(
                plan, name, taken.samples[name], before.pool, step, length
            )
            memory[owner] = replace(before, nodes=carry.monitors[name], pool=pool)
        past = jax.tree.map(_shifted, state.past, taken.variables)
        return replace(state, variables=carry.variables, past=past, memory=memory), records


def _ready(variables: dict[str, Array], memory: PyTree) -> PyTree:
    """In a block, a rounding error has its variable's tangent: see `advance_compensated`."""
    return replace(memory, errors={v: error_of(variables[v], x) for v, x in memory.errors.items()})


def _shifted(past: Array, newer: Array) -> Array:
    if len(newer) >= len(past):
        return newer[len(newer) - len(past) :]
    return jnp.concatenate([past[len(newer) :], newer])

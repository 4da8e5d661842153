"""Calls a program's kernel, and gives JAX its gradient."""

import collections
import functools
from typing import final

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

from jaxdelay._base import arguments_read
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._arguments import (
    Arguments,
    GroupArguments,
    GroupResults,
    LineArguments,
    Results,
    Rows,
)
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._reverse import Wanted, pick, reverse, taping, weighed_ports
from jaxdelay.engines.fused.runtime import _weights
from jaxdelay.engines.fused.runtime._backend import Backend
from jaxdelay.engines.fused.runtime._calling import call
from jaxdelay.engines.fused.runtime._reverse_only import reverse_only, without_derivative

Kept = tuple[Arguments, list[Array], Wanted]


@final
class Machine:
    """A program on a device. The kernels of the reverse pass are compiled when first needed."""

    def __init__(self, backend: Backend, program: Program) -> None:
        self.backend, self.program = backend, program
        self._compiled = functools.cache(backend.machine)
        self._taping = taping(program)
        self._reverse = functools.cache(functools.partial(reverse, program))
        self._compiled(program)

    def run(self, args: Arguments, rows: Rows) -> Results:
        """Runs the schedule."""
        return self._call(self.program, args, rows, len(args.groups[0].schedule))

    def run_reversibly(self, args: Arguments, rows: Rows) -> Results:
        """`run`, with a reverse pass. It does not serve programs with queues."""
        run = jax.custom_vjp(lambda args: self.run(args, rows))
        run.defvjp(functools.partial(self._run_taping, rows), self._pull, symbolic_zeros=True)
        return run(reverse_only(args))

    def _call(self, program: Program, args: Arguments, rows: Rows, turns: int) -> Results:
        try:
            compiled = self._compiled(program)
        except UnavailableError as error:
            raise RuntimeError(
                f'The fused engine has no gradient for this run: {error} Or pass `engine="xla"`.'
            ) from error
        return without_derivative(lambda args: call(program, compiled, args, rows, turns), args)

    def _run_taping(self, rows: Rows, primals: Arguments) -> tuple[Results, Kept]:
        args: Arguments = jax.tree.map(lambda primal: primal.value, primals)
        asked = jax.tree.map(lambda primal: primal.perturbed, primals)
        wanted = Wanted(
            fixed=tuple(group.fixed for group in asked.groups),
            inputs=tuple(group.inputs for group in asked.groups),
            weights=tuple(line.taps.weights for line in asked.lines),
            edge_fixed=tuple(line.fixed for line in asked.lines),
        )
        turns = len(args.groups[0].schedule)
        taped = args._replace(groups=tuple(map(_with_turn_column, args.groups)))
        results = self._call(self._taping, taped, tuple((*own, turns) for own in rows), turns)
        tapes = [group.outputs.pop() for group in results.groups]
        return results, (taped, tapes, wanted)

    def _pull(self, kept: Kept, cotangents: Results) -> tuple[Arguments]:
        program, (args, tapes, wanted) = self.program, kept
        turns, indices = len(args.groups[0].schedule), range(len(program.groups))
        recalled = max(self._recalled_turns(index, wanted) for index in indices)
        back, rows = [], []
        for index, given in enumerate(args.groups):
            seeds = cotangents.groups[index]
            back.append(self._backwards(index, given, tapes[index], seeds, wanted, recalled))
            senders, receivers = weighed_ports(program, program.groups[index], wanted)
            streams = sum(senders) + 2 * sum(receivers)
            rows.append((*map(len, pick(wanted.inputs[index], given.inputs)), *[turns] * streams))
        back_args = args._replace(groups=tuple(back))
        results = self._call(self._reverse(wanted), back_args, tuple(rows), turns)

        traffic: dict[int, _weights.Traffic]
        traffic = collections.defaultdict(lambda: _weights.Traffic({}, {}, {}, {}))
        groups = []
        for index, (given, made) in enumerate(zip(args.groups, results.groups, strict=True)):
            outputs = made.outputs[sum(wanted.inputs[index]) :]
            self._note_traffic(traffic, index, given, outputs, wanted)
            groups.append(self._for_group(index, given, made, wanted))
        lines = tuple(
            self._for_line(index, given, results.states.get(index), traffic[index], wanted)
            for index, given in enumerate(args.lines)
        )
        return (Arguments(tuple(groups), lines, ()),)

    def _recalled_turns(self, index: int, wanted: Wanted) -> int:
        """How far the reverse pass must go into a group's past."""
        program, given = self.program, self.program.abstract_given(index)
        group, recall = program.groups[index], functools.partial(_weights.recall, program, index)
        if wanted.inputs[index][0] or any(program.lines[x.line].program for x in group.senders):
            return group.recalled
        read, _ = arguments_read(recall, given.fixed, given.inputs[0])
        return group.recalled * any(pick(wanted.fixed[index], read))

    def _backwards(
        self,
        index: int,
        given: GroupArguments,
        tape: Array,
        seeds: GroupResults,
        wanted: Wanted,
        recalled: int,
    ) -> GroupArguments:
        """A group's arguments for the reverse pass, from the cotangents `seeds` of its results."""
        group, schedule = self.program.groups[index], _with_turn_column(given).schedule
        for stream, cotangent in zip(group.outputs, seeds.outputs, strict=True):
            if isinstance(cotangent, SymbolicZero):
                schedule = schedule.at[:, stream.column].set(-1)
        # A turn that recalls is like the first, which replays. Its tape only has to be finite.
        rows = np.maximum(np.arange(group.recalled - recalled, group.recalled, dtype=np.int32), -1)
        older = jnp.tile(schedule[:1].at[:, -1].set(-1), (recalled, 1))
        schedule = jnp.concatenate([older.at[:, group.inputs[0].column].set(rows), schedule])
        totals = sum(fixed.width for fixed in pick(wanted.fixed[index], group.fixed))
        carry = _dense(seeds.carry, group.carry)
        return given._replace(
            carry=jnp.concatenate([carry, jnp.zeros((totals, group.nodes))]),
            inputs=(*given.inputs, tape, *(_dense(cotangent, 0) for cotangent in seeds.outputs)),
            schedule=schedule[::-1],
        )

    def _for_group(
        self, index: int, given: GroupArguments, made: GroupResults, wanted: Wanted
    ) -> GroupArguments:
        group, outputs = self.program.groups[index], iter(made.outputs)
        for_fixed, start = [], group.carry
        for fixed, is_wanted in zip(group.fixed, wanted.fixed[index], strict=True):
            totals = made.carry[start : (start := start + fixed.width * is_wanted)]
            for_fixed.append(
                None if not is_wanted else totals.sum(1) if fixed.is_shared else totals[0]
            )
        for_inputs = [
            _like(next(outputs), values) if is_wanted else None
            for is_wanted, values in zip(wanted.inputs[index], given.inputs, strict=True)
        ]
        for_carry = made.carry[: group.carry]
        return GroupArguments(for_carry, tuple(for_fixed), tuple(for_inputs), None, None)  # type: ignore[arg-type]

    def _note_traffic(
        self,
        traffic: dict[int, _weights.Traffic],
        index: int,
        given: GroupArguments,
        outputs: list[Array],
        wanted: Wanted,
    ) -> None:
        """Sorts the last outputs of a group's reverse pass by their lines."""
        program, group, streams = self.program, self.program.groups[index], iter(outputs)
        senders, receivers = weighed_ports(program, group, wanted)
        older = _weights.sent_before(program, index, given) if any(senders) else []
        for port, before in zip(pick(senders, group.senders), pick(senders, older), strict=True):
            line, said = program.lines[port.line], next(streams)
            traffic[port.line].said[port.first] = said
            if line.depth:
                said = said.reshape(len(said), -1, line.channels, group.nodes)
                traffic[port.line].sent[port.first] = _weights.sent_since(line, before, said)
        for port in pick(receivers, group.receivers):
            traffic[port.line].for_heard[port.first] = next(streams)
            traffic[port.line].for_delayed[port.first] = next(streams)

    def _for_line(
        self,
        index: int,
        given: LineArguments,
        state: Array | None,
        traffic: _weights.Traffic,
        wanted: Wanted,
    ) -> LineArguments:
        line, has_weights = self.program.lines[index], wanted.weights[index]
        for_weights, for_fixed = None, []
        if state is not None:
            start = line.taps * has_weights
            if has_weights:
                order = jax.lax.optimization_barrier(given.edges.by_source.edges)
                for_weights = jnp.zeros_like(state[:start])
                for_weights = for_weights.at[:, order].set(state[:start], unique_indices=True)
            for values, is_wanted in zip(given.fixed, wanted.edge_fixed[index], strict=True):
                totals = state[start : (start := start + len(values) * is_wanted)]
                for_fixed.append(totals.sum(1) if is_wanted else None)
        elif has_weights:
            dots = self.backend.lagged_dots(self.program.dtype)
            for_weights = _weights.for_weights(dots, line, given, traffic)
        taps = given.taps._replace(lags=None, weights=for_weights)  # type: ignore[arg-type]
        return LineArguments(None, taps, tuple(for_fixed))  # type: ignore[arg-type]


def _with_turn_column(args: GroupArguments) -> GroupArguments:
    turns = jnp.arange(len(args.schedule), dtype=jnp.int32)
    return args._replace(schedule=jnp.hstack([args.schedule, turns[:, None]]))


def _dense(cotangent: Array | SymbolicZero, rows: int) -> Array:
    if isinstance(cotangent, SymbolicZero):
        return jnp.zeros((rows, *cotangent.shape[1:]), cotangent.dtype)
    return cotangent


def _like(cotangent: Array, values: Array) -> Array:
    """A stream that all nodes share gets the sum of their cotangents."""
    return cotangent if cotangent.shape == values.shape else cotangent.sum(-1, keepdims=True)

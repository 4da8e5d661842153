"""Calls a program's kernel, and gives JAX its gradient."""

import functools
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int, UInt32

from jaxdelay._base import arguments_read
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._reverse import Wanted, pick, reverse, taping
from jaxdelay.engines.fused.program._wiring import Wiring
from jaxdelay.engines.fused.runtime._backend import Backend, Kernel
from jaxdelay.lowering import SortedEdges, Taps

# The last carry, and the output streams followed by the content of each queue.
Results = tuple[Array, list[Array]]


class Arguments(NamedTuple):
    """Everything that a kernel reads. A queue is its starts, places, amounts and content."""

    carry: Float[Array, "carry node"]
    fixed: list[Float[Array, "_ node"]]
    inputs: list[Float[Array, "_ _ _"]]
    keys: UInt32[Array, "draw 2"]
    schedule: Int[Array, "turn column"]
    taps: Taps
    queues: list[tuple[Array, Array, Array, Array]]
    ends: SortedEdges


@jax.tree_util.register_static
class _Static:
    """Takes a value that is no array from the forward rule to the backward one."""

    def __init__(self, value: Any) -> None:
        self.value = value


@final
class Machine:
    """A program on a device. The kernels of the reverse pass are compiled when first needed."""

    def __init__(self, backend: Backend, program: Program, wiring: Wiring) -> None:
        self.backend, self.program, self.wiring = backend, program, wiring
        self._kernel = functools.cache(lambda program: backend.machine(program, wiring))
        self._taping = taping(program)
        self._reverse = functools.cache(functools.partial(reverse, program))
        self._kernel(program)

    def run(self, args: Arguments, rows: tuple[int, ...], recalled: int) -> Results:
        """Runs the schedule. `rows` gives the length of each output stream.

        The first `recalled` turns of the schedule only recall the past.
        """
        return self._call(self.program, args, rows, recalled)

    def run_reversibly(self, args: Arguments, rows: tuple[int, ...], recalled: int) -> Results:
        """`run`, with a reverse pass. It does not serve programs with pairs or queues."""
        run = jax.custom_vjp(lambda args: self.run(args, rows, recalled))
        run.defvjp(
            functools.partial(self._run_taping, rows, recalled),
            functools.partial(self._run_reverse, recalled),
            symbolic_zeros=True,
        )
        return run(args)

    def _call(
        self, program: Program, args: Arguments, rows: tuple[int, ...], recalled: int
    ) -> Results:
        wiring, dtype = self.wiring, program.dtype
        edges = wiring.compress(args.ends, args.taps, transpose=program.recalling is None)
        fixed = jnp.concatenate([jnp.zeros((0, wiring.nodes), dtype), *args.fixed])
        streams = zip(rows, program.outputs, strict=True)
        shapes: list[Any] = [(count, stream.width, wiring.nodes) for count, stream in streams]
        shapes += [(queue.slots, queue.columns) for queue in program.queues]
        queues = jax.tree.leaves(args.queues)
        carry, *outputs = self._kernel(program)(
            [args.carry, fixed, args.schedule, args.keys, *edges, *queues, *args.inputs],
            [jax.ShapeDtypeStruct(shape, dtype) for shape in (args.carry.shape, *shapes)],
            [len(args.schedule) - recalled, recalled, wiring.nodes, wiring.depth, len(wiring)],
        )
        return carry, outputs

    def _run_taping(
        self, rows: tuple[int, ...], recalled: int, primals: Any
    ) -> tuple[Results, Any]:
        args, asked = (
            jax.tree.map(lambda p, f=f: getattr(p, f), primals) for f in ("value", "perturbed")
        )
        wanted = Wanted(tuple(asked.fixed), tuple(asked.inputs), asked.taps.weights)
        turns = len(args.schedule) - recalled
        # The reverse of a recalling turn ignores its tape, which only has to be finite.
        args = _with_column(args, jnp.maximum(jnp.arange(-recalled, turns), 0))
        carry, (*outputs, tape) = self._call(self._taping, args, (*rows, turns), recalled)
        return (carry, outputs), (args, tape, _Static(wanted))

    def _run_reverse(self, recalled: int, kept: Any, cotangents: Results) -> tuple[Arguments]:
        args, tape, static = kept
        wanted: Wanted = static.value
        for_carry, for_outputs = cotangents
        totals = [jnp.zeros_like(values) for values in pick(wanted.fixed, args.fixed)]
        turns = len(args.schedule) - recalled
        schedule = _with_column(args, jnp.maximum(jnp.arange(-recalled, turns), -1)).schedule
        for stream, cotangent in zip(self.program.outputs, for_outputs, strict=True):
            if isinstance(cotangent, SymbolicZero):
                schedule = schedule.at[:, stream.column].set(-1)
        if not self._needs_recalled_turns(wanted):
            schedule = schedule[recalled:]

        back = args._replace(
            carry=jnp.concatenate([_dense(for_carry, len(args.carry)), *totals]),
            inputs=[*args.inputs, tape, *(_dense(cotangent, 0) for cotangent in for_outputs)],
            schedule=schedule[::-1],
        )
        rows = [*map(len, pick(wanted.inputs, args.inputs)), *[turns] * (3 * wanted.weights)]
        try:
            carry, outputs = self._call(self._reverse(wanted), back, tuple(rows), 0)
        except UnavailableError as error:
            raise RuntimeError(
                f'The fused engine has no gradient for this run: {error} Or pass `engine="xla"`.'
            ) from error

        for_carry, *totals = jnp.split(carry, np.cumsum([len(args.carry), *map(len, totals)])[:-1])
        for_fixed = [totals.pop(0) if is_wanted else None for is_wanted in wanted.fixed]
        for_inputs = [
            _like(outputs.pop(0), values) if is_wanted else None
            for is_wanted, values in zip(wanted.inputs, args.inputs, strict=True)
        ]
        for_weights = self._for_weights(args, recalled, *outputs) if wanted.weights else None
        none: Any = None
        for_taps = Taps(none, for_weights)  # type: ignore[arg-type]
        return (Arguments(for_carry, for_fixed, for_inputs, none, none, for_taps, [], none),)  # type: ignore[arg-type]

    def _recall(self, fixed: list[Array], past: Array) -> Array:
        """What one node sends for one row of its past."""
        blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self.program.abstract_given())
        flags = jnp.array(self.program.recalling)
        given = blank._replace(fixed=fixed, inputs=[past, *blank.inputs[1:]], flags=flags)
        return self.program.turn(given).sent

    def _needs_recalled_turns(self, wanted: Wanted) -> bool:
        given = self.program.abstract_given()
        read, _ = arguments_read(self._recall, given.fixed, given.inputs[0])
        return wanted.inputs[0] or any(pick(wanted.fixed, read))

    def _for_weights(
        self, args: Arguments, recalled: int, said: Array, for_heard: Array, for_delayed: Array
    ) -> Array:
        """Each weight's gradient: a cotangent's dot product with what was sent a lag before."""
        program, wiring, lags = self.program, self.wiring, args.taps.lags
        lines, channels, turns = program.lines, program.channels, len(said)

        def by_row(values: Array) -> Array:
            values = values.reshape(-1, lines, channels, wiring.nodes)
            return values.transpose(1, 3, 0, 2).reshape(wiring.rows, -1)

        recall = jax.vmap(jax.vmap(self._recall, (1, 1), 2), (None, 0))
        older = recall(args.fixed, args.inputs[0][:recalled])
        newer = said.reshape(turns, -1, lines, channels, wiring.nodes)[:, program.sending]
        # Two rows of zeros stand for the times before the past, which only the first turns see.
        sent = jnp.concatenate([jnp.zeros_like(newer[:2]), older, newer])
        ages = lags[None] + jnp.arange(-1, program.taps - 1, dtype=jnp.int32)[:, None]
        starts = jnp.where(ages < 0, -1, (recalled + 2 - ages) * channels)
        delayed = self._dots(args.ends, by_row(sent), by_row(for_delayed), starts)
        instant = self._dots(
            args.ends, by_row(said), by_row(for_heard), jnp.where(lags == 0, 0, -1)[None]
        )
        return delayed.at[0].add(instant[0])

    def _dots(
        self, ends: SortedEdges, sent: Array, cotangents: Array, starts: Int[Array, "tap edge"]
    ) -> Array:
        wiring, dtype = self.wiring, self.program.dtype
        if not len(wiring):
            return jnp.zeros(starts.shape, dtype)
        kernel: Kernel = self.backend.lagged_dots(dtype)
        return kernel(
            [sent, cotangents, ends.sources, ends.targets, starts.astype(jnp.int32)],
            [jax.ShapeDtypeStruct(starts.shape, dtype)],
            [sent.shape[1], cotangents.shape[1], len(wiring), len(starts)],
        )[0]


def _with_column(args: Arguments, column: Array) -> Arguments:
    schedule = jnp.concatenate([args.schedule, column[:, None].astype(jnp.int32)], axis=1)
    return args._replace(schedule=schedule)


def _dense(cotangent: Any, rows: int) -> Array:
    if isinstance(cotangent, SymbolicZero):
        return jnp.zeros((rows, *cotangent.shape[1:]), cotangent.dtype)
    return cotangent


def _like(cotangent: Array, values: Array) -> Array:
    """A stream that all nodes share gets the sum of their cotangents."""
    return cotangent if cotangent.shape == values.shape else cotangent.sum(-1, keepdims=True)

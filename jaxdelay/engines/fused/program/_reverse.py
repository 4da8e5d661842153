"""Derives the reverse pass of a program, as another program for the same machine.

The transpose of a delayed sum is the same sum over the reversed edges, backwards in time. So the
reverse pass takes the turns and their exchanges in the opposite order, and sends cotangents.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.engines.fused.program._program import Given, Made, Program, Stream


class Wanted(NamedTuple):
    """Which arguments need a gradient. The carry always gets one."""

    fixed: tuple[bool, ...]
    inputs: tuple[bool, ...]
    weights: bool


def taping(program: Program) -> Program:
    """`program` with one more output, which holds what the reverse pass needs to redo a turn.

    The schedule gets one more column for it.
    """

    def turn(given: Given) -> Made:
        made = program.turn(given)
        tape = jnp.concatenate([given.carry, given.heard.ravel(), given.delayed.ravel()])
        return made._replace(outputs=[*made.outputs, tape])

    outputs = *program.outputs, _tape(program)
    return dataclasses.replace(program, turn=turn, outputs=outputs, columns=program.columns + 1)


def reverse(program: Program, wanted: Wanted) -> Program:
    """The reverse pass of `taping(program)`.

    It carries the cotangents of the carry and of the wanted fixed values. It reads the inputs, the
    tape and the outputs' cotangents. It writes the cotangents of the wanted inputs and then, for
    the weights, what was said with the cotangents of what was heard and delayed. The schedule gets
    one more column for those.
    """
    count = len(program.inputs)

    def turn(given: Given) -> Made:
        inputs, tape, for_outputs = (
            given.inputs[:count],
            given.inputs[count],
            given.inputs[count + 1 :],
        )
        carry, heard, delayed = jnp.split(tape, [program.carry, len(tape) - given.delayed.size])

        def forward(carry: Array, fixed: list[Array], free: list[Array], *sums: Array) -> Made:
            return program.turn(
                given._replace(
                    carry=carry,
                    fixed=_merge(wanted.fixed, fixed, given.fixed),
                    inputs=_merge(wanted.inputs, free, inputs),
                    heard=sums[0].reshape(given.heard.shape),
                    delayed=sums[1].reshape(given.delayed.shape),
                )
            )

        free = pick(wanted.fixed, given.fixed), pick(wanted.inputs, inputs)
        made, pull = jax.vjp(forward, carry, *free, heard, delayed)
        for_carry, totals = jnp.split(given.carry, [program.carry])
        for_carry, for_fixed, outputs, for_heard, for_delayed = pull(
            Made(for_carry, for_outputs, given.heard[::-1], given.delayed, made.ends, made.fired)
        )
        totals = totals + jnp.concatenate([jnp.zeros(0), *for_fixed])
        if wanted.weights:
            outputs = [*outputs, made.said.ravel(), for_heard, for_delayed]
        said = for_heard.reshape(given.heard.shape)[::-1]
        sent = for_delayed.reshape(given.delayed.shape)
        carry = jnp.concatenate([for_carry, totals])
        return made._replace(carry=carry, outputs=outputs, said=said, sent=sent)

    outputs = [stream._replace(is_shared=False) for stream in pick(wanted.inputs, program.inputs)]
    if wanted.weights:
        width, exchanges = program.lines * program.channels, len(program.fractions)
        outputs += [Stream(n * width, program.columns + 1) for n in (exchanges, exchanges, 1)]
    return dataclasses.replace(
        program,
        turn=turn,
        carry=program.carry + sum(pick(wanted.fixed, program.fixed)),
        inputs=(*program.inputs, _tape(program), *program.outputs),
        outputs=tuple(outputs),
        columns=program.columns + 2,
        sending=len(program.fractions) - 1 - program.sending,
        recalling=None,
    )


def pick(mask: tuple[bool, ...], items: "list | tuple") -> list:
    """The items where `mask` is true."""
    return [item for keep, item in zip(mask, items, strict=True) if keep]


def _merge(mask: tuple[bool, ...], picked: list[Array], items: list[Array]) -> list[Array]:
    new = iter(picked)
    return [next(new) if keep else item for keep, item in zip(mask, items, strict=True)]


def _tape(program: Program) -> Stream:
    sums = (len(program.fractions) + 1) * program.lines * program.channels
    return Stream(program.carry + sums, program.columns)

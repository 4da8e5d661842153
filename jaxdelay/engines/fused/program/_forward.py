"""Expresses the step of a network as a program for the machine."""

import dataclasses
import functools
import itertools
from typing import Any, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdelay._base import arguments_read, replace
from jaxdelay.engines._block import REPLAYED, Block, past_depth
from jaxdelay.engines._carry import Carry, Flags, Signals, Taken, Transit
from jaxdelay.engines._firing import Columns
from jaxdelay.engines._step import step
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.program._packing import Packing, are_shared, one_node, pad_nodes, spread
from jaxdelay.engines.fused.program._program import FIRST_FLAG, Given, Made, Program, Queue, Stream
from jaxdelay.lowering import Parts, Plan


@final
class Forward:
    """The program for blocks like `block`, and the packing of its arguments.

    It holds no traced value, since the rules of a gradient use it after the trace has ended.

    Attributes:
        lines: The projections in the order of their lines. Without one that splits, an empty line
            stands first, unless the network is one of spikes alone.
    """

    def __init__(self, plan: Plan, carry: Carry, transit: Transit, block: Block) -> None:
        self.nodes = max(map(plan.size, plan.parts.models))
        taps = max([1, *(len(tap.weights) for tap in plan.taps.values())])
        self._plan = plan = replace(plan.abstract(), parts=one_node(plan.parts))
        self._split = [name for name, link in plan.links.items() if not link.pairwise]
        self._pairwise = [name for name, link in plan.links.items() if link.pairwise]
        has_lines = bool(plan.links) or not plan.spiking
        empty = [None] if has_lines and not self._split else []
        self.lines: list[str | None] = [*empty, *self._split, *self._pairwise]
        self._carry = Packing(carry)
        self._past = Packing(jax.tree.map(lambda rows: rows[0], block.past))
        feeds, self._feeds = jax.tree.flatten(block.feeds)
        self._drawn = [(o, v) for o in sorted(block.keys) for v in sorted(block.keys[o])]
        self._samples: dict[str, Packing] = {}

        quiet = self._flags(Flags(False, True, dict.fromkeys(plan.watches, False), True))
        past_column, feed_column, kept_column = range(
            FIRST_FLAG + len(quiet), FIRST_FLAG + len(quiet) + 3
        )
        pairwise = [plan.links[name] for name in self._pairwise]
        self.program = Program(
            turn=self._turn,
            dtype=jnp.result_type(float),
            carry=self._carry.width,
            fixed=(),
            uniform=(),
            inputs=(
                Stream(self._past.width, past_column, is_rare=True),
                *(Stream(1, feed_column, is_shared=feed.shape[1] == 1) for feed in feeds),
            ),
            outputs=(),
            columns=kept_column + 1 + len(plan.watches),
            draws=tuple(plan.draws[at] for at in self._drawn),
            lines=len(empty + self._split),
            channels=max([1, *(plan.links[name].channels for name in self._split)]),
            taps=taps,
            fractions=plan.exchanges if has_lines else (),
            sending=0,
            quiet=tuple(quiet),
            recalling=(True, *[False] * (len(quiet) - 1)),
            pair_terms=tuple(functools.partial(self._terms, name) for name in self._pairwise),
            pair_channels=max([1, *(link.channels for link in pairwise)]),
            queues=tuple(
                Queue(plan.size(link.route.source), columns, slots, link.is_early)
                for name, link in plan.spike_links.items()
                for slots, columns in [transit[name].queue.shape]
            ),
        )

        # Only a trace can tell which parameters a turn reads, and what the samples look like.
        read, _ = arguments_read(self._probe, plan.parts, self.program.abstract_given())
        self._is_read = jax.tree.leaves(read)
        leaves = [x for x, r in zip(jax.tree.leaves(plan.parts), self._is_read, strict=True) if r]
        if any(leaf.dtype != self.program.dtype for leaf in leaves):
            raise UnavailableError("a parameter is not a float. Make it one, or a static field.")
        outputs = [Stream(self._past.width, kept_column)] + [
            Stream(self._samples[name].width, column, is_rare=True)
            for column, name in enumerate(plan.watches, kept_column + 1)
        ]
        fixed = tuple(leaf.size for leaf in leaves)
        uniform = tuple(itertools.compress(are_shared(plan.parts), self._is_read))
        self.program = dataclasses.replace(
            self.program, fixed=fixed, uniform=uniform, outputs=tuple(outputs)
        )

    def arguments(
        self, parts: Parts, carry: Carry, block: Block
    ) -> tuple[Array, list[Array], list[Array], Array]:
        """The carry, fixed values, input streams and noise keys of a block."""
        depth = past_depth(block.past)
        past = jax.tree.map(lambda x: jnp.pad(x, ((depth - len(x), 0), (0, 0)), "edge"), block.past)
        past = self._past.pack_rows(past, self.nodes, depth)
        feeds = [
            (feed if feed.shape[1] == 1 else pad_nodes(feed, self.nodes))[:, None]
            for feed in jax.tree.leaves(block.feeds)
        ]
        keys = jnp.array([block.keys[o][v] for o, v in self._drawn], jnp.uint32).reshape(-1, 2)
        fixed = spread(parts, self._is_read, self.nodes)
        return self._carry.pack(carry, self.nodes), fixed, [past, *feeds], keys

    def schedule(self, block: Block) -> Int[Array, "turn column"]:
        """The block's turns, after one that recalls each older row of the past."""
        flags = self._flags(block.flags)
        unusual = [flag != quiet for flag, quiet in zip(flags, self.program.quiet, strict=True)]
        rows = [block.sample_rows[name] for name in self._plan.watches]
        none = jnp.full_like(block.steps, -1)
        past = jnp.where(block.flags.replaying, past_depth(block.past) + block.past_rows, none)
        kept = block.kept_rows[max(block.kept, key=lambda x: x[1])[0]] if block.kept else none
        columns = [past, block.feed_rows, kept, *rows]
        busy = functools.reduce(jnp.logical_or, unusual)
        turns = jnp.stack([block.steps, busy, *flags, *columns], axis=1, dtype=jnp.int32)
        older = jnp.arange(past_depth(block.past) - REPLAYED, dtype=jnp.int32)[:, None]
        is_past = jnp.arange(self.program.columns)[None] == self.program.inputs[0].column
        return jnp.concatenate([jnp.where(is_past, older, turns[:1]), turns])

    def output_rows(self, block: Block) -> tuple[int, ...]:
        """The length of each output stream."""
        return max([1, *dict(block.kept).values()]), *(
            dict(block.slots)[name] for name in self._plan.watches
        )

    def results(self, carry: Array, outputs: list[Array]) -> tuple[Carry, Taken]:
        """What the kernel made, as pytrees."""
        pairs = zip(self._plan.watches, outputs[1:], strict=True)
        samples = {name: self._samples[name].unpack_rows(rows) for name, rows in pairs}
        return self._carry.unpack(carry), Taken(self._past.unpack_rows(outputs[0]), samples)

    def _flags(self, flags: Flags) -> list[Any]:
        emitting = [flags.emitting[name] for name in self._plan.watches]
        return [flags.replaying, flags.observing, flags.advancing, *emitting]

    def _parts(self, fixed: list[Array]) -> Parts:
        values, (leaves, structure) = iter(fixed), jax.tree.flatten(self._plan.parts)
        leaves = [
            next(values).reshape(leaf.shape) if is_read else jnp.zeros(leaf.shape, leaf.dtype)
            for leaf, is_read in zip(leaves, self._is_read, strict=True)
        ]
        return jax.tree.unflatten(structure, leaves)

    def _turn(self, given: Given) -> Made:
        return self._turn_with(self._parts(given.fixed), given)

    def _terms(self, name: str, fixed: list[Array], source: Array, target: Array) -> Array:
        return self._terms_with(self._parts(fixed), name, source, target)

    def _probe(self, parts: Parts, given: Given) -> Any:
        terms = [
            self._terms_with(parts, name, *[given.paired[0, 0]] * 2) for name in self._pairwise
        ]
        return self._turn_with(parts, given), terms

    def _terms_with(self, parts: Parts, name: str, source: Array, target: Array) -> Array:
        link = self._plan.links[name]
        count = len(link.route.reads)
        terms = link.terms(parts.couplings[name].first, source[:count], target[:count])
        return _widen(terms, self.program.pair_channels)

    def _turn_with(self, parts: Parts, given: Given) -> Made:
        plan, (replaying, observing, advancing, *emitting) = self._plan, given.flags
        flags = Flags(
            replaying, observing, dict(zip(plan.watches, emitting, strict=True)), advancing
        )
        feeds = jax.tree.unflatten(self._feeds, given.inputs[1:])
        for (owner, variable), draw in zip(self._drawn, given.draws, strict=True):
            feeds.draws.setdefault(owner, {})[variable] = draw[None]
        wires = _Wires(plan, self._split, self._pairwise, given)
        carry = self._carry.unpack(given.carry[:, None])
        past = self._past.unpack(given.inputs[0][:, None])
        carry, taken = step(plan, parts, carry, past, feeds, flags, wires)

        outputs = [self._past.pack(taken.variables, 1)[:, 0]]
        for name, watch in plan.watches.items():
            size = plan.size(watch.owner)
            shapes = jax.tree.map(
                lambda x, size=size: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype),
                taken.samples[name],
            )
            self._samples[name] = Packing(shapes)
            outputs.append(self._samples[name].pack(taken.samples[name], 1)[:, 0])
        exchanges, pairs, width = given.paired.shape
        said = jnp.array(wires.said, float).reshape(given.heard.shape)
        sent = said[0] if exchanges else given.delayed
        ends = jnp.array(wires.ends, float).reshape(exchanges, pairs, 2, width)
        return Made(self._carry.pack(carry, 1)[:, 0], outputs, said, sent, ends, wires.fired)


@final
class _Wires:
    """Stands in for the edges: what is heard is an argument, and what is said is a result."""

    def __init__(self, plan: Plan, split: list[str], pairwise: list[str], given: Given) -> None:
        self._links, self._split, self._pairwise, self._given = plan.links, split, pairwise, given
        self._spike_links = plan.spike_links
        self.said: list[Array] = []
        self.ends: list[Array] = []
        self.fired = given.due

    def exchange(self, stage: int, sent: Signals, own: Signals) -> Signals:
        if not len(self._given.heard):
            return {}
        heard, paired = self._given.heard[stage], self._given.paired[stage]
        said = [_widen(sent[name][0], heard.shape[1]) for name in self._split]
        self.said.append(jnp.stack(said) if said else jnp.zeros_like(heard))
        ends = [
            _widen(end[name][0], paired.shape[1]) for name in self._pairwise for end in (sent, own)
        ]
        self.ends.append(jnp.array(ends, float).reshape(len(paired), 2, paired.shape[1]))
        return self._by_name(self._split, heard) | self._by_name(self._pairwise, paired)

    def delayed(self) -> Signals:
        return self._by_name(self._split, self._given.delayed)

    def early(self) -> Columns:
        return self._due(is_early=True)

    def deliver(self, spikes: Columns) -> Columns:
        if links := self._spike_links.values():
            self.fired = jnp.concatenate([spikes[link.route.source] for link in links])
        return self._due(is_early=False)

    def _due(self, is_early: bool) -> Columns:
        due, links = self._given.due, enumerate(self._spike_links.items())
        return {name: due[k : k + 1] for k, (name, link) in links if link.is_early == is_early}

    def _by_name(self, names: list[str], sums: Float[Array, "line channel"]) -> Signals:
        return {
            name: sums[line : line + 1, : self._links[name].channels]
            for line, name in enumerate(names)
        }


def _widen(values: Array, width: int) -> Array:
    return (
        values
        if len(values) == width
        else jnp.concatenate([values, jnp.zeros(width - len(values))])
    )

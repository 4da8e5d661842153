"""Expresses the step of a network as a program for the machine."""

import dataclasses
import itertools
from typing import NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.engines._block import REPLAYED, Block
from jaxdelay.engines._carry import Carry, Taken, Transit
from jaxdelay.engines.fused.program._arguments import Arguments, LineArguments, Results, Rows
from jaxdelay.engines.fused.program._joining import join_edges
from jaxdelay.engines.fused.program._packing import one_node
from jaxdelay.engines.fused.program._pairwise import Pairwise
from jaxdelay.engines.fused.program._population import PopulationGroup
from jaxdelay.engines.fused.program._ports import Ports
from jaxdelay.engines.fused.program._program import Program
from jaxdelay.engines.fused.program._queues import Queues
from jaxdelay.engines.fused.program._wiring import as_one_line, wire_alone, wire_sums
from jaxdelay.lowering import Plan


class Standing(NamedTuple):
    """The arguments that are the same for all blocks of a run."""

    fixed: list[tuple[Array, ...]]
    lines: tuple[LineArguments, ...]


@final
class Forward:
    """The `program` for blocks like `block`, with a group for each population.

    The lines of weighted sums come first, and then one for each pairwise projection.
    """

    def __init__(
        self, plan: Plan, carry: Carry, transit: Transit, block: Block, *, prefers_one_line: bool
    ) -> None:
        owners, parts = sorted(plan.parts.models), one_node(plan.parts)
        wirings = wire_sums(plan, parts)
        one = as_one_line(plan, wirings) if prefers_one_line and not plan.spiking else None
        self._wirings = [one] if one else wirings
        self._pairwise = {
            name: Pairwise(link, parts.couplings[name])
            for name, link in sorted(plan.links.items())
            if link.pairwise
        }
        for name, pairwise in self._pairwise.items():
            wiring = wire_alone(plan, name)
            self._wirings.append(
                wiring._replace(line=wiring.line._replace(program=pairwise.program))
            )
        self._queues = Queues(plan, owners, transit)
        lines = tuple(wiring.line for wiring in self._wirings)
        # An empty line stands in where a GPU needs one, and has an exchange of its own.
        fractions = plan.exchanges or (0.0,) * len(lines)
        outline = Program(jnp.result_type(float), (), lines, self._queues.queues, fractions)

        self._groups = []
        for index, owner in enumerate(owners):
            ports = Ports(plan, owner, index, self._wirings, self._pairwise, self._queues)
            reached = lines if one else [lines[port.line] for port in ports.senders]
            depth = max([REPLAYED, *(line.depth for line in reached)])
            self._groups.append(PopulationGroup(plan, ports, depth, carry, block, outline))
        self.program = dataclasses.replace(outline, groups=tuple(x.group for x in self._groups))

    def standing(self, plan: Plan) -> Standing:
        """Those of a run of `plan`."""
        fixed = [()] * (len(self._wirings) - len(self._pairwise)) + [
            pairwise.shared(plan.parts.couplings[name]) for name, pairwise in self._pairwise.items()
        ]
        lines = zip(self._wirings, fixed, strict=True)
        return Standing(
            [group.parameters(plan) for group in self._groups],
            tuple(LineArguments(*join_edges(plan, wiring), own) for wiring, own in lines),
        )

    def arguments(
        self, plan: Plan, standing: Standing, carry: Carry, transit: Transit, block: Block
    ) -> tuple[Arguments, Rows]:
        """What the kernel gets for a block, and the lengths of the streams that it fills."""
        pairs = zip(self._groups, standing.fixed, strict=True)
        groups = tuple(group.arguments(fixed, carry, block) for group, fixed in pairs)
        args = Arguments(groups, standing.lines, self._queues.arguments(plan, transit, block))
        return args, tuple(group.output_rows(block) for group in self._groups)

    def results(
        self, plan: Plan, made: Results, before: Carry, transit: Transit
    ) -> tuple[Carry, Transit, Taken]:
        """What the kernel made, as pytrees."""
        transit, samples = self._queues.results(plan, transit, made.queues)
        monitors = {name: before.monitors[name] for name in samples}
        carry, taken = Carry({}, {}, monitors, {}, {}, {}), Taken({}, samples)
        for group, results in zip(self._groups, made.groups, strict=True):
            fields = itertools.chain(carry, taken), itertools.chain(*group.results(results))
            for whole, part in zip(*fields, strict=True):
                whole.update(part)  # type: ignore[attr-defined]
        return carry, transit, taken

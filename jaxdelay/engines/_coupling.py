"""Works out what the continuous projections add to their targets' inputs, stage by stage."""

import functools
from collections.abc import Callable, Iterable
from typing import Protocol, final

import jax.numpy as jnp

from jaxdelay.engines._carry import Signals
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._signals import own_values, receive, send
from jaxdelay.lowering import Parts, Plan
from jaxdelay.network import Fields


class Sums(Protocol):
    """An engine's sums over the continuous edges, for one step."""

    def exchange(self, index: int, sent: Signals, own: Signals) -> Signals:
        """The instant part of the sums of an exchange. A link's first also feeds its delay lines.

        A pairwise link sends its sources' values, has its targets' values in `own`, and gets back
        its whole sum. So does any link that `delayed` leaves out.
        """

    def delayed(self) -> Signals:
        """The delayed part of each sum at the end of the step, once its link has been exchanged."""


@final
class Contributions:
    """The latest contribution of each link within a step, which starts with the sums `before`."""

    def __init__(
        self, plan: Plan, parts: Parts, sums: Sums, before: Signals, given: Fields
    ) -> None:
        self._plan, self._parts, self._sums = plan, parts, sums
        self._before, self._given = before, given
        self._instant: Signals = {}
        self._added: dict[str, Fields] = {}

    @property
    def inputs(self) -> Fields:
        """What the couplings add."""
        return self._total({}, self._added, wired=False)

    @property
    def drive(self) -> Fields:
        """What is held through the step: stimuli, data, and the `Wire`s between modules."""
        return self._total(self._given, self._added, wired=True)

    def start(self, variables: Fields, speaking: Callable[[Fields], Fields]) -> Fields:
        """Takes the first stage, which sends `speaking(known)`, and gives what is then `known`."""
        self._evaluate(self._plan.stages[0], self._plan.links, variables, self._before, speaking)
        return self._known(variables)

    def shown(self, variables: Fields, last_given: Fields) -> Fields:
        """The inputs at the end of the last step, as monitors see them."""
        plan, other = self._plan, Contributions(self._plan, self._parts, self._sums, {}, last_given)
        other._added = dict(self._added)
        for name in (name for name, link in plan.links.items() if link.is_wire):
            other._added[name] = self._received(name, variables, self._before)
        other._evaluate(plan.showing, (), variables, self._before)
        return add_fields(other.inputs, other.drive)

    def take_stage(self, stage: int, variables: Fields) -> None:
        """Evaluates the links that are not held at a later stage, whose variables these are."""
        plan, after = self._plan, self._sums.delayed()
        share = plan.solver.fractions[stage]
        between = {
            name: x if share == 1 else (1 - share) * self._before[name] + share * x
            for name, x in after.items()
        }
        again = [name for name, link in plan.links.items() if not link.is_held]
        self._evaluate(plan.stages[stage], again, variables, between)

    def _evaluate(
        self,
        exchanges: range,
        renewed: Iterable[str],
        variables: Fields,
        delayed: Signals,
        speaking: Callable[[Fields], Fields] = lambda known: known,
    ) -> None:
        plan, parts = self._plan, self._parts
        for name in (name for name in renewed if plan.links[name].is_ahead):
            self._added[name] = receive(plan, parts, name, variables, delayed.get(name))
        for index in exchanges:
            names = [name for name, link in plan.links.items() if index in link.exchanges]
            known = self._known(variables)
            sent, own = (
                send(plan, parts, speaking(known), names),
                own_values(plan, parts, known, names),
            )
            self._instant |= self._sums.exchange(index, sent, own)
            for name in names:
                link = plan.links[name]
                if link.is_wire and index == link.exchanges[0]:
                    self._added[name] = self._received(name, known, self._sums.delayed())
                elif not (link.is_wire or link.is_ahead):
                    self._added[name] = self._received(name, known, delayed)

    def _received(self, name: str, known: Fields, delayed: Signals) -> Fields:
        sums = self._instant.get(name)
        sums = sums + delayed[name] if sums is not None and name in delayed else sums
        return receive(self._plan, self._parts, name, known, sums)

    def _known(self, variables: Fields) -> Fields:
        """The variables, and beside them the inputs so far on which some output depends."""
        needed = {pair for link in self._plan.links.values() for pair in link.needs}
        if not needed:
            return variables
        known, inputs = (
            {o: dict(x) for o, x in variables.items()},
            add_fields(self.inputs, self.drive),
        )
        for owner, name in sorted(pair for pair in needed if pair[0] in known):
            none = jnp.zeros(self._parts.models[owner].size)
            known[owner][name] = inputs.get(owner, {}).get(name, none)
        return known

    def _total(self, start: Fields, added: dict[str, Fields], *, wired: bool) -> Fields:
        names = (name for name, link in self._plan.links.items() if link.is_wire == wired)
        return functools.reduce(add_fields, (added.get(name, {}) for name in names), start)

"""What a fit needs of a way to search: `Descent` or `Evolution`."""

from typing import Protocol

from jaxtyping import PyTree

from jaxdelay.fitting._history import History
from jaxdelay.fitting._problem import Member, Offsets
from jaxdelay.simulation import Study
from jaxdelay.store import Program


class Search(Protocol):
    """Moves the offsets of all networks, and has a state of its own."""

    def start(self, offsets: Offsets) -> PyTree:
        """The state before the first step."""

    def step(self, step: int, data: PyTree, state: PyTree, histories: list[History]) -> PyTree:
        """Takes a step for each network that is still running, and returns the next state."""

    def arrays(self, state: PyTree) -> list[PyTree]:
        """What a store keeps of a state."""

    def restored(self, state: PyTree, arrays: list[PyTree]) -> PyTree:
        """The inverse of `arrays`, given the first state."""

    def programs(self, study: Study, member: Member, data: PyTree) -> dict[str, Program]:
        """The loss and the optimizer, traced for one network, as a store compares them."""

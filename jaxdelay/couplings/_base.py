"""The forms that a coupling can take."""

import abc
from collections.abc import Mapping
from typing import ClassVar

import equinox as eqx
from jaxtyping import Array, PyTree

from jaxdelay.models import Values


class AbstractCoupling(eqx.Module):
    r"""A coupling that splits around a weighted, delayed sum, written for scalars.

    $c_i = \text{receive}(\sum_j w_{ij}\,\text{send}(x_j(t - \tau_{ij})),\ x_i(t))$

    Each numeric field is a parameter: one value, or one for each target node. A parameter that
    differs between targets and is used in `send` makes the coupling as slow as a pairwise one.
    """

    @abc.abstractmethod
    def send(self, source: Array) -> PyTree:
        """What a source puts on its edges: a scalar or a tuple of them.

        A plain Python number in the tuple costs nothing, and arrives times the summed weight.
        """

    @abc.abstractmethod
    def receive(self, summed: PyTree, target: Array) -> Array:
        """The input, from the weighted sums of what was sent and the target's present value."""


class AbstractPairwiseCoupling(eqx.Module):
    r"""A coupling that needs both ends of each edge at once, written for scalars.

    $c_i = \text{post}(\sum_j w_{ij}\,\text{pre}(x_j(t - \tau_{ij}),\ x_i(t)))$

    `pre` runs once for each edge rather than each node, so prefer `AbstractCoupling` where the
    equation splits. A `pre` that ignores its target is split automatically.
    """

    @abc.abstractmethod
    def pre(self, source: Array, target: Array) -> Array:
        """The term of one edge, before its weight."""

    def post(self, summed: Array) -> Array:
        """The input, from the weighted sum of the terms."""
        return summed


class AbstractPlasticCoupling(AbstractPairwiseCoupling):
    """A pairwise coupling whose weights learn, written for one edge. It runs on the xla engine.

    The weights live in the state, and only start at those of the edges. Each numeric field is a
    parameter: one value, or one for each target node.

    Attributes:
        initial: Any further variables of an edge, with the values that they start at.
        bounds: The least and the greatest value of `"weight"` or a variable, or `None` for either.
        reads: Further entries of the state that `drift` gets, with no delay: variables of the
            edge's ends, such as `"pre.x"` and `"post.x"`, or of a population of one node, such as
            `"dopamine.x"`.
    """

    initial: ClassVar[Mapping[str, float]] = {}
    bounds: ClassVar[Mapping[str, tuple[float | None, float | None]]] = {}
    reads: ClassVar[tuple[str, ...]] = ()
    learns: ClassVar[bool] = True

    @abc.abstractmethod
    def drift(self, state: Values) -> Values:
        """The slopes, per ms, of `"weight"` and of any variables that change.

        `state` has those, the `reads`, and what `pre` gets: the delayed `"source"` and the present
        `"target"`. Of several signals, which share the weight, it has the first. Euler's method
        takes the step, through which the weight is held.
        """

    def pre(self, source: Array, target: Array) -> Array:
        """The term of one edge, before its weight. By default it is the source."""
        return source


Coupling = AbstractCoupling | AbstractPairwiseCoupling

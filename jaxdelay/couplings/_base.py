"""The two forms that a coupling can take."""

import abc

import equinox as eqx
from jaxtyping import Array, PyTree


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


Coupling = AbstractCoupling | AbstractPairwiseCoupling

"""What every synapse provides."""

import abc
from collections.abc import Mapping
from typing import ClassVar, final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxdelay.models import Values


class AbstractSynapse(eqx.Module):
    """Makes a variable of the target jump when a spike arrives.

    Attributes:
        onto: The variable. By default it is the one in the projection's target, or else the first.
        before_threshold: Deliver between integration and the threshold test, as NEST does, rather
            than after it, as Brian2 does. Every delay must then be at least one step.
        gradient_width: The gradient for a delay is the slope of the loss over arrival times within
            about this many ms, or one step if that is more. It can be annealed with `set`.
    """

    onto: str | None = eqx.field(default=None, static=True)
    before_threshold: bool = eqx.field(default=False, static=True, kw_only=True)
    gradient_width: float = eqx.field(default=0.0, kw_only=True)


@final
class Static(AbstractSynapse):
    """Adds the edge's weight.

    Attributes:
        at_arrival: Read the weight when a spike arrives, as Brian2 does, rather than when it is
            sent. This matters only if weights change while spikes are in flight, and costs as
            much as a plastic synapse.
    """

    at_arrival: bool = eqx.field(default=False, static=True, kw_only=True)


class AbstractPlasticSynapse(AbstractSynapse):
    """A synapse with variables of its own, written for one edge.

    Each method gets those variables and `"weight"`, and returns the ones that it changes. Each
    numeric field is a parameter: one value, or one for each edge.

    Attributes:
        initial: The variables, with the values that they start at.
        learns: Whether the rule changes `"weight"`, which then lives in the state and only starts
            at the edges' weights.
        bounds: Optionally `{variable: (low, high)}`, within which the changes from `on_pre`,
            `on_post` and `drift` are kept. `None` leaves a side open. As a property, it can
            depend on parameters.
        reads: Further entries of the state that `on_pre`, `on_post` and `drift` get: variables of
            the edge's ends, such as `"pre.v"` and `"post.v"`, or of a population of one node, such
            as `"dopamine.x"`. They have the values of this step, before any jump or reset.
        uniform: Further entries for `on_pre` and `on_post`, drawn between 0 and 1 for each edge and
            event. Those in `normal` are standard normal.
    """

    initial: ClassVar[Mapping[str, float]] = {}
    learns: ClassVar[bool] = False
    reads: ClassVar[tuple[str, ...]] = ()
    uniform: ClassVar[tuple[str, ...]] = ()
    normal: ClassVar[tuple[str, ...]] = ()

    def decay(self, state: Values, elapsed: float) -> Values:
        """The changes over `elapsed` ms without a spike, which can be any length of time."""
        return {}

    @abc.abstractmethod
    def on_pre(self, state: Values) -> tuple[Values, Array]:
        """The changes when a spike arrives, and what it adds to the target."""

    def on_post(self, state: Values) -> Values:
        """The changes when the target fires, after any arrival of the same step."""
        return {}

    def drift(self, state: Values) -> Values:
        """The slopes, per ms, of variables that `decay` cannot follow. It costs time in each step.

        Euler's method takes the step, after the neurons' and before any arrival.
        """
        return {}

    def output(self, state: Values) -> Array | float:
        """What the synapse adds to an input of its target in each step.

        That is the input which `onto` or the projection's target names, or else the first.
        The other of the two may name the variable that `on_pre` makes jump.
        """
        return 0.0

    def _weight_range(self) -> tuple[ArrayLike, ArrayLike] | None:
        """The least and the greatest weight, if the rule has such limits."""
        return None


def defines(kind: type, method: str) -> bool:
    """Whether a kind of synapse has its own version of an optional `method`."""
    default = getattr(AbstractPlasticSynapse, method)
    return issubclass(kind, AbstractPlasticSynapse) and getattr(kind, method) is not default


def bounds_of(synapse: AbstractSynapse) -> Mapping[str, tuple[float | None, float | None]]:
    """The `bounds` of a synapse. If they are no dict, they are a parameter that it uses itself."""
    bounds = getattr(synapse, "bounds", None)
    return bounds if isinstance(bounds, Mapping) else {}


def clipped(value: Array, low: ArrayLike | None, high: ArrayLike | None) -> Array:
    """Like `jnp.clip`, which would halve the gradient of a value on a limit at every event."""
    value = value if low is None else jnp.where(value < low, low, value)
    return value if high is None else jnp.where(value > high, high, value)


def takes_every_step(kind: type) -> bool:
    """Whether a kind of synapse has work to do between its events."""
    return defines(kind, "drift") or defines(kind, "output")


def reads_at_arrival(synapse: AbstractSynapse) -> bool:
    """Whether the queue must keep each edge's spikes apart, rather than add up their weights."""
    return not isinstance(synapse, Static) or synapse.at_arrival

"""What every stimulus provides."""

import abc
import dataclasses
from typing import final

import equinox as eqx
from jaxtyping import Array, Float, Int

PER_NODE = "What differs between nodes goes in `weights`."


@final
@dataclasses.dataclass(frozen=True)
class Step:
    """One step of a run, for which a stimulus gives one value.

    Attributes:
        index: The step runs from `index * dt` to `(index + 1) * dt`. This integer stays exact
            after float32 times have run out of digits.
        dt: The length of the step in ms.
        at_start: Whether the solver asks for the value at the start of the step, as it does with
            `hold_coupling`. Otherwise it asks for the mean over the step, to second order.
    """

    index: Int[Array, ""]
    dt: float
    at_start: bool

    @property
    def time(self) -> Float[Array, ""]:
        """The time in ms at which to evaluate a smooth waveform."""
        return (self.index.astype(float) + (0.0 if self.at_start else 0.5)) * self.dt


class AbstractStimulus(eqx.Module):
    """A waveform in time, times a weight for each node.

    Attributes:
        onto: An input of the model, by default its first. Or a variable, to whose derivative the
            stimulus is then added directly, as in The Virtual Brain.
        weights: One value, or one for each node.
    """

    onto: str | None = eqx.field(default=None, static=True, kw_only=True)
    weights: float = eqx.field(default=1.0, kw_only=True)

    @abc.abstractmethod
    def waveform(self, step: Step) -> Float[Array, ""]:
        """The value that is held through `step`."""

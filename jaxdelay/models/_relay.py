"""A node that passes on what it gets."""

from typing import final

import equinox as eqx

from jaxdelay.models._base import AbstractModel, Values


@final
class Relay(AbstractModel):
    """A node without variables, whose outputs are its inputs of the same instant.

    It gathers many edges into one value, such as the mean of a region's vertices, or hands one
    value on to many edges, with no delay of its own.

    Args:
        signals: The name of each input.
        outputs: Those that a projection reads unless told otherwise, by default all.
    """

    signals: tuple[str, ...] = eqx.field(static=True)
    _outputs: tuple[str, ...] = eqx.field(static=True)

    variables = ()

    def __init__(
        self, signals: tuple[str, ...] = ("x",), outputs: tuple[str, ...] | None = None
    ) -> None:
        self.signals = (signals,) if isinstance(signals, str) else tuple(signals)
        self._outputs = self.signals if outputs is None else tuple(outputs)

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.signals

    @property
    def outputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._outputs

    def drift(self, state: Values, inputs: Values) -> Values:
        return {}

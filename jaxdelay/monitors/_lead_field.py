"""EEG and MEG."""

from collections.abc import Iterable
from typing import final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxdelay._base import flag_field, matrix_field
from jaxdelay.monitors._average import AbstractAveragingMonitor
from jaxdelay.monitors._base import Axes, Signal
from jaxdelay.monitors._sums import steady_product, steady_sum


def _as_labels(labels: Iterable[object] | None) -> tuple[str, ...] | None:
    if isinstance(labels, str) or not isinstance(labels, Iterable | None):
        raise TypeError(f"`LeadField.labels` is {labels!r}. Pass a list of the sensors' names.")
    return None if labels is None else tuple(map(str, labels))


@final
class LeadField(AbstractAveragingMonitor):
    """Records EEG or MEG as [time, sensor]: a matrix times the nodes' means over each period.

    Attributes:
        matrix: What each sensor sees of each node, as [sensor, node].
        average_reference: Subtract the mean over the sensors.
        labels: A name for each sensor.
    """

    matrix: Float[Array, "sensor node"] = matrix_field("LeadField.matrix")
    average_reference: bool = flag_field("LeadField.average_reference", False)
    labels: tuple[str, ...] | None = eqx.field(
        default=None, static=True, kw_only=True, converter=_as_labels
    )

    def _check(self, signal: Signal) -> None:
        shape, size = np.shape(self.matrix), len(signal.labels)
        if shape[1:] != (size,) or not shape[0]:
            hint = " Its transpose would fit." if len(shape) == 2 and shape[0] == size else ""
            if len(shape) == 2 and 0 < shape[1] < size and not hint:
                hint = " Add a column of zeros for each that is unseen, such as a subcortical node."
            raise ValueError(
                f"`LeadField.matrix` has shape {shape}. "
                f"Pass [sensor, node], with a column for each of the {size} nodes.{hint}"
            )
        if self.labels is not None and len(self.labels) != shape[0]:
            raise ValueError(
                f"There are {len(self.labels)} `LeadField.labels`. Give one a sensor: {shape[0]}."
            )

    def combine(self, samples: tuple[Array, ...], signal: Signal) -> Array:
        sensors = steady_product(jnp.asarray(self.matrix), self.means(samples, signal))
        return sensors - steady_sum(sensors) / len(sensors) if self.average_reference else sensors

    def axes(self, signal: Signal) -> Axes:
        return {"sensor": self.labels}

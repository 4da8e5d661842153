"""What a fit gives back."""

import dataclasses
from typing import Literal, final

import numpy as np
from jaxtyping import Float, PyTree

from jaxdelay._base import Summary, value_range
from jaxdelay.network import Network

Status = Literal[
    "running", "finished", "stopped", "interrupted", "non-finite", "exploding", "out-of-range"
]


@final
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`.

    Attributes:
        network: The network after the last step, or the last good one if the fit failed.
        values: The fitted values of `network` by name, your own quantities among them. Those of
            edges come as one value for each edge; `network.get` gives the matrix.
        losses: The loss at the start of each step, or with `CMAES` the lowest of its generation.
        metrics: What the loss returned beside its value, by name, each as [step, ...].
        validation: The validation loss by the number of steps taken.
        validation_metrics: The metrics of those validations, each as [validation, ...].
        best: The network with the lowest validation loss, or without validation the lowest loss.
        best_values: The fitted values of `best`.
        status: `"finished"`; `"stopped"` by the callback or the end of the data; `"interrupted"`;
            `"non-finite"`, `"exploding"` or `"out-of-range"` if the fit failed; and in a callback
            `"running"`.
        message: What happened, and after a failure what to change.
    """

    network: Network
    values: dict[str, PyTree]
    losses: Float[np.ndarray, " step"]
    metrics: dict[str, np.ndarray]
    validation: dict[int, float]
    validation_metrics: dict[str, np.ndarray]
    best: Network
    best_values: dict[str, PyTree]
    status: Status
    message: str

    def __repr__(self) -> str:
        parts = [f"{self.status} after {len(self.losses)} steps"]
        if len(self.losses):
            parts.append(f"loss {self.losses[0]:.4g} -> {self.losses[-1]:.4g}")
        for name, value in self.values.items():
            if isinstance(value, np.ndarray):
                shown = f"array of {list(value.shape)}" if value.ndim else f"{value:.6g}"
            else:
                shown = type(value).__name__
            parts.append(f"{name}={shown}")
        return f"Fit({', '.join(parts)})"

    def _repr_html_(self) -> str:
        rows = []
        for name, losses in (("loss", self.losses), ("validation", [*self.validation.values()])):
            if len(losses):
                rows.append((name, f"{losses[0]:.4g} -> {losses[-1]:.4g}"))
        for name, value in self.values.items():
            if isinstance(value, np.ndarray):
                shape = f" in {list(value.shape)}" if value.ndim else ""
                rows.append((name, value_range(value) + shape))
            else:
                rows.append((name, type(value).__name__))
        if self.message and not self.message.startswith(self.status.capitalize()):
            rows.append(("message", self.message))
        return Summary(f"Fit: {self.status} after {len(self.losses)} steps", rows).html()

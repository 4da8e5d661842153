"""What a fit gives back."""

import dataclasses
from typing import Any, Literal, final

import numpy as np
from jaxtyping import Float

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
        losses: The loss at the start of each step.
        metrics: What the loss returned beside its value, by name, each as [step, ...].
        validation: The validation loss by the number of steps taken.
        best: The network with the lowest validation loss, or without validation the lowest loss.
        best_values: The fitted values of `best`.
        status: `"finished"`; `"stopped"` by the callback or the end of the data; `"interrupted"`;
            `"non-finite"`, `"exploding"` or `"out-of-range"` if the fit failed; and in a callback
            `"running"`.
        message: What happened, and after a failure what to change.
    """

    network: Network
    values: dict[str, Any]
    losses: Float[np.ndarray, " step"]
    metrics: dict[str, np.ndarray]
    validation: dict[int, float]
    best: Network
    best_values: dict[str, Any]
    status: Status
    message: str

    def __repr__(self) -> str:
        parts = [f"{self.status} after {len(self.losses)} steps"]
        if len(self.losses):
            parts.append(f"loss {self.losses[0]:.4g} -> {self.losses[-1]:.4g}")
        for name, value in self.values.items():
            is_array = isinstance(value, np.ndarray)
            shown = f"array{value.shape}" if is_array else type(value).__name__
            parts.append(
                f"{name}={value:.6g}" if is_array and not value.ndim else f"{name}={shown}"
            )
        return f"Fit({', '.join(parts)})"

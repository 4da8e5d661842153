"""The linear node."""

from typing import final

from jaxdelay.models._base import AbstractModel, Values


@final
class Linear(AbstractModel):
    r"""A node that grows or decays exponentially.

    $\dot x = \gamma x + \text{drive}$

    Attributes:
        gamma: The growth rate in 1/ms, negative for decay. The default is TVB's. Its time
            constant is a single default step, so use a finer `dt` to follow that decay itself.
    """

    gamma: float = -10.0

    variables = ("x",)
    inputs = ("drive",)
    outputs = ("x",)
    initial = {"x": (-1.0, 1.0)}

    def drift(self, state: Values, inputs: Values) -> Values:
        return {"x": self.gamma * state["x"] + inputs["drive"]}

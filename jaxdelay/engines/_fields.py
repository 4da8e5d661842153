"""Arrays by population and name."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.models import AbstractModel
from jaxdelay.network import Fields


def add_fields(a: Fields, b: Fields) -> Fields:
    """The sum of `a` and `b`, in which a missing array counts as zeros."""
    total = {owner: dict(values) for owner, values in a.items()}
    for owner, values in b.items():
        into = total.setdefault(owner, {})
        for name, value in values.items():
            into[name] = into[name] + value if name in into else value
    return total


def complete_inputs(model: AbstractModel, given: dict[str, Array]) -> dict[str, Array]:
    """Each input of one node, which is 0 if nothing adds into it."""
    return {name: given.get(name, jnp.zeros(())) for name in model.inputs}

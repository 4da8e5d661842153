"""Short-term depression and facilitation."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import as_numbers, check_between, is_traced
from jaxdelay.models import Values
from jaxdelay.synapses._base import AbstractPlasticSynapse


@final
class TsodyksMarkram(AbstractPlasticSynapse):
    r"""A synapse that uses up its resources (Tsodyks et al. 1998, Neural Comput. 10:821).

    An arrival raises the utilisation $u$ by $U (1 - u)$, delivers $w u x$, and takes $u x$ from
    the resources $x$. Between arrivals $u$ decays to 0 and $x$ recovers to 1.

    Attributes:
        release: $U$, the share of the resources that a first spike releases.
        tau_facilitation: The time constant of `utilisation` in ms. 0 means no facilitation.
        tau_recovery: The time constant of `resources` in ms.
    """

    release: float = 0.5
    tau_facilitation: float = 20.0
    tau_recovery: float = 800.0

    initial = {"utilisation": 0.0, "resources": 1.0}

    def __check_init__(self) -> None:
        check_between(self, "tau_recovery", remedy="Use a time above 0 ms.")
        as_numbers("tau_facilitation", self.tau_facilitation, minimum=0.0)
        release = as_numbers("release", self.release, minimum=0.0)
        if not is_traced(release) and (release > 1).any():
            raise ValueError(f"`release` goes up to {release.max():g}. Use a share of 1 or less.")

    def decay(self, state: Values, elapsed: float) -> Values:
        recovered = (state["resources"] - 1) * jnp.expm1(-elapsed / self.tau_recovery)
        forgets = self.tau_facilitation == 0
        kept = jnp.exp(-elapsed / jnp.where(forgets, 1.0, self.tau_facilitation))
        return {
            "utilisation": jnp.where(forgets, 0.0, state["utilisation"] * kept),
            "resources": state["resources"] + recovered,
        }

    def on_pre(self, state: Values) -> tuple[Values, Array]:
        utilisation = state["utilisation"] + self.release * (1 - state["utilisation"])
        released = utilisation * state["resources"]
        changes = {"utilisation": utilisation, "resources": state["resources"] - released}
        return changes, state["weight"] * released

"""The two-population Wong-Wang model with a gain for each region."""

from typing import final

from jaxdelay.models._reduced_wong_wang_exc_inh import AbstractExcInh


@final
class DecoBalancedExcInh(AbstractExcInh):
    r"""`ReducedWongWangExcInh`, with $M_i (a_k u_k - b_k)$ in place of $a_k u_k - b_k$.

    Deco et al. 2021, Sci. Adv. 7:eabf4752. The defaults are TVB's.

    Attributes:
        M_i: The gain of both pools, which the paper takes from maps of gene expression.
    """

    M_i: float = 1.0

    def _gain(self) -> float:
        return self.M_i

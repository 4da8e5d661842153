"""A coupling made from two plain functions."""

from collections.abc import Callable
from typing import final

import equinox as eqx
from jaxtyping import Array

from jaxdelay.couplings._base import AbstractPairwiseCoupling


@final
class Custom(AbstractPairwiseCoupling):
    r"""A coupling from your own functions of scalars.

    $c_i = \text{gain} \cdot \text{post}(\sum_j w_{ij}\,\text{pre}(x_j(t - \tau_{ij}), x_i(t)))$

    For example `Custom(lambda source, target: jnp.tanh(source - target), gain=0.1)`. To sweep or
    fit other parameters than `gain`, subclass `AbstractPairwiseCoupling`.
    """

    gain: float
    _pre: Callable[[Array, Array], Array] = eqx.field(static=True)
    _post: Callable[[Array], Array] | None = eqx.field(static=True)

    def __init__(
        self,
        pre: Callable[[Array, Array], Array],
        post: Callable[[Array], Array] | None = None,
        gain: float = 1.0,
    ) -> None:
        if not callable(pre) or not (post is None or callable(post)):
            raise TypeError("`Custom` takes the functions `pre(source, target)` and `post(sum)`.")
        self.gain, self._pre, self._post = gain, pre, post

    def pre(self, source: Array, target: Array) -> Array:
        return self._pre(source, target)

    def post(self, summed: Array) -> Array:
        return self.gain * (summed if self._post is None else self._post(summed))

"""Finds out, by tracing, what projections with the same kind of coupling can share.

If `send` reads no parameter, one source's values serve them all. If `receive` is some gains times
a linear function of the sums, plus anything that does not depend on the sums, then the gains can
move into the weights, and one sum serves all projections into a target.
"""

import itertools
from typing import NamedTuple, final

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, Literal, Var
from jaxtyping import Array, PyTree

from jaxdelay._base import arguments_read
from jaxdelay.couplings import AbstractCoupling
from jaxdelay.lowering import Link, Nodewise

# A value is a sum of terms, and a term is a product of factors. A factor is the number of a
# parameter, or one of these two. What depends on the target alone is left out.
Terms = frozenset[tuple[int, ...]]
_SUM, _UNKNOWN = -1, -2
_PLAIN: Terms = frozenset({()})
_KEEP_TERMS = {"add", "sub", "neg"}


class Sharing(NamedTuple):
    """What a coupling can share.

    Attributes:
        gains: The places of the gains among its shared parameters, or `None` without that form.
    """

    has_plain_send: bool
    gains: tuple[int, ...] | None


@final
class LinearPart(AbstractCoupling):
    """What a coupling makes of its sums when its gains are 1, without what it adds to that."""

    coupling: AbstractCoupling

    def send(self, source: Array) -> PyTree:
        return self.coupling.send(source)

    def receive(self, summed: PyTree, target: Array) -> Array:
        zeros = jax.tree.map(jnp.zeros_like, summed)
        return jax.jvp(lambda sums: self.coupling.receive(sums, target), (zeros,), (summed,))[1]


def sharing_of(link: Link, coupling: Nodewise) -> Sharing:
    """What a link that is not pairwise can share, given the parameters of one node."""
    signals = [0.0] * len(link.route.reads)
    read, _ = arguments_read(lambda part, x: link.terms(part.first, x, x), coupling, signals)
    has_plain_send = not any(jax.tree.leaves(read))
    if link.is_wire or not issubclass(coupling.kind, AbstractCoupling):
        return Sharing(has_plain_send, None)

    finish = jax.make_jaxpr(lambda part, *args: link.finish(part.first, *args))
    jaxpr = finish(coupling, [0.0] * link.channels, signals, 0.0).jaxpr
    shared = [_UNKNOWN if x.shape else k for k, x in enumerate(jax.tree.leaves(coupling.shared))]
    factors = [*[_UNKNOWN] * len(coupling.each), *shared, *[_SUM] * link.channels]
    inputs = [frozenset({(factor,)}) for factor in factors] + [_PLAIN] * len(signals)
    results = _terms(jaxpr, [*inputs, frozenset({(_UNKNOWN,)})])
    match [term for term in frozenset().union(*results) if _SUM in term]:
        case [term] if term.count(_SUM) == 1 and _UNKNOWN not in term:
            return Sharing(has_plain_send, term[1:])
    return Sharing(has_plain_send, None)


def _terms(jaxpr: Jaxpr, inputs: list[Terms]) -> list[Terms]:
    known: dict[Var, Terms] = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= dict.fromkeys(jaxpr.constvars, _PLAIN)

    def read(var: Var | Literal) -> Terms:
        return _PLAIN if isinstance(var, Literal) else known[var]

    for equation in jaxpr.eqns:
        name, args = equation.primitive.name, [read(var) for var in equation.invars]
        terms = frozenset().union(*args)
        if name == "mul":
            terms = frozenset(tuple(sorted(a + b)) for a, b in itertools.product(*args))
        elif name == "div" and args[1] == _PLAIN:
            terms = args[0]
        elif name == "convert_element_type" and equation.params["new_dtype"].kind == "f":
            pass
        elif name not in _KEEP_TERMS and any(terms):
            has_sum = any(_SUM in term for term in terms)
            terms = frozenset({(_UNKNOWN, _SUM) if has_sum else (_UNKNOWN,)})
        known |= dict.fromkeys(equation.outvars, terms or _PLAIN)
    return [read(var) for var in jaxpr.outvars]

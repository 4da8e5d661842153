"""Expands selectors, and matches them against ports."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdelay.modules._identifiers import (
    ABSENT,
    NAME,
    Identifier,
    Identifiers,
    chained,
    joined,
    positions,
)
from jaxdelay.modules._parser import Chain, Level, Parser

Selector = str | Iterable[Sequence[str | int]]


class _Terms(NamedTuple):
    """Ports, and the number of the comma term that each comes from, which orders a `+`."""

    ports: Identifiers
    terms: np.ndarray


def expand(selector: str, among: Any = None) -> list[Identifier]:
    """The ports that a selector denotes, in order, each as a tuple of names and integers.

    `"/lam/[L1,L2][0:2]"` gives `("lam", "L1", 0)`, `("lam", "L1", 1)`, `("lam", "L2", 0)`, ...
    A selector may denote 20 million ports of 32 levels, and nest parentheses 32 deep.

    Args:
        selector: The selector.
        among: A `Module`, or another selector. The result is then those of its ports that start
            with a port of `selector`, in their own order, and `*` and `[n:]` may be used.
    """
    if not isinstance(selector, str):
        raise TypeError(f"`selector` is {selector!r}. Pass a string such as '/lam/L1[0:4]'.")
    if among is None:
        return selected(selector).tuples()
    ports = among._ports if hasattr(among, "_ports") else selected(among)
    return ports[matches(selector, ports)].tuples()


def selected(selector: Selector, *, wildcards: bool = False) -> Identifiers:
    """The ports of a selector, or of a list of tuples."""
    if not isinstance(selector, Iterable):
        raise TypeError(f"{selector!r} is no selector. Pass a string such as '/lam/L1[0:4]'.")
    if not isinstance(selector, str):
        return Identifiers.of(selector)
    if not selector.strip():
        return Identifiers.of([])
    return _evaluate(Parser(selector, wildcards=wildcards).parse()).ports


def has_wildcards(ports: Identifiers) -> bool:
    """Whether any level of these ports stands for many."""
    return not all(map(NAME.fullmatch, ports.names))


def matches(selector: str, ports: Identifiers) -> np.ndarray:
    """The rows of `ports` that start with a port of `selector`."""
    both = chained([selected(selector, wildcards=True), ports])
    wanted, known = np.split(both.codes, [len(both) - len(ports)])
    wild = {-2 - k: name for k, name in enumerate(both.names) if not NAME.fullmatch(name)}
    # Rows that have the same wildcards at the same levels are looked up together.
    shapes = np.where(np.isin(wanted, [ABSENT, *wild]), wanted, 0)
    found = np.zeros(len(known), bool)
    for shape in np.unique(shapes, axis=0):
        alike = wanted[(shapes == shape[None]).all(1)][:, shape == 0]
        fits = positions(Identifiers(known[:, shape == 0]), Identifiers(alike)) >= 0
        for column, code in zip(known.T, shape, strict=True):
            if code in wild:
                fits &= column != ABSENT if wild[code] == "*" else column >= int(wild[code][:-1])
        found |= fits
    return np.flatnonzero(found)


def _evaluate(tree: Level | Chain) -> _Terms:
    if not tree.size:
        return _Terms(Identifiers.of([]), np.zeros(0, int))
    if isinstance(tree, Level):
        return _Terms(_choices(tree.choices), np.zeros(tree.size, int))
    pending = [_evaluate(tree.operands[-1])]
    for operand, sign in zip(tree.operands[-2::-1], reversed(tree.operators), strict=True):
        left = _evaluate(operand)
        if sign == ",":
            pending.append(left)
            continue
        right = _listed(pending[::-1])
        if sign == "+":
            pending = [_product(left, right)]
        else:
            pending = [_Terms(joined(left.ports, right.ports), np.arange(len(left.ports)))]
    return _listed(pending[::-1])


def _choices(choices: Any) -> Identifiers:
    if isinstance(choices, range):
        return Identifiers(np.arange(choices.start, choices.stop)[:, None])
    if isinstance(choices[0], int):
        return Identifiers(np.array(choices)[:, None])
    names, places = np.unique(choices, return_inverse=True)
    return Identifiers(-2 - places[:, None], tuple(names.tolist()))


def _listed(parts: list[_Terms]) -> _Terms:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.terms) for part in parts[:-1])])
    terms = [part.terms + start for part, start in zip(parts, starts, strict=True)]
    return _Terms(chained([part.ports for part in parts]), np.concatenate(terms))


def _product(left: _Terms, right: _Terms) -> _Terms:
    """Comma terms are paired first, and the brackets within each pair expand afterwards."""
    first, second = np.indices((len(left.terms), len(right.terms))).reshape(2, -1)
    terms = left.terms[first]
    if right.terms.any():
        terms = terms * len(right.terms) + right.terms[second]
        order = np.argsort(terms, kind="stable")
        first, second, terms = first[order], second[order], terms[order]
    return _Terms(joined(left.ports[first], right.ports[second]), terms)

"""Prints functions that run in tight loops, apart from their terms that are the same for all."""

from collections.abc import Mapping

import jax.numpy as jnp

from jaxdelay.engines.fused.codegen._graph import SELECT, Graph, Term
from jaxdelay.engines.fused.codegen._statements import Stores, print_body


def print_with_derived(functions: Mapping[str, tuple[Graph, Stores]]) -> str:
    """Static `functions`, given by their heads, and `derive`, which fills `DERIVED` numbers.

    Those are what depends on the shared parameters alone, such as `exp(-dt / tau)`. Compilers lift
    only the simplest of such terms out of a loop.
    """
    derive, text, count = "", "", 0
    for head, (graph, stores) in functions.items():
        lifted = [(f"derived[{k}]", x) for k, x in enumerate(_same_for_all(graph, stores), count)]
        derive += f"  {{\n{print_body(graph, lifted)}  }}\n"
        for place, term in lifted:
            graph.terms[term] = Term(place, (), graph.terms[term].dtype)
        graph.terms[:] = map(_without_branch, graph.terms)
        text += (
            f"template <class Node> static INLINE void {head} {{\n{print_body(graph, stores)}}}\n"
        )
        count += len(lifted)
    return (
        f"static constexpr int DERIVED = {count};\n"
        f"static INLINE void derive(const real* shared, real* derived) {{\n{derive}}}\n{text}"
    )


def _without_branch(term: Term) -> Term:
    is_choice = term.form == SELECT and term.dtype.kind == "f"
    return term._replace(form="Blend({0}, {2}, {1})") if is_choice else term


def _same_for_all(graph: Graph, stores: Stores) -> list[int]:
    """The largest real terms behind `stores` that read nothing but shared parameters."""
    is_same: list[bool] = []
    for position, (form, operands, _) in enumerate(graph.terms):
        is_given = position in graph.constants or form.startswith("shared[")
        is_same.append(all(is_same[x] for x in operands) if operands else is_given)
    found, seen, pending = [], set(), [term for _, term in stores]
    while pending:
        if (position := int(pending.pop())) not in seen:
            seen.add(position)
            term = graph.terms[position]
            if is_same[position] and term.operands and term.dtype == jnp.result_type(float):
                found.append(position)
            else:
                pending += term.operands
    return sorted(found)

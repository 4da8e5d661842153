"""From named values to a network, and calling the user's function."""

import inspect
from collections.abc import Callable, Iterable, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from jaxdelay._base import arguments_read, as_count, is_traced, unknown
from jaxdelay.network import Network, parameters_of, resolve

# What is swept or fitted, by name.
Values = dict[str, PyTree]
Apply = Callable[[Network, Values], PyTree]
Place = tuple[str, str]


def check_network(net: object) -> None:
    """Sweeps and fits loop on the host, so they need concrete networks."""
    if not isinstance(net, Network):
        raise TypeError(f"`net` is a {type(net).__name__}. Pass a `Network`.")
    if is_traced(net):
        raise TypeError(
            "`net` is traced. Make this call outside `jit`, `vmap` and `grad`; inside them, use "
            "`jax.vmap` and `jax.grad` with `net.set`."
        )


def locate(net: Network, name: str, apply: Apply | None) -> Place | None:
    """The owner and own name of a parameter, or `None` for a quantity of the user's own."""
    if not isinstance(name, str):
        raise TypeError(f"{name!r} is no name. Use strings, such as 'gain'.")
    if name == "dt" or name.rpartition(".")[2] == "max_delay":
        raise ValueError(
            f"`{name}` decides the shape of arrays, so it cannot vary within a sweep or a fit. "
            f"Loop over `net.set({{{name!r}: value}})` in Python instead."
        )
    try:
        return resolve(net, name)
    except ValueError as error:
        if apply is None:
            raise ValueError(f"{error} For a quantity of your own, pass `apply`.") from None
        return None


def is_on_edges(net: Network, place: Place | None) -> bool:
    """Whether a parameter is the weights, delays, lengths or speed of a projection."""
    if place is None or place[0] not in net.projections:
        return False
    return place[1] in net.projections[place[0]].edges._names()


def tuned(
    net: Network,
    values: Values,
    apply: Apply | None,
    max_delays: Mapping[str, float] | None = None,
) -> PyTree:
    """What the user's function receives: `net` with its parameters set, and then `apply`.

    `max_delays` has the least `max_delay` of some projections.
    """
    net = _with_max_delays(net, max_delays or {})
    net = net.set({name: v for name, v in values.items() if locate(net, name, apply)})
    if apply is None:
        return net
    check_function("apply", apply, ["net", "values"])
    result = apply(net, dict(values))
    if not networks(result):
        raise TypeError(
            f"`apply` returned a {type(result).__name__}. Return a network, such as `net.set(...)`."
        )
    return map_networks(lambda net: _with_max_delays(net, max_delays or {}), result)


def _with_max_delays(net: Network, least: Mapping[str, float]) -> Network:
    short = [name for name, item in net.projections.items() if least.get(name, 0) > item.max_delay]
    return net.set({f"{name}.max_delay": least[name] for name in short}) if short else net


def _is_network(value: object) -> bool:
    return isinstance(value, Network)


def networks(tree: PyTree) -> list[Network]:
    """The networks in what `apply` returned."""
    return list(filter(_is_network, jax.tree.leaves(tree, is_leaf=_is_network)))


def map_networks(function: Callable[[Network], Network], tree: PyTree) -> PyTree:
    """`tree` with `function` applied to each of its networks."""
    return jax.tree.map(lambda x: function(x) if _is_network(x) else x, tree, is_leaf=_is_network)


def longest_delays(tree: PyTree) -> dict[str, Array]:
    """The longest delay of each projection."""
    longest: dict[str, Array] = {}
    for net in networks(tree):
        for name, projection in net.projections.items():
            delay = jnp.max(projection.edges.delays, initial=0.0)
            longest[name] = jnp.maximum(delay, longest.get(name, 0.0))
    return longest


def is_legal(tree: PyTree) -> Array:
    """Whether traced parameters hold values that `Network.set` would accept if it saw them."""
    tests: list[ArrayLike] = []
    for net in networks(tree):
        tests += [jnp.isfinite(leaf) for leaf in jax.tree.leaves(net) if is_traced(leaf)]
        for projection in net.projections.values():
            edges = projection.edges
            tests += [edges.delays >= 0, edges.speed is None or edges.speed > 0]
        for population in net.populations.values():
            kinds = population._noise_by_variable().values()
            tests += [kind.sigma >= kind._least_sigma for kind in kinds]
    return jnp.array([jnp.all(test) for test in tests], bool).all()


def names_read(function: Callable[[Values], PyTree], values: Values) -> list[str]:
    """The names of the values on which the arrays that `function` returns may depend."""
    (read,) = arguments_read(lambda v: jax.tree.leaves(eqx.filter(function(v), is_traced)), values)
    return [name for name in values if any(jax.tree.leaves(read[name]))]


def check_all_used(net: Network, names: Iterable[str], used: Iterable[str]) -> None:
    """With `apply`, a misspelt parameter would otherwise pass for a quantity of the user's own."""
    known = [f"{o}.{item}" for o, items in parameters_of(net).items() for item in items]
    for name in sorted(set(names) - set(used)):
        raise ValueError(
            f"`apply` does not use {name!r}, so it would have no effect. "
            + unknown("parameter", name, known)
        )


def taking_key(
    argument: str, function: Callable[..., PyTree], *, data: bool = False
) -> Callable[..., PyTree]:
    """The user's function as one of `(net, key)`, or of `(net, key, data)`."""
    if not data and _accepts(function, 1) and not _accepts(function, 2):
        return lambda net, key: function(net)
    check_function(argument, function, ["net", "key", "data"] if data else ["net", "key"])
    return function


def check_function(argument: str, function: object, parameters: list[str]) -> None:
    """Checks that the user's function can be called with these."""
    form = f"({', '.join(parameters)})"
    if not callable(function):
        raise TypeError(f"`{argument}` is a {type(function).__name__}. Pass a function of {form}.")
    if not _accepts(function, len(parameters)):
        raise TypeError(f"`{argument}` is called with {form}. Give it just these arguments.")


def _accepts(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # It has no signature to inspect.
        pass
    return True


def as_repeats(repeats: object, key: PRNGKeyArray | None) -> int | None:
    """Checks a number of noise paths."""
    if repeats is None:
        return None
    if (count := as_count("repeats", repeats)) > 1 and key is None:
        raise ValueError("`repeats` without a `key` would all be alike. Pass `jax.random.key(0)`.")
    return count


def noise_key(
    key: PRNGKeyArray | None, index: ArrayLike | None, repeat: ArrayLike | None
) -> PRNGKeyArray | None:
    """The key of one repeat of a point or step. Either is `None` where it makes no difference."""
    for number in (index, repeat):
        if key is not None and number is not None:
            key = jax.random.fold_in(key, number)
    return key

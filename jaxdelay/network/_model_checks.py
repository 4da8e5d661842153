"""Tries a model on one abstract node, so that mistakes show before anything is compiled."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Module, arguments_read, parameter_names, replace, unknown
from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.models import AbstractModel
from jaxdelay.network._field_checks import check_settings
from jaxdelay.network._one_node import first_node
from jaxdelay.neurons import AbstractNeuron, AbstractStepper
from jaxdelay.synapses import AbstractPlasticSynapse, bounds_of


def scalars(names: tuple[str, ...]) -> dict[str, jax.ShapeDtypeStruct]:
    """An abstract float for each name."""
    return dict.fromkeys(names, jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float)))


def check_model(model: AbstractModel) -> tuple[str, ...]:
    """Checks the declarations and results of `model`, and gives its derived quantities' names."""
    title = type(model).__name__
    if not isinstance(model, AbstractStepper):
        check_settings(model)
    for group in ("variables", "inputs", "outputs"):
        if isinstance(getattr(model, group), str):
            raise TypeError(f"`{title}.{group}` is a string. Write a tuple, such as `('x',)`.")
        if isinstance(declared := getattr(model, group), set | frozenset) and len(declared) > 1:
            raise TypeError(f"`{title}.{group}` is a set, which has no order. Write a tuple.")
    if any(map(np.ndim, jax.tree.leaves(dict(first_node(model).bounds)))):
        raise ValueError(
            f"`{title}.bounds` holds an array. Put values that differ between nodes in a field, "
            "and make `bounds` a property that uses it."
        )
    drift, derived = eqx.filter_eval_shape(
        lambda node, *args: (node.drift(*args), node.derived(*args)),
        first_node(model),
        scalars(model.variables),
        scalars(model.inputs),
    )
    if not isinstance(drift, Mapping) or set(drift) != set(model.variables):
        raise ValueError(
            f"`{title}.drift` must return a dict with the derivative of each of "
            f"{model.variables}, but it returned {drift}."
        )
    for name, value in (*drift.items(), *derived.items()):
        if shape := getattr(value, "shape", ()):
            raise ValueError(
                f"`{title}` gives shape {shape} for {name!r}. Write the model for one node, with "
                "scalars, and put values that differ between nodes in its fields."
            )
    names = (*model.variables, *model.inputs, *derived)
    if len(set(names)) < len(names):
        raise ValueError(
            f"`{title}` uses a name twice among {names}. "
            "Give each variable, input and derived quantity its own."
        )
    for group, known in (
        ("outputs", names),
        ("bounds", model.variables),
        ("initial", model.variables),
        ("phases", model.variables),
    ):
        for name in getattr(first_node(model), group):
            if name not in known:
                raise ValueError(f"In `{title}.{group}`: {unknown('variable', name, known)}")
    if isinstance(model, AbstractNeuron):
        _check_neuron(first_node(model), names)
    return tuple(derived)


def _check_neuron(neuron: AbstractNeuron, names: tuple[str, ...]) -> None:
    title, variables = type(neuron).__name__, neuron.variables
    excess, stays, changes, moved = eqx.filter_eval_shape(
        lambda state, inputs: (
            neuron.threshold(state),
            neuron.stays_refractory(state),
            neuron.reset(state),
            neuron.step(state, inputs, 0.1, jnp.bool(False)),
        ),
        scalars(variables),
        scalars(neuron.inputs),
    )
    if _kind_of(excess) not in ("f", "i"):
        raise ValueError(
            f"`{title}.threshold` must return one number that is above 0 when the neuron fires, "
            "such as `state['v'] - 20`, and not a comparison."
        )
    if _kind_of(stays) != "b":
        raise ValueError(
            f"`{title}.stays_refractory` must return one comparison, such as `state['v'] > -40`."
        )
    declared = {"held": neuron.held, "conductances": neuron.conductances}
    for group, given in {"reset": changes, "step": moved, **declared}.items():
        for name in given:
            if name not in variables:
                raise ValueError(f"In `{title}.{group}`: {unknown('variable', name, variables)}")
    if len(moved) < len(variables):
        raise ValueError(f"`{title}.step` gives only {tuple(moved)}. Return all of {variables}.")
    if "spikes" in names:
        raise ValueError(f"`{title}` uses the name 'spikes', which every neuron has. Rename it.")


def _kind_of(value: object) -> str | None:
    """NumPy's letter for the type of a single number, abstract or not."""
    if isinstance(value, jax.ShapeDtypeStruct | np.ndarray | np.generic):
        return None if value.shape else value.dtype.kind
    return np.dtype(type(value)).kind if type(value) in (bool, int, float) else None


def check_rule(synapse: AbstractPlasticSynapse) -> None:
    """Each method of a plastic synapse must give changes to variables that the synapse keeps."""
    title, known = type(synapse).__name__, (*synapse.initial, "weight")
    for field in "uniform", "normal":
        if isinstance(text := getattr(synapse, field), str):
            raise TypeError(f"`{title}.{field}` is a string. Write `({text!r},)`.")
    for name, start in synapse.initial.items():
        if isinstance(start, tuple | str):
            raise TypeError(
                f"`{title}.initial` has {start!r} for {name!r}. Give one number, and use "
                "`state.set` for values that differ between edges."
            )
    for name in set(bounds_of(first_node(synapse))) - set(known):
        raise ValueError(f"In `{title}.bounds`: {unknown('variable', name, known)}")
    names = (*known, *synapse.reads, *synapse.uniform, *synapse.normal)
    if twice := [name for name in names[len(known) :] if names.count(name) > 1]:
        raise ValueError(f"`{title}` declares {twice[0]!r} twice. Give each entry its own name.")

    def call(rule: AbstractPlasticSynapse, method: str, state: Mapping, *args: jax.Array) -> PyTree:
        try:
            return getattr(rule, method)(dict(state), *args)
        except KeyError as error:
            raise ValueError(
                f"`{title}.{method}` asks for {error}, but gets only {list(state)}. `on_pre` and "
                "`on_post` also get what the class names in `reads`, `uniform` and `normal`, and "
                "`drift` what it names in `reads`."
            ) from error

    def check(rule: AbstractPlasticSynapse, state: dict[str, jax.Array]) -> None:
        own, arrival = {name: state[name] for name in known}, call(rule, "on_pre", state)
        if jnp.shape(output := call(rule, "output", own)) or isinstance(output, Mapping):
            raise ValueError(f"`{title}.output` must give one number.")
        if not isinstance(arrival, tuple | list) or len(arrival) != 2:
            raise ValueError(
                f"`{title}.on_pre` must return the changes and what the target gets, such as "
                "`{}, state['weight']`."
            )
        others = {
            "decay": call(rule, "decay", own, jnp.ones(())),
            "on_post": call(rule, "on_post", state),
            "drift": call(rule, "drift", own | {name: state[name] for name in rule.reads}),
        }
        for method, changes in {"on_pre": arrival[0], **others}.items():
            if not isinstance(changes, Mapping):
                raise ValueError(f"`{title}.{method}` must give its changes as a dict, or `{{}}`.")
            for name, value in changes.items():
                if name not in known:
                    raise ValueError(f"In `{title}.{method}`: {unknown('variable', name, known)}")
                if name == "weight" and value is not state[name] and not rule.learns:
                    raise ValueError(
                        f"`{title}.{method}` changes 'weight', which the rule does not keep. "
                        "Add `learns = True` to the class."
                    )

    eqx.filter_eval_shape(check, _first_edge(synapse), scalars(names))


def seen_by_drift(coupling: AbstractPlasticCoupling) -> tuple[str, ...]:
    """The entries of the state that the `drift` of a plastic coupling gets."""
    return (*coupling.initial, "weight", "source", "target", *coupling.reads)


def check_plastic_coupling(coupling: AbstractPlasticCoupling) -> None:
    """Its `drift` must give one slope each for variables that an edge keeps."""
    title, names = type(coupling).__name__, seen_by_drift(coupling)
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"The state of `{title}` has {twice[0]!r} already. Use another name.")
    try:
        slopes = eqx.filter_eval_shape(type(coupling).drift, first_node(coupling), scalars(names))
    except KeyError as error:
        raise ValueError(
            f"`{title}.drift` asks for {error}, but gets only {list(names)}. Declare it in "
            "`initial` or `reads`."
        ) from error
    if not isinstance(slopes, Mapping) or any(_kind_of(x) is None for x in slopes.values()):
        raise ValueError(
            f"`{title}.drift` must give a dict with one number for each slope, such as "
            "`{'weight': state['source'] * state['target']}`."
        )
    known = (*coupling.initial, "weight")
    for group, given in {"drift": slopes, "bounds": first_node(coupling).bounds}.items():
        for name in given:
            if name not in known:
                raise ValueError(f"In `{title}.{group}`: {unknown('variable', name, known)}")


def _first_edge(synapse: Module) -> Module:
    """Like `first_node`, but abstract, since a projection may have no edge at all."""
    names = [name for name in parameter_names(synapse) if np.ndim(getattr(synapse, name)) == 1]
    return replace(synapse, **scalars(tuple(names)))


def variables_behind(model: AbstractModel, name: str) -> tuple[str, ...]:
    """The variables and inputs from which a projection can work out the quantity `name`."""
    if name in (*model.variables, *model.inputs):
        return (name,)
    node = first_node(model)
    variables, inputs = arguments_read(
        lambda *args: node.derived(*args)[name], scalars(model.variables), scalars(model.inputs)
    )
    return tuple(x for x in (*model.variables, *model.inputs) if (variables | inputs)[x])

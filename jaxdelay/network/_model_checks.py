"""Tries a model on one abstract node, so that mistakes show before anything is compiled."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from jaxdelay._base import Module, arguments_read, parameter_names, replace, unknown
from jaxdelay.models import AbstractModel
from jaxdelay.neurons import AbstractNeuron


def first_node(module: Module) -> Module:
    """`module` with the parameters of its first node."""
    values = {name: getattr(module, name) for name in parameter_names(module)}
    return replace(module, **{n: v[0] for n, v in values.items() if getattr(v, "ndim", 0) == 1})


def scalars(names: tuple[str, ...]) -> dict[str, Any]:
    """An abstract float for each name."""
    return dict.fromkeys(names, jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float)))


def check_model(model: AbstractModel) -> tuple[str, ...]:
    """Checks the declarations and results of `model`, and gives its derived quantities' names."""
    title = type(model).__name__
    for group in ("variables", "inputs", "outputs"):
        if isinstance(getattr(model, group), str):
            raise TypeError(f"`{title}.{group}` is a string. Write a tuple, such as `('x',)`.")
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
        ("outputs", (*model.variables, *derived)),
        ("bounds", model.variables),
        ("initial", model.variables),
        ("phases", model.variables),
    ):
        for name in getattr(model, group):
            if name not in known:
                raise ValueError(f"In `{title}.{group}`: {unknown('variable', name, known)}")
    if isinstance(model, AbstractNeuron):
        _check_neuron(first_node(model), names)
    return tuple(derived)


def _check_neuron(neuron: AbstractNeuron, names: tuple[str, ...]) -> None:
    title, variables = type(neuron).__name__, neuron.variables
    excess, changes, moved = eqx.filter_eval_shape(
        lambda state, inputs: (
            neuron.threshold(state),
            neuron.reset(state),
            neuron.step(state, inputs, 0.1, jnp.bool(False)),
        ),
        scalars(variables),
        scalars(neuron.inputs),
    )
    if excess.shape or excess.dtype == bool:
        raise ValueError(
            f"`{title}.threshold` must return one number that is above 0 when the neuron fires, "
            "such as `state['v'] - 20`, and not a comparison."
        )
    for group, given in (("reset", changes), ("held", neuron.held), ("step", moved)):
        for name in given:
            if name not in variables:
                raise ValueError(f"In `{title}.{group}`: {unknown('variable', name, variables)}")
    if len(moved) < len(variables):
        raise ValueError(f"`{title}.step` gives only {tuple(moved)}. Return all of {variables}.")
    if "spikes" in names:
        raise ValueError(f"`{title}` uses the name 'spikes', which every neuron has. Rename it.")


def variables_behind(model: AbstractModel, name: str) -> tuple[str, ...]:
    """The variables from which a projection can work out the quantity `name`."""
    if name in model.variables:
        return (name,)
    node = first_node(model)
    variables, inputs = arguments_read(
        lambda *args: node.derived(*args)[name], scalars(model.variables), scalars(model.inputs)
    )
    if any(inputs.values()):
        raise ValueError(
            f"{name!r} depends on the inputs of `{type(model).__name__}`, so a projection cannot "
            "carry it. Use a variable, or a quantity that is derived from variables alone."
        )
    return tuple(variable for variable in model.variables if variables[variable])

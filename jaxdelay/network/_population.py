"""Nodes that share a model."""

import numbers
from collections.abc import Iterable, Mapping
from typing import final

import equinox as eqx
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import (
    Labels,
    PlainModule,
    as_node_values,
    by_label,
    is_traced,
    replace,
    unknown,
    with_node_parameters,
)
from jaxdelay.models import AbstractModel
from jaxdelay.network._field_checks import check_defaults, check_settings
from jaxdelay.network._model_checks import check_model
from jaxdelay.neurons import AbstractSource, AbstractStepper, Spiking, check_stepper
from jaxdelay.noise import AbstractNoise, Additive
from jaxdelay.stimuli import AbstractStimulus

Noise = AbstractNoise | dict[str, AbstractNoise] | None


@final
class Population(PlainModule):
    """Nodes that follow the same equations.

    Args:
        model: The equations. Each parameter is one value, or one for each node.
        size: The number of nodes.
        noise: sigma in dx = f dt + sigma dW for every variable, as one value or one for each
            node; or a kind of noise from `jaxdelay.noise`; or either by variable: `{"x": sigma}`.
            A list of kinds puts several on one variable.
        stimuli: Stimuli by name. A single one is named `"stimulus"`.
        labels: A name or an integer ID for each node, by which `nodes=` can choose it.
    """

    model: AbstractModel
    noise: Noise
    stimuli: dict[str, AbstractStimulus]
    size: int = eqx.field(static=True)
    _labels: Labels = eqx.field(static=True, repr=False)
    _derived: tuple[str, ...] = eqx.field(static=True, repr=False)

    def __init__(
        self,
        model: AbstractModel,
        size: int,
        *,
        noise: PyTree = None,
        stimuli: Mapping[str, AbstractStimulus] | AbstractStimulus | None = None,
        labels: Iterable[object] | None = None,
    ) -> None:
        if not isinstance(model, AbstractModel):
            raise TypeError(f"`model` is {model!r}. Pass an instance such as `models.Kuramoto()`.")
        if not isinstance(size, numbers.Integral) or size < 1:
            raise ValueError(f"`size` is {size!r}. Pass the number of nodes, 1 or more.")
        if int(size) >= 2**31:
            raise ValueError(
                f"`size` is {size:,}, but nodes are numbered with 32 bits. Use under 2**31 nodes "
                "in a population."
            )
        self.size = size = int(size)
        self._labels = Labels(size if labels is None else _whole(labels))
        if len(self._labels) != size:
            raise ValueError(f"There are {len(self._labels)} `labels`. Give one a node: {size}.")
        model, noise = by_label((model, noise), self._labels)
        self.model = with_node_parameters(model, size)
        self._derived = check_model(self.model)
        if isinstance(self.model, AbstractStepper):
            check_stepper(self.model, size)
        self.noise = as_noise(noise, model, size)
        if isinstance(stimuli, AbstractStimulus):
            stimuli = {"stimulus": stimuli}
        if not isinstance(stimuli, Mapping | None):
            raise TypeError("`stimuli` needs a name for each stimulus. Pass `{name: stimulus}`.")
        self.stimuli = {
            name: as_stimulus(name, stimulus, model, self._labels)
            for name, stimulus in (stimuli or {}).items()
        }

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each node, by default its number."""
        return tuple(self._labels)

    @property
    def _is_spiking(self) -> bool:
        return isinstance(self.model, Spiking | AbstractStepper)

    def _noise_by_variable(self) -> dict[str, AbstractNoise]:
        """Several kinds on the variable `v` go by the names `v.0`, `v.1` and so on."""
        if isinstance(self.noise, AbstractNoise):
            return dict.fromkeys(self.model.variables, self.noise)
        return self.noise or {}


def _whole(labels: Iterable[object]) -> Iterable[object]:
    """`labels`, unless they are IDs that have lost digits."""
    if isinstance(labels, Labels | range) or (
        isinstance(labels, np.ndarray) and labels.dtype.kind in "iu"
    ):
        return labels
    listed = list(labels)
    if any(isinstance(label, float) and abs(label) >= 2**53 for label in listed):
        raise ValueError(
            "`labels` are floats, and a float cannot hold so long an ID. "
            "Read the IDs as integers or as text."
        )
    return listed


def is_several(noise: PyTree) -> bool:
    """Whether `noise` is a list of kinds, rather than one of sigmas for the nodes."""
    return isinstance(noise, list | tuple) and any(isinstance(x, AbstractNoise) for x in noise)


def as_noise(noise: PyTree, model: AbstractModel, size: int) -> Noise:
    """Checks what a user passed as `noise`."""

    def one(kind: PyTree, variables: Iterable[str]) -> AbstractNoise:
        kind = kind if isinstance(kind, AbstractNoise) else Additive(kind)
        check_settings(kind)
        sigma = as_node_values("noise", kind.sigma, size, minimum=kind._least_sigma)
        for variable in variables:
            is_conductance = variable in getattr(model, "conductances", ())
            if is_conductance and not is_traced(sigma) and (sigma < 0).any():
                raise ValueError(
                    f"`noise` has negative jumps, but {variable!r} is a conductance. Use positive "
                    "ones: the reversal potential decides whether they inhibit."
                )
        return with_node_parameters(replace(kind, sigma=sigma), size)

    if noise is not None and isinstance(model, AbstractSource):
        raise ValueError("A source of spikes has no variable for `noise`. Leave it out.")
    if is_several(noise):
        raise TypeError(
            "Several kinds of `noise` need their variable. "
            f"Pass `{{{model.variables[0]!r}: [first, second]}}`."
        )
    if not isinstance(noise, Mapping):
        return None if noise is None else one(noise, model.variables)
    kinds: dict[str, AbstractNoise] = {}
    for name, given in noise.items():
        if (variable := str(name).partition(".")[0]) not in model.variables:
            raise ValueError(f"In `noise`: {unknown('variable', name, model.variables)}")
        if is_several(given):
            kinds |= {f"{name}.{k}": one(kind, [variable]) for k, kind in enumerate(given)}
        else:
            kinds[name] = one(given, [variable])
    return kinds


def as_stimulus(
    name: str, stimulus: AbstractStimulus, model: AbstractModel, labels: Labels
) -> AbstractStimulus:
    """Checks a stimulus, and settles what it goes onto."""
    if not isinstance(stimulus, AbstractStimulus):
        raise TypeError(f"Stimulus {name!r} is {stimulus!r}. Pass one from `jaxdelay.stimuli`.")
    check_defaults(stimulus)
    choices = (*model.inputs, *model.variables)
    onto = (model.default_onto or choices[0]) if stimulus.onto is None else stimulus.onto
    if onto not in choices:
        raise ValueError(f"In `onto` of {name!r}: {unknown('input or variable', onto, choices)}")
    model.check_coupling((onto,))
    return replace(stimulus._placed(name, labels), onto=onto)

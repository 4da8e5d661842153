"""The model, noise and stimulus of a TVB simulator, as a population."""

import copy
import dataclasses
import inspect
from collections.abc import Iterable

import numpy as np
from jaxtyping import PyTree

from jaxdelay import models, noise
from jaxdelay.importers._tvb_objects import (
    Tvb,
    by_variable,
    kind_of,
    look_up,
    mode_names,
    node_values,
    refuse,
    shared_value,
)
from jaxdelay.network import Population
from jaxdelay.stimuli import WAVEFORMS, TvbWaveform

_NOT_IN_TVB = ("ALN", "AbstractModel", "Epileptor2", "FitzHughNagumo", "Relay")
_MODELS = {name: getattr(models, name) for name in models.__all__ if name not in _NOT_IN_TVB}

# Settings that TVB lacks, at the values that make a model act as TVB's does.
_AS_IN_TVB = {"allow_uncoupled": True, "wrap": False, "cubic": 1.0}


def population_of(sim: Tvb, labels: Iterable[object] | None = None) -> Population:
    """The regions of `sim`, or its vertices and the regions that have none."""
    model, size = _model(sim), sim.number_of_nodes
    _check_bounds(sim, model)
    return Population(model, size, noise=_noise(sim), stimuli=_stimuli(sim), labels=labels)


def _model(sim: Tvb) -> models.AbstractModel:
    kind = look_up("model", sim.model, _MODELS, "Write others as a `models.AbstractModel`.")
    _check_as_configured(sim.model)
    values: dict[str, object] = {}
    for field in dataclasses.fields(kind):
        name, title = field.name, f"{kind.__name__}.{field.name}"
        if name in _AS_IN_TVB:
            values[name] = _AS_IN_TVB[name]
        elif isinstance(field.default, tuple):
            values[name] = np.ravel(getattr(sim.model, name))
        elif isinstance(field.default, int):
            values[name] = type(field.default)(shared_value(title, getattr(sim.model, name)))
        elif name.startswith(("mu1_", "mu2_", "nu_")) and "Codim3" in kind.__name__:
            # TVB gives every node the path of the first.
            values[name] = float(np.ravel(getattr(sim.model, name))[0])
        else:
            values[name] = node_values(title, getattr(sim.model, name), sim.number_of_nodes)
    model = kind(**values)
    theirs = [name for v in sim.model.state_variables for name in mode_names(sim, v)]
    if theirs != list(model.variables):
        refuse(f"a `{kind.__name__}` with the variables {theirs}", "Keep TVB's number of modes.")
    return model


def _check_as_configured(model: Tvb) -> None:
    """Refuses a model that TVB would run otherwise than its class and its attributes say."""
    # A dynamic `Hopfield` model replaces its own `dfun`, and is known here.
    if "dfun" in vars(model) and model.dfun != getattr(model, "dfunDyn", None):
        refuse("a model whose `dfun` was replaced", "Write it as a `models.AbstractModel`.")
    observer = getattr(getattr(model, "observe", None), "code", "")
    if observer and f"[{','.join(model.variables_of_interest)}]" not in observer:
        refuse("`variables_of_interest` that TVB has not heeded", "Call `sim.configure()` again.")
    fresh = copy.deepcopy(model)
    fresh.update_derived_parameters()
    for name, value in vars(fresh).items():
        is_numeric = isinstance(value, np.ndarray | float)
        if is_numeric and not np.array_equal(np.ravel(value), np.ravel(getattr(model, name))):
            refuse(
                f"a `{kind_of(model)}` whose `{name}` stems from earlier parameters",
                "Call `sim.model.update_derived_parameters()`, or TVB goes on with the old ones.",
            )


def _check_bounds(sim: Tvb, model: models.AbstractModel) -> None:
    integrator, theirs = sim.integrator, {}
    if integrator.clamped_state_variable_values is not None:
        refuse("clamped state variables", "Leave `clamped_state_variable_values` out.")
    if integrator.state_variable_boundaries is not None:
        for index, limits in zip(
            integrator.bounded_state_variable_indices,
            integrator.state_variable_boundaries,
            strict=True,
        ):
            # TVB marks an open side with the largest float.
            sides = tuple(float(side) if abs(side) < 1e300 else None for side in limits)
            if sides != (None, None):
                theirs[sim.model.state_variables[index]] = sides
    if theirs != model.bounds:
        refuse(f"the state variable boundaries {theirs}", f"Keep the model's own: {model.bounds}.")


def _noise(sim: Tvb) -> dict[str, noise.AbstractNoise] | None:
    if not hasattr(sim.integrator, "noise"):
        return None
    source, slope, offset = sim.integrator.noise, 0.0, 1.0
    dt = sim.integrator.dt
    decay = np.exp(-dt / source.ntau) if source.ntau > 0 else None
    if getattr(source, "dt", dt) != dt or (decay and getattr(source, "_E", decay) != decay):
        refuse("noise that was set up for another `dt` or `ntau`", "Call `sim.configure()` again.")
    kinds = {"Additive": False, "Multiplicative": True}
    if look_up("noise", source, kinds, "Write others as a `noise.AbstractNoise`."):
        look_up("noise equation", source.b, {"Linear": None}, "Write a `noise.AbstractNoise`.")
        slope, offset = (shared_value(f"noise.b.{n}", source.b.parameters[n]) for n in "ab")

    def of(nsig: np.ndarray) -> noise.AbstractNoise:
        sigma = np.sqrt(2 * (nsig if np.ptp(nsig) else nsig[0]))
        if source.ntau > 0 or (slope, offset) not in ((0, 1), (1, 0)):
            return noise.TvbNoise(sigma, slope, offset, source.ntau if source.ntau > 0 else None)
        return noise.Multiplicative(sigma) if slope else noise.Additive(sigma)

    strengths = by_variable(sim, np.broadcast_to(source.nsig, sim.current_state.shape))
    return {variable: of(nsig) for variable, nsig in strengths.items()}


def _stimuli(sim: Tvb) -> dict[str, TvbWaveform]:
    if sim.stimulus is None:
        return {}
    remedy = "Sample it yourself, for a `stimuli.Sampled`."
    look_up("stimulus", sim.stimulus, {"StimuliRegion": None, "StimuliSurface": None}, remedy)
    temporal = sim.stimulus.temporal
    used = inspect.signature(look_up("stimulus equation", temporal, WAVEFORMS, remedy)).parameters
    constants = tuple(
        (name, shared_value(f"stimulus.temporal.{name}", value))
        for name, value in sorted(temporal.parameters.items())
        if name in used
    )
    weights: PyTree = node_values(
        "stimulus.weight", sim.stimulus.spatial_pattern, sim.number_of_nodes
    )
    # TVB starts the time of a stimulus at 0 in each run.
    start = sim.current_step * sim.integrator.dt
    return {
        f"stimulus_{name}": TvbWaveform(
            kind_of(temporal), constants, start, onto=name, weights=weights
        )
        for index in sim.model.stvar
        for name in mode_names(sim, sim.model.state_variables[index])
    }

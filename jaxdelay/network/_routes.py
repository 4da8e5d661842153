"""Works out what the names in a projection refer to."""

from collections.abc import Mapping
from typing import NamedTuple

from jaxdelay._base import unknown
from jaxdelay.couplings import AbstractPlasticCoupling, Wire
from jaxdelay.models import AbstractModel
from jaxdelay.network._model_checks import variables_behind
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.neurons import (
    AbstractNeuron,
    AbstractSource,
    AbstractStepper,
    sends_spikes,
    spike_targets,
)
from jaxdelay.synapses import AbstractSynapse, defines, takes_every_step

Populations = Mapping[str, Population]


class Route(NamedTuple):
    """What a projection reads and where it delivers, one entry for each signal that it carries.

    Attributes:
        reads: The quantities of the source.
        compares: The quantities of the target that the coupling sees as `target`.
        feeds: The inputs of the target, or variables whose derivative is driven.
        remembers: The variables and inputs of the source whose past is needed.
        is_spiking: Whether it carries spikes. They make the first of `feeds` jump, and any second
            takes the synapses' `output`. `reads` is then what those read, as "population.variable".
        relayed: The inputs among `remembers`.
        compared: The inputs of the target on which `compares` depend.
        learns_from: The `reads` of a plastic coupling, as "population.variable".
    """

    source: str
    target: str
    reads: tuple[str, ...]
    compares: tuple[str, ...]
    feeds: tuple[str, ...]
    remembers: tuple[str, ...]
    is_spiking: bool = False
    relayed: tuple[str, ...] = ()
    compared: tuple[str, ...] = ()
    learns_from: tuple[str, ...] = ()


def route(name: str, projection: Projection, populations: Populations) -> Route:
    """Checks the ends of a projection, and pairs the source's outputs with the target's inputs."""
    is_spiking = isinstance(projection.coupling, AbstractSynapse)
    ends = (_spiking_route if is_spiking else _continuous_route)(name, projection, populations)
    source, target = ends.source, ends.target
    for end, owner in (("sources", source), ("targets", target)):
        highest, size = projection.edges.topology.highest[end], populations[owner].size
        if highest >= size:
            raise ValueError(
                f"The `{end}` of {name!r} go up to node {highest}, but {owner!r} has {size} "
                "nodes. Number them from 0."
            )
    shape, sizes = projection.edges.topology.shape, (populations[o].size for o in (target, source))
    if shape not in (None, expected := tuple(sizes)):
        raise ValueError(
            f"The `weights` of {name!r} have shape {shape}. Pass [target, source]: {expected}."
        )
    return ends


def _spiking_route(name: str, projection: Projection, populations: Populations) -> Route:
    source, (target, _, onto) = projection.source, str(projection.target).partition(".")
    for end, owner in (("source", source), ("target", target)):
        if owner not in populations:
            raise ValueError(
                f"In the {end} of {name!r}: {unknown('population', owner, populations)}"
            )
    if not sends_spikes(populations[source].model):
        raise ValueError(
            f"{name!r} has a synapse, but its source {source!r} does not spike. Use a coupling, or "
            "let the signal drive a population of `neurons.Poisson`."
        )
    model, chosen = populations[target].model, projection.coupling.onto
    is_early = projection.coupling.before_threshold
    if isinstance(model, AbstractSource | AbstractStepper) and not is_early:
        kind = "source" if isinstance(model, AbstractSource) else "stepper"
        raise ValueError(
            f"{target!r} is a {kind}, and takes no spikes after it has fired. Give {name!r} "
            "another target, or a synapse with `before_threshold=True`."
        )
    choices, inputs = spike_targets(model), _fed_by_output(name, projection, model)
    named = {onto, chosen} - {"", None}
    fed = named & set(model.inputs) if inputs else set()
    if len(fed) > 1 or len(named - fed) > 1:
        raise ValueError(f"{name!r} goes onto both {onto!r} and {chosen!r}. Name one variable.")
    onto, inputs = next(iter(named - fed), choices[0]), tuple(fed) or inputs
    if onto not in choices:
        raise ValueError(f"In the target of {name!r}: {unknown('variable', onto, choices)}")
    texts = _declared_reads(projection.coupling)
    if is_early and (texts or takes_every_step(type(projection.coupling))):
        raise ValueError(
            f"The synapses of {name!r} have `reads`, `drift` or `output`, and so act once the "
            "neurons have taken their step. Leave out `before_threshold`."
        )
    reads = tuple(_read_by_rule(name, text, source, target, populations) for text in texts)
    return Route(source, target, reads, (), (onto, *inputs), (), is_spiking=True)


def _fed_by_output(name: str, projection: Projection, model: AbstractModel) -> tuple[str, ...]:
    if not defines(type(projection.coupling), "output"):
        return ()
    if not isinstance(model, AbstractNeuron) or not model.inputs:
        raise ValueError(
            f"The synapses of {name!r} have an `output`, but their target is no spiking neuron "
            "with `inputs`. Declare an input, or let `on_pre` make a variable jump instead."
        )
    return (model.inputs[0],)


def _declared_reads(rule: object) -> tuple[str, ...]:
    if isinstance(texts := getattr(rule, "reads", ()), str):
        raise TypeError(f"`{type(rule).__name__}.reads` is a string. Write `({texts!r},)`.")
    return texts


def _read_by_rule(name: str, text: str, source: str, target: str, known: Populations) -> str:
    """In a system, a population's name stands for that of the target's module."""
    end, _, variable = text.partition(".")
    module = target[: target.find("/") + 1]
    choices = {
        x[len(module) :]: x for x in known if x.startswith(module) and "/" not in x[len(module) :]
    }
    choices |= {"pre": source, "post": target}
    if end not in choices:
        raise ValueError(f"In the `reads` of {name!r}: {unknown('population', end, choices)}")
    population = known[choices[end]]
    if variable not in population.model.variables:
        problem = unknown("variable", variable, population.model.variables)
        raise ValueError(f"In {text!r}, which {name!r} reads: {problem}")
    if end not in ("pre", "post") and population.size != 1:
        raise ValueError(
            f"{name!r} reads {text!r}, but {end!r} has {population.size} nodes. Give it one, or "
            f"read an end of the edge, as 'pre.{variable}' or 'post.{variable}'."
        )
    return f"{choices[end]}.{variable}"


def _continuous_route(name: str, projection: Projection, populations: Populations) -> Route:
    source, reads = _end(name, "source", projection.source, populations)
    target, feeds = _end(name, "target", projection.target, populations)
    reads, feeds, coupling = reads[: len(feeds)], feeds[: len(reads)], projection.coupling
    compares = tuple(
        _compared(populations[target], read, feed) for read, feed in zip(reads, feeds, strict=True)
    )
    behind, relayed = _behind(populations[source].model, reads)
    if relayed and isinstance(coupling, Wire):
        raise ValueError(
            f"{reads[0]!r} depends on the inputs of {source!r}, so it cannot be an output port. "
            "Use a variable, or a quantity that is derived from variables alone."
        )
    compared = _behind(populations[target].model, compares)[1]
    texts = _declared_reads(coupling) if isinstance(coupling, AbstractPlasticCoupling) else ()
    others = tuple(_read_by_rule(name, text, source, target, populations) for text in texts)
    return Route(source, target, reads, compares, feeds, behind, False, relayed, compared, others)


def _behind(model: AbstractModel, names: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """All that some quantities depend on, and the inputs among that."""
    behind = dict.fromkeys(item for name in names for item in variables_behind(model, name))
    return tuple(behind), tuple(name for name in behind if name in model.inputs)


def _end(name: str, end: str, text: str, populations: Populations) -> tuple[str, tuple[str, ...]]:
    owner, _, item = str(text).partition(".")
    if owner not in populations:
        raise ValueError(f"In the {end} of {name!r}: {unknown('population', owner, populations)}")
    model = populations[owner].model
    if end == "source":
        defaults, choices = (
            model.outputs,
            (*model.variables, *populations[owner]._derived, *model.inputs),
        )
    else:
        defaults, choices = model.inputs, (*model.inputs, *model.variables)
    if item and item not in choices:
        raise ValueError(f"In the {end} of {name!r}: {unknown('quantity', item, choices)}")
    if not item and not defaults:
        raise ValueError(
            f"The model of {owner!r} declares no {'outputs' if end == 'source' else 'inputs'}. "
            f"Name the {end} of {name!r} in full, such as '{owner}.{choices[0]}'."
        )
    return owner, (item,) if item else tuple(defaults)


def _compared(target: Population, read: str, feed: str) -> str:
    """The target's counterpart of what the source sends."""
    model = target.model
    if read in (*model.variables, *target._derived, *model.outputs):
        return read
    if feed in model.variables:
        return feed
    outputs = model.outputs or model.variables or model.inputs
    return outputs[min(model.inputs.index(feed), len(outputs) - 1)]

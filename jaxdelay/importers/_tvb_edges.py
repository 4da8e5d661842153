"""The connectivity and coupling of a TVB simulator, as a projection."""

import numpy as np

from jaxdelay import couplings, models
from jaxdelay.connectome import Connectome
from jaxdelay.importers._tvb_objects import Tvb, kind_of, look_up, mode_names, refuse, shared_value
from jaxdelay.network import Edges, Projection

# For each of TVB's classes: ours, and our name for each of its parameters.
_COUPLINGS: dict[str, tuple[type, dict[str, str]]] = {
    "Difference": (couplings.Difference, {"a": "gain"}),
    "HyperbolicTangent": (
        couplings.HyperbolicTangent,
        {"a": "gain", "b": "scale", "midpoint": "midpoint", "sigma": "sigma"},
    ),
    "Kuramoto": (couplings.Sine, {"a": "gain"}),
    "Linear": (couplings.Linear, {"a": "gain", "b": "offset"}),
    "Scaling": (couplings.Linear, {"a": "gain"}),
    "Sigmoidal": (
        couplings.Sigmoidal,
        {"a": "gain", "cmin": "cmin", "cmax": "cmax", "midpoint": "midpoint", "sigma": "sigma"},
    ),
    "SigmoidalJansenRit": (
        couplings.SigmoidalJansenRit,
        {"a": "gain", "cmin": "cmin", "cmax": "cmax", "midpoint": "midpoint", "r": "steepness"},
    ),
}

# The shape in which TVB applies a parameter node by node, with -1 for the nodes.
_BY_NODE = {"Sigmoidal": (-1, 1, 1), "SigmoidalJansenRit": (-1, 1, 1), "HyperbolicTangent": None}


def signals_of(sim: Tvb, model: models.AbstractModel) -> tuple[str, ...]:
    """The quantities that the tracts carry to the inputs of `model`, in order."""
    variables = sim.model.state_variables
    sent = tuple(name for i in sim.model.cvar for name in mode_names(sim, variables[i]))
    if kind_of(sim.coupling) == "SigmoidalJansenRit":
        if not isinstance(model, models.JansenRit) or sent[:2] != ("y1", "y2"):
            refuse(f"`SigmoidalJansenRit` from {sent}", "Use it with `JansenRit`'s y1 and y2.")
        return model.outputs
    sent = sent[: len(model.outputs)]
    if len(sent) > 1 and sent != model.outputs:
        refuse(f"a coupling from {sent}", "Keep the model's own `cvar`.")
    return sent


def tracts_of(sim: Tvb, source: str, target: str) -> Projection:
    """The tracts between the regions."""
    return Projection(source, target, _edges(sim), _coupling(sim), interpolation="nearest")


def _coupling(sim: Tvb) -> couplings.AbstractCoupling:
    name, size = kind_of(sim.coupling), len(sim.history.weights)
    if name == "PreSigmoidal":
        refuse(
            "the coupling `PreSigmoidal`, which in TVB gives each node its own activity back",
            "For a sigmoid of the other nodes' activity, use `HyperbolicTangent`.",
        )
    remedy = "Write others as a `couplings.AbstractCoupling`."
    kind, names = look_up("coupling", sim.coupling, _COUPLINGS, remedy)
    shape = _BY_NODE.get(name, (-1, 1))
    values: dict[str, float | np.ndarray] = {}
    for theirs, ours in names.items():
        value = np.asarray(getattr(sim.coupling, theirs), float)
        is_by_node = shape and value.size == size and value.shape == value.reshape(shape).shape
        values[ours] = value.ravel() if is_by_node else shared_value(f"{name}.{theirs}", value)
    if name == "Kuramoto":
        # TVB divides by the number of coupled variables, where its formula has that of nodes.
        values["gain"] = values["gain"] / len(sim.model.cvar)
    return kind(**values)


def _edges(sim: Tvb) -> Edges:
    """What the simulator runs with, even if the connectivity has changed since `configure`."""
    connectivity, history, dt = sim.connectivity, sim.history, sim.integrator.dt
    weights, lags = np.asarray(history.weights, float), np.asarray(history.delays, float)
    if np.array_equal(np.float32(connectivity.weights), np.float32(weights)):
        weights = connectivity.weights
    speed, lengths = connectivity.speed, connectivity.tract_lengths
    speed = float(speed.flat[0]) if speed.size == 1 else np.broadcast_to(speed, lengths.shape)
    if not (np.isfinite(speed).all() and np.array_equal(np.rint(lengths / speed / dt), lags)):
        speed, lengths = 1.0, lags * dt
    return Edges.from_connectome(Connectome(weights, lengths), speed)

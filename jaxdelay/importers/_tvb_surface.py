"""The cortex of a TVB simulator: relays for its regions, and its local coupling."""

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, PyTree

from jaxdelay import couplings, models
from jaxdelay._base import Labels
from jaxdelay.importers._tvb_objects import Tvb, kind_of, refuse
from jaxdelay.network import (
    Population,
    Projection,
    RegionMap,
    local_edges,
    region_projections,
    region_relay,
)
from jaxdelay.stimuli import Pulse


def region_map(sim: Tvb, labels: Labels) -> RegionMap:
    """TVB's regions, whose means give every node the same share."""
    regions = np.asarray(sim.surface.region_mapping, int)
    shares = 1 / np.bincount(regions)[regions]
    return RegionMap(regions, shares, labels, sim.surface.number_of_vertices)


def regions_of(
    sim: Tvb, ends: models.Relay, nodes: RegionMap, offsets: dict[str, PyTree]
) -> tuple[Population, dict[str, Projection]]:
    """The population `regions`, and the projections to and from it.

    `offsets` are added to its means for one step. TVB's random start needs them, as it draws the
    newest row of the history apart from the state.
    """
    relay, dt = region_relay(ends, nodes.labels), sim.integrator.dt
    stimuli = {
        f"first_{name}": Pulse(1.0, sim.current_step * dt, dt, onto=name, weights=offset)
        for name, offset in offsets.items()
    }
    regions = Population(relay.model, relay.size, labels=nodes.labels, stimuli=stimuli)
    return regions, region_projections(ends, nodes)


def local_projections(sim: Tvb, model: PyTree, nodes: RegionMap) -> dict[str, Projection]:
    """The projection `local`, and for a model that takes more such terms `local2` and so on."""
    strength, size = np.ravel(sim.surface.coupling_strength), len(nodes.regions)
    if strength.size not in (1, nodes.vertices):
        refuse(f"{strength.size} values of `coupling_strength`", "Give it one, or one a vertex.")
    scales = np.pad(
        strength, (0, size - strength.size), "edge" if strength.size == 1 else "constant"
    )
    matrix = scipy.sparse.diags_array(scales) @ sim.surface.local_connectivity.matrix
    edges = local_edges(matrix, nodes)
    kuramoto = couplings.Custom(_source, jnp.sin) if isinstance(model, models.Kuramoto) else None
    if kuramoto and not kind_of(sim.integrator).startswith("Euler"):
        refuse(
            f"`Kuramoto` on a surface with `{kind_of(sim.integrator)}`, whose stages overwrite "
            "each other's derivatives in TVB",
            "Use Euler's method.",
        )
    return {
        f"local{n if n > 1 else ''}": Projection(
            f"nodes.{source}",
            f"nodes.{onto}",
            edges,
            kuramoto or couplings.TvbLocal(1.0, factors),
            never_held=True,
        )
        for n, (source, onto, factors) in enumerate(_local_terms(model), 1)
    }


def _source(source: Array, target: Array) -> Array:
    return source


def _local_terms(model: PyTree) -> list[tuple[str, str, tuple[str, ...]]]:
    """What TVB's model sums over neighbours, where it adds that, and times which parameters."""
    name = type(model).__name__
    match name:
        case "Generic2dOscillator":
            return [("V", "V", ("d", "tau"))]
        case "Epileptor" | "Epileptor2D":
            return [("x1", "x1", ("tt",))]
        case "EpileptorRestingState":
            return [("x1", "x1", ("tt",)), ("x_rs", "x_rs", ("d_rs", "tau_rs"))]
        case "WilsonCowan":
            return [("E_plus_I", "drive_e", ()), ("E_plus_I", "drive_i", ())]
        case "ReducedSetFitzHughNagumo" | "ReducedSetHindmarshRose":
            rate = ("tau",) if hasattr(model, "tau") else ()
            return [(f"xi_{k}", f"{v}_{k}", rate) for k in range(3) for v in ("xi", "alpha")]
        case "LarterBreakspear":
            if not np.all(model.C):
                refuse("the local coupling of `LarterBreakspear` with C = 0", "Raise `C`.")
            return [("rate", "drive", ("_local_gain",))]
        case "ZerlautAdaptationFirstOrder" | "ZerlautAdaptationSecondOrder":
            if np.any(model.K_ext_i) or np.any(getattr(model, "S_i", 1) != 1):
                refuse(f"the local coupling of this `{name}`", "Keep K_ext_i = 0 and S_i = 1.")
    return [(model.outputs[0], model.inputs[0], ())] if name in _LIKE_THE_TRACTS else []


# These add the local sum to their first input. The models that are not named ignore it.
_LIKE_THE_TRACTS = {
    *("DecoBalancedExcInh", "JansenRit", "Kuramoto", "Linear", "ReducedWongWang"),
    *("ReducedWongWangExcInh", "SupHopf", "ZerlautAdaptationFirstOrder"),
    *("ZerlautAdaptationSecondOrder", "ZetterbergJansen"),
}

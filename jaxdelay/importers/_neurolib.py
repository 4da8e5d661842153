"""A whole brain of ALN nodes, wired as neurolib wires it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay import couplings
from jaxdelay.connectome import Connectome
from jaxdelay.models import ALN
from jaxdelay.monitors import Monitor
from jaxdelay.network import Edges, Interpolation, Network, Population, Projection
from jaxdelay.solvers import AbstractSolver
from jaxdelay.stimuli import AbstractStimulus


def aln_network(
    connectome: Connectome,
    model: ALN,
    *,
    speed: ArrayLike = 20.0,
    de: ArrayLike = 4.0,
    di: ArrayLike = 2.0,
    sigma_ou: ArrayLike = 0.0,
    dt: float = 0.1,
    monitors: Mapping[str, Monitor] | None = None,
    solver: AbstractSolver | None = None,
    interpolation: Interpolation = "linear",
    stimuli: Mapping[str, AbstractStimulus] | AbstractStimulus | None = None,
) -> Network:
    """A population `nodes` of `models.ALN`, with its local delays and its tracts.

    The projections `local_e` and `local_i` delay each node's own rates by `de` and `di` ms. The
    tracts are there twice: `edges` carries the input, and `spread` makes its variance follow the
    squared weights. So change weights or `speed` by building the network again, and
    the global coupling through `Ke_gl`. `sigma_ou` is the noise on both background inputs. The
    other arguments are those of `Network.from_connectome`.
    """
    if not isinstance(model, ALN):
        raise TypeError(f"`model` is a {type(model).__name__}. Pass `models.ALN()`.")
    tracts, own = Edges.from_connectome(connectome, speed), np.arange(connectome.size)
    spread = Edges(
        tracts.sources, tracts.targets, tracts.weights**2 - tracts.weights, tracts.delays
    )
    lag, total = couplings.Difference(1.0), couplings.Linear(1.0)
    routes = {
        "local_e": ("nodes.rates_exc", "nodes.lag_e", Edges(own, own, 1.0, de), lag),
        "local_i": ("nodes.rates_inh", "nodes.lag_i", Edges(own, own, 1.0, di), lag),
        "edges": ("nodes.rates_exc", "nodes.drive", tracts, total),
        "spread": ("nodes.rates_exc", "nodes.spread", spread, total),
    }
    noise = dict.fromkeys(("mue_ou", "mui_ou"), sigma_ou)
    nodes = Population(
        model, connectome.size, noise=noise, stimuli=stimuli, labels=connectome.labels
    )
    projections = {
        name: Projection(*route, interpolation=interpolation) for name, route in routes.items()
    }
    return Network({"nodes": nodes}, projections, monitors, dt=dt, solver=solver)

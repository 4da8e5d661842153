"""Fits functional connectivity (FC) edge by edge through the linear model, with no simulation.

It fits the first half of a shipped subject's scan. The full, nonlinear model is then simulated
with the fitted values, and scored on the other half and on the other subjects.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from _common import command_line, save
from _fc import brain, draw, first_regions, print_scores, shipped_data, simulated_fc
from jax import Array

import jaxdelay as jd

RATES = {"gain": 0.1, "noise": 0.1, "weights": 0.5}
BOLD_HERTZ = 0.08


def fit_edges(net: jd.Network, target: np.ndarray, steps: int = 30) -> jd.Network:
    """Frees every weight, and each region's gain and noise."""
    size = len(target)
    net = net.set(gain=np.full(size, net.get("gain")), noise=np.full(size, net.get("noise")))
    # Equal regions feel no `Difference`, so whatever the values, each rests as it would alone.
    alone = jd.Network({"region": jd.Population(net.populations["nodes"].model, 1)})
    rest = net.init(initial={"S": jd.fixed_point(alone)["S"].item()})

    def loss(net: jd.Network) -> Array:
        # BOLD passes only a narrow, slow band, so one frequency in it can stand for the whole.
        shared = jd.linearise(net, state=rest).spectrum("S", [BOLD_HERTZ])[0].real
        scales = jnp.diagonal(shared) ** -0.5
        return jnp.mean((shared * jnp.outer(scales, scales) - target) ** 2)

    # The gradient is exact, so the steps can be long and need little averaging.
    adams = {
        name: optax.adam(optax.linear_schedule(rate, rate / 5, steps), b1=0.7, b2=0.95, eps=1e-12)
        for name, rate in RATES.items()
    }
    return jd.fit(
        loss, net, dict.fromkeys(RATES, jd.Positive()), optimizer=adams, steps=steps
    ).network


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--subject", type=int, default=0, choices=range(len(jd.datasets.SUBJECTS)))
    options = parser.parse_args()
    connectome, measured = shipped_data(options.subject)
    if options.quick:
        connectome, measured = first_regions(connectome, measured)

    fitted = fit_edges(brain(connectome.threshold(density=0.3)), measured["fitted half"])
    predicted = {
        "weights alone": connectome.weights,
        "linear model": np.asarray(jd.linearise(fitted).functional_connectivity("bold")),
        "simulated": np.asarray(simulated_fc(fitted, jax.random.key(0), minutes=20)),
    }
    print_scores(predicted, measured)
    save(draw(predicted, measured), options.output / "linear_fc.png")


if __name__ == "__main__":
    main()

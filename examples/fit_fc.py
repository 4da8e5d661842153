"""Fits resting-state functional connectivity (FC) with delays and BOLD, in three stages.

By default it fits the first half of a shipped subject's scan, and scores on the other half and on
the other subjects. `--weights`, `--lengths` and `--fc` take data of your own.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from _common import command_line, save
from _fc import Matrices, brain, draw, first_regions, print_scores, shipped_data, simulated_fc
from jax import Array

import jaxdelay as jd

RATES = {"gain": 0.3, "noise": 0.05, "weights": 0.3}
# A larger gain would be unstable at the coarse time step of the fit.
LARGEST_GAIN = 14.0


def with_unit_rows(net: jd.Network, values: Mapping[str, Array] | None = None) -> jd.Network:
    """The weights only share out a region's input, so that its gain alone sets the total."""
    weights = net.get("weights")
    totals = weights.sum(axis=1, keepdims=True)
    return net.set(weights=weights / jnp.where(totals > 0, totals, 1))


def fit_in_stages(
    net: jd.Network, target: np.ndarray, steps: int, key: Array
) -> dict[str, jd.Network]:
    """Each stage starts where the last one ended, and frees more. The last takes `steps` steps."""
    pairs = np.triu_indices(len(target), 1)
    keys = jax.random.split(key, 3)
    gain = jd.Interval(0.0, LARGEST_GAIN)

    def loss(net: jd.Network, key: Array) -> Array:
        return jnp.mean((simulated_fc(net, key, minutes=2) - target)[pairs] ** 2)

    def descend(net: jd.Network, free: dict, steps: int, **options: object) -> jd.Network:
        adams = {name: optax.adam(optax.cosine_decay_schedule(RATES[name], steps)) for name in free}
        return jd.fit(loss, net, free, optimizer=adams, steps=steps, **options).network

    whole = descend(net, {"gain": gain}, steps // 6, key=keys[0])

    # The same network, with a gain and a noise for each region.
    strengths = whole.get("weights").sum(axis=1)
    regional = with_unit_rows(whole).set(
        gain=whole.get("gain") * strengths, noise=np.full(len(target), whole.get("noise"))
    )
    free = {"gain": gain, "noise": jd.Positive()}
    regional = descend(regional, free, steps // 2, key=keys[1])

    free |= {"weights": jd.Positive()}
    edgewise = descend(regional, free, steps, key=keys[2], apply=with_unit_rows)
    return {"global": whole, "per region": regional, "per edge": edgewise}


def read_options() -> argparse.Namespace:
    parser = command_line(__doc__)
    parser.add_argument("--subject", type=int, default=0, choices=range(len(jd.datasets.SUBJECTS)))
    parser.add_argument("--weights", type=Path, help="any file that `load_connectome` reads")
    parser.add_argument("--lengths", type=Path, help="tract lengths, if not in that file")
    parser.add_argument("--fc", type=Path, help="the measured FC, as a .npy or text matrix")
    parser.add_argument("--density", type=float, default=0.3, help="the share of pairs to keep")
    options = parser.parse_args()
    if bool(options.weights) != bool(options.fc) or (options.lengths and not options.weights):
        parser.error("data of your own need both --weights and --fc")
    return options


def read_data(options: argparse.Namespace) -> tuple[jd.Connectome, Matrices]:
    if options.fc is None:
        return shipped_data(options.subject)
    connectome = jd.load_connectome(options.weights, lengths=options.lengths)
    fc = np.load(options.fc) if options.fc.suffix == ".npy" else np.loadtxt(options.fc)
    if fc.shape != connectome.weights.shape:
        raise SystemExit(f"--fc has shape {fc.shape}, but there are {connectome.size} regions.")
    return connectome.drop_self_connections().symmetrise(), {"fitted FC": fc}


def main() -> None:
    options = read_options()
    connectome, measured = read_data(options)
    steps, minutes = 120, 20
    if options.quick:
        connectome, measured = first_regions(connectome, measured)
        steps, minutes = 48, 10
    strongest = connectome.threshold(density=options.density)
    target = next(iter(measured.values()))

    # The fit takes cheap, coarse steps. The score takes fine ones, and noise that no fit has seen.
    coarse = brain(strongest, 10.0, jd.solvers.Euler())
    fine = brain(strongest, 1.0, jd.solvers.Heun())
    fit_key, score_key = jax.random.split(jax.random.key(0))
    predicted = {"weights alone": connectome.weights}
    for stage, net in fit_in_stages(coarse, target, steps, fit_key).items():
        fitted = fine.set({name: net.get(name) for name in RATES})
        predicted[stage] = np.asarray(simulated_fc(fitted, score_key, minutes))

    print_scores(predicted, measured)
    save(draw(predicted, measured), options.output / "fit_fc.png")


if __name__ == "__main__":
    main()

"""Measures of spike trains. They take what a `Spikes` monitor recorded."""

import numpy as np
from jaxtyping import Array, Float

from jaxdelay._base import Need, Numbers, check_fits
from jaxdelay.analysis._checks import count_samples
from jaxdelay.analysis._connectivity import functional_connectivity
from jaxdelay.simulation import SpikeRecording
from jaxdelay.stimuli import Nodes, node_indices


def firing_rates(
    spikes: SpikeRecording, *, nodes: Nodes | None = None
) -> Float[Numbers, "... neuron"]:
    """The mean rate in Hz of each neuron, or of `nodes`. For a gradient, record a `SpikeCount`."""
    if not checked(spikes)._length:
        raise ValueError("`spikes` covers no time, so it has no rates. Run for one step or more.")
    counts = spikes.counts if nodes is None else spikes.counts[..., chosen(spikes, nodes)]
    return counts * (1000 / (spikes._length * spikes.dt))


def interval_cv(
    spikes: SpikeRecording, *, nodes: Nodes | None = None
) -> Float[np.ndarray, " neuron"]:
    """The standard deviation of each neuron's intervals between spikes, over their mean.

    It is 0 for a clock, 1 for a Poisson process, and NaN for a neuron with fewer than three spikes.
    Call it outside `jit` and `vmap`.
    """
    order = np.argsort(checked(spikes).indices, kind="stable")
    neurons, size = spikes.indices[order], len(spikes.labels)
    is_interval = neurons[1:] == neurons[:-1]
    owners, intervals = neurons[1:][is_interval], np.diff(spikes.steps[order])[is_interval]
    counts = np.bincount(owners, minlength=size)
    divisors = np.where(counts < 2, np.nan, counts)
    means = np.bincount(owners, intervals, size) / divisors
    spreads = np.sqrt(np.bincount(owners, (intervals - means[owners]) ** 2, size) / divisors)
    return (spreads / means)[chosen(spikes, nodes)]


def spike_correlations(
    spikes: SpikeRecording, window: float, *, nodes: Nodes | None = None
) -> Float[Array, "neuron neuron"]:
    """The Pearson correlations of the neurons' spike counts in windows of `window` ms.

    A last, shorter window is left out. `nodes` picks some of the neurons, to keep the matrix
    small. Under `jit` or `vmap`, use `functional_connectivity` on a `SpikeCount` instead.
    """
    steps = count_samples(window, checked(spikes).dt, "window", least=1)
    windows, picked = spikes._length // steps, chosen(spikes, nodes)
    if windows < 2:
        raise ValueError(
            f"`window` is {window:g} ms, but the spikes span {spikes._length * spikes.dt:g} ms. "
            "Shorten it, so that two windows or more fit."
        )
    size, remedy = 12 * len(picked) * (len(picked) + 2 * windows), "Pick some with `nodes`."
    check_fits([Need(size, f"The correlations of {len(picked):,} neurons", remedy)])
    unique, columns = np.unique(picked, return_inverse=True)
    is_wanted = np.isin(spikes.indices, unique)
    rows = (spikes.steps[is_wanted] - int(spikes._start)) // steps
    counts = np.zeros((windows + 1, len(unique)))
    np.add.at(counts, (rows, np.searchsorted(unique, spikes.indices[is_wanted])), 1)
    return functional_connectivity(counts[:-1, columns])


def checked(spikes: object) -> SpikeRecording:
    """`spikes`, which must come from a `Spikes` monitor."""
    if not isinstance(spikes, SpikeRecording):
        raise TypeError(
            f"`spikes` is a {type(spikes).__name__}. Pass what a `monitors.Spikes` recorded, such "
            "as `run['spikes']`."
        )
    return spikes


def chosen(spikes: SpikeRecording, nodes: Nodes | None) -> np.ndarray:
    """The indices of `nodes`, by default those of all neurons."""
    return node_indices(nodes, spikes._labels, spikes.name, "neuron")

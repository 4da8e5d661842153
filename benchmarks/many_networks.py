"""Memory and mappings of a process that runs one network after another, each of a new shape.

python -m benchmarks.many_networks [count]
"""

import gc
import sys
from pathlib import Path

import jax
import numpy as np
import psutil

import jaxdelay as jd


def network(index: int) -> jd.Network:
    """Rate and spiking networks in turn, each with other sizes and delays."""
    rng, size = np.random.default_rng(index), 10 + index
    edges = jd.Edges(*rng.integers(size, size=(2, 5 * size)), 0.01, rng.uniform(0, 5, 5 * size))
    if index % 2:
        model, coupling = jd.neurons.LIF(), jd.synapses.Static()
    else:
        model, coupling = jd.models.Kuramoto(), jd.couplings.Sine(0.1)
    loop = jd.Projection("cells", "cells", edges, coupling)
    return jd.Network({"cells": jd.Population(model, size)}, {"loop": loop})


def main(count: int) -> None:
    for index in range(1, count + 1):
        jd.simulate(network(index), 1.0, key=jax.random.key(0))
        if index % 50 == 0:
            gc.collect()
            mappings = len(Path("/proc/self/maps").read_text().splitlines())
            megabytes = psutil.Process().memory_info().rss / 1e6
            print(f"{index:5} networks: {megabytes:6.0f} MB, {mappings:6} mappings", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)

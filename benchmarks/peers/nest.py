"""NEST on every core. Only the loop over the steps is timed."""

import os
import time
from collections.abc import Iterator

import numpy as np

from benchmarks import brunel
from benchmarks.workload import CORES, Contender, Outcome, Setting, Size, Workload

os.environ.setdefault("PYNEST_QUIET", "1")
import nest

VERSION = nest.__version__
_EDGES_AT_ONCE = 2_000_000


def _measure(size: Size) -> Outcome:
    sources, targets, weights, delays, potentials = brunel.synapses(size.nodes)
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.ResetKernel()
    nest.set(resolution=brunel.DT, local_num_threads=CORES)
    parameters = {
        **{"C_m": 1.0, "tau_m": brunel.TAU, "t_ref": brunel.HELD_STEPS * brunel.DT, "E_L": 0.0},
        **{"V_reset": brunel.RESET, "V_th": brunel.THRESHOLD, "I_e": brunel.DRIVE / brunel.TAU},
    }
    cells = nest.Create("iaf_psc_delta", size.nodes, params=parameters)
    cells.V_m = potentials.tolist()
    for first in range(0, len(sources), _EDGES_AT_ONCE):
        part = slice(first, first + _EDGES_AT_ONCE)
        ends = (end[part].astype(np.int64) + 1 for end in (sources, targets))
        values = {"weight": weights[part], "delay": delays[part] * brunel.DT}
        nest.Connect(*ends, "one_to_one", {"synapse_model": "static_synapse_hpc", **values})
    recorder = nest.Create("spike_recorder")
    nest.Connect(cells, recorder, syn_spec={"delay": brunel.DT})
    start = time.perf_counter()
    with nest.RunManager():
        prepared = time.perf_counter()
        nest.Run(size.steps * brunel.DT)
        seconds = time.perf_counter() - prepared
    return brunel.outcome(size, seconds, prepared - start, recorder.n_events)


def contenders(workload: Workload, setting: Setting) -> Iterator[Contender]:
    if isinstance(workload.problem, brunel.Brunel) and setting.platform == "cpu":
        size = workload.problem.size(setting)
        yield Contender("nest", lambda: lambda: _measure(size))

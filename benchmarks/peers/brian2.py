"""Brian2 in its C++ standalone mode. Only the loop over the steps is timed."""

import functools
import tempfile
import time
from collections.abc import Iterator

import brian2 as b2
import numpy as np

from benchmarks import brunel
from benchmarks.workload import CORES, Contender, Outcome, Setting, Size, Workload

VERSION = b2.__version__


def _measure(size: Size, threads: int) -> Outcome:
    sources, targets, weights, delays, potentials = brunel.synapses(size.nodes)
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.device.reinit()
    b2.device.activate(build_on_run=False)
    b2.prefs.devices.cpp_standalone.openmp_threads = threads if threads > 1 else 0
    b2.prefs.core.default_float_dtype = np.float32
    b2.defaultclock.dt = step = brunel.DT * b2.ms
    cells = b2.NeuronGroup(
        size.nodes,
        f"dv/dt = ({brunel.DRIVE} - v) / ({brunel.TAU} * ms) : 1 (unless refractory)",
        method="exact",
        threshold=f"v >= {brunel.THRESHOLD}",
        reset=f"v = {brunel.RESET}",
        refractory=(brunel.HELD_STEPS + 1) * step,
    )
    cells.v = potentials
    synapses = b2.Synapses(cells, cells, "w : 1 (constant)", on_pre="v_post += w")
    synapses.connect(i=sources, j=targets)
    synapses.w = weights
    # Delivering ahead of the threshold test picks up the last step's spikes, hence a step less.
    synapses.pre.when, synapses.delay = "before_thresholds", (delays - 1) * step
    counter = b2.SpikeMonitor(cells, record=False)
    b2.Network(cells, synapses, counter).run(size.steps * step, namespace={})
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        b2.device.build(directory=folder, run=False)
        compile_seconds = time.perf_counter() - start
        b2.device.run(directory=folder, with_output=False)
        return brunel.outcome(size, b2.device._last_run_time, compile_seconds, sum(counter.count))


def contenders(workload: Workload, setting: Setting) -> Iterator[Contender]:
    if isinstance(workload.problem, brunel.Brunel) and setting.platform == "cpu":
        for threads in sorted({1, CORES}):
            measure = functools.partial(_measure, workload.problem.size(setting), threads)
            yield Contender("brian2", lambda measure=measure: measure, f"{threads} threads")

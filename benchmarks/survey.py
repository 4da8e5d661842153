"""Times both engines on networks that users bring: `python -m benchmarks.survey`."""

import multiprocessing
import os
from typing import Any

import jax
import numpy as np

from benchmarks.networks import Case
from benchmarks.table import describe_machine

_MODELS = (
    *("SupHopf", "Generic2dOscillator", "FitzHughNagumo", "WilsonCowan", "ReducedWongWang"),
    *("ReducedWongWangExcInh", "MontbrioPazoRoxin", "JansenRit", "Epileptor", "Epileptor2"),
    *("Linear", "LIF"),
)


def cases(is_gpu: bool) -> list[Case]:
    """Each differs from 94 dense Kuramoto nodes in a respect or two."""
    few, many, most = (10, 1000, 100_000) if is_gpu else (10, 100, 1000)
    return [
        *(Case(nodes, nodes, steps=300) for nodes in (68, 94, 200, 400, 1000)),
        *(Case(nodes, nodes // 10, steps=300) for nodes in (68, 200, 1000)),
        Case(20_000, 50, steps=300),
        *(Case(speed=speed, dt=dt) for speed in (1.0, 20.0) for dt in (0.1, 1.0)),
        *(Case(nodes, nodes, 20.0, 1.0, steps=300) for nodes in (400, 1000)),
        *(Case(1000, 1000, 20.0, 1.0, batch, 100) for batch in (30, 200)[: 2 * is_gpu]),
        *(Case(batch=batch, steps=200) for batch in (few, many)),
        Case(speed=20.0, dt=1.0, batch=most, steps=100),
        *(Case(model=model) for model in _MODELS),
        Case(x64=True),
    ]


def row(case: Case, turn: Any) -> str:
    """The table's row for `case`. It compiles at once, and measures when it has the `turn`."""
    measures = [case.prepare(engine)[1] for engine in ("fused", "xla")]
    with turn:
        (fused, ours), (xla, theirs) = (measure() for measure in measures)
    usual = Case(steps=case.steps)._asdict()
    name = ", ".join(f"{k} {v}" for k, v in case._asdict().items() if v != usual[k]) or "as above"
    # The sine makes phases that differ by a turn alike.
    difference = np.abs(np.sin(ours - theirs)).max()
    times = " | ".join(f"{1e6 * seconds / case.steps:.3g}" for seconds in (fused, xla))
    return f"| {name} | {times} | {xla / fused:.3g} | {difference:.0e} |"


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    is_gpu, context = jax.default_backend() == "gpu", multiprocessing.get_context("spawn")
    # On a CPU, compiling one case would slow the measuring of another.
    workers = max((os.cpu_count() or 1) * 3 // 4, 1) if is_gpu else 1
    print("| Network | fused (µs/step) | xla (µs/step) | Ratio | Largest difference |")
    print("| --- | --- | --- | --- | --- |")
    with context.Manager() as manager, context.Pool(workers) as pool:
        turn = manager.Lock()
        for job in [pool.apply_async(row, (case, turn)) for case in cases(is_gpu)]:
            print(job.get(), flush=True)
    print(f"\n{describe_machine({}, 1).splitlines()[0]}")


if __name__ == "__main__":
    main()

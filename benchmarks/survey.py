"""Times both engines on networks that users bring: `python -m benchmarks.survey`."""

import os
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from benchmarks.networks import Case
from benchmarks.table import describe_machine

_MODELS = (
    *("SupHopf", "Generic2dOscillator", "WilsonCowan", "ReducedWongWangExcInh", "JansenRit"),
    "Epileptor",
)


def cases(is_gpu: bool) -> list[Case]:
    """Each differs from 94 dense Kuramoto nodes in a respect or two."""
    return [
        *(Case(nodes, nodes, steps=300) for nodes in (68, 200, 400, 1000)),
        *(Case(nodes, degree, steps=300) for nodes, degree in ((1000, 30), (20_000, 50))),
        *(Case(speed=speed, dt=dt) for speed in (1.0, 20.0) for dt in (0.1, 1.0)),
        *(Case(nodes, nodes, 10.0, 1.0, steps=300) for nodes in (400, 1000)),
        *(Case(batch=batch, steps=200) for batch in (10, 1000, 100_000)[: 3 if is_gpu else 1]),
        *(Case(model=model) for model in _MODELS),
        Case(x64=True),
    ]


def main() -> None:
    chosen, threads = cases(jax.default_backend() == "gpu"), os.cpu_count() or 1
    with ThreadPoolExecutor(threads) as pool:
        jobs = [[pool.submit(case.prepare, name) for name in ("fused", "xla")] for case in chosen]
    print("| Network | fused (µs/step) | xla (µs/step) | Ratio | Largest difference |")
    print("| --- | --- | --- | --- | --- |")
    for case, pair in zip(chosen, jobs, strict=True):
        (fused, ours), (xla, theirs) = (job.result()[1]() for job in pair)
        usual = Case(steps=case.steps)._asdict()
        name = ", ".join(f"{k} {v}" for k, v in case._asdict().items() if v != usual[k])
        # The sine makes phases that differ by a turn alike.
        difference = np.abs(np.sin(ours - theirs)).max()
        times = " | ".join(f"{1e6 * seconds / case.steps:.3g}" for seconds in (fused, xla))
        print(f"| {name} | {times} | {xla / fused:.3g} | {difference:.0e} |", flush=True)
    print(f"\n{describe_machine({}, 1).splitlines()[0]}")


if __name__ == "__main__":
    main()

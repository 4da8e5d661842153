"""Prepares the contenders side by side, then measures them one after another."""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.workload import Contender, Outcome, Workload


@dataclass
class Result:
    """An outcome or the error that prevented one, and the checks that it passed and failed."""

    workload: Workload
    contender: Contender
    outcome: Outcome | None = None
    error: str = ""
    passed: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def figure(self) -> float:
        assert self.outcome is not None
        return self.workload.unit.figure(self.outcome.cost, self.outcome.size)


def run_all(entries: Sequence[tuple[Workload, Contender]], threads: int) -> list[Result]:
    """A result for each entry. One that raises does not stop the rest."""
    start = time.perf_counter()

    def log(message: str) -> None:
        print(f"[{time.perf_counter() - start:5.1f} s] {message}", file=sys.stderr, flush=True)

    log(f"Compiling {len(entries)} contenders")
    pool = ThreadPoolExecutor(threads)
    try:
        prepared = [pool.submit(contender.prepare) for _, contender in entries]
        pool.shutdown()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupt drops those not yet begun.
    log("Measuring")

    results = [Result(*entry) for entry in entries]
    for result, measure in zip(results, prepared, strict=True):
        try:
            result.outcome = measure.result()()
            summary = f"{result.figure:.3g} {result.workload.unit.name}"
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            summary = result.error = f"{type(error).__name__}: {first_line[:300]}"
        log(f"{result.workload.name}, {result.contender}: {summary}")
    return results

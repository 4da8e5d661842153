"""Decides whether results are right."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import ArrayLike

from benchmarks.runner import Result
from benchmarks.workload import ENGINES


def judge(results: Sequence[Result]) -> None:
    """Fills in what each result passed and failed.

    Contenders are held to the xla engine, or else to the first that ran. An engine that raises
    has failed, while a peer that raises is only reported.
    """
    ran = [result for result in results if result.outcome is not None]
    ran.sort(key=lambda result: result.contender.name != "xla")
    for result in ran:
        _judge(result, next(other for other in ran if other.workload is result.workload))
    for result in results:
        if result.error and result.contender.name in ENGINES:
            result.failures.append(result.error)


def _judge(result: Result, reference: Result) -> None:
    outcome, workload = result.outcome, result.workload
    assert outcome is not None
    assert reference.outcome is not None
    tolerance = max(r.contender.tolerance or workload.tolerance for r in (result, reference))

    def record(check: str, made: object, failures: list[str]) -> None:
        result.failures += failures
        if made and not failures:
            result.passed.append(check)

    def compare(check: str, pairs: dict[str, tuple[ArrayLike, ArrayLike]], share: float) -> None:
        faults = {name: _fault(*pair, share) for name, pair in pairs.items()}
        record(check, pairs, [f"{n} against {check}: {f}" for n, f in faults.items() if f])

    everything = [*outcome.values.items(), *outcome.timed.items()]
    broken = dict.fromkeys(name for name, value in everything if not np.isfinite(value).all())
    record("finite", everything, [f"{name} is not finite" for name in broken])

    values, theirs = outcome.values, reference.outcome.values
    known = {name: (values.get(name, np.nan), value) for name, value in workload.expected.items()}
    compare("known values", known, workload.expected_tolerance)
    if reference is not result:
        shared = {name: (values[name], theirs[name]) for name in values if name in theirs}
        compare(reference.contender.name, shared, tolerance)
    compare("replay", dict(outcome.witnessed), tolerance)


def _fault(value: ArrayLike, expected: ArrayLike, tolerance: float) -> str | None:
    found, wanted = np.asarray(value, float), np.asarray(expected, float)
    if found.shape != wanted.shape:
        return f"the shape is {found.shape}, not {wanted.shape}"
    difference, allowed = np.abs(found - wanted).max(), tolerance * np.abs(wanted).max()
    if difference <= allowed:
        return None
    if found.ndim == 0:
        return f"{found:.5g}, not {wanted:.5g}"
    return f"off by {difference:.2g}, where {allowed:.2g} is allowed"

"""Prints results as Markdown."""

import contextlib
import platform
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

import jax

from benchmarks.runner import Result
from benchmarks.workload import CORES, ENGINES, Setting

_COLUMNS = (
    *("Workload", "Contender", "Batch", "Steps", "Result", "Compile (s)"),
    *("vs best peer", "vs xla", "Target", "Checks"),
)


def format_report(results: Sequence[Result], setting: Setting, machine: str) -> str:
    """The best variant of each contender, the machine, and whatever went wrong in any variant."""
    rows = [_COLUMNS, ("---",) * len(_COLUMNS)]
    for name in dict.fromkeys(result.workload.name for result in results):
        best = _best_variants([result for result in results if result.workload.name == name])
        sound = {n: r.figure for n, r in best.items() if r.outcome and not r.failures}
        rows += [_row(result, sound, setting) for result in best.values()]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)

    notes = []
    for result in results:
        label = f"`{result.workload.name}`, {result.contender}"
        notes += [f"- FAILED: {label}: {failure}" for failure in result.failures]
        if result.error and not result.failures:
            notes.append(f"- Did not run: {label}: {result.error}")
    return "\n\n".join(filter(None, [table, machine, "\n".join(notes)]))


def describe_machine(peers: Mapping[str, str], threads: int) -> str:
    """The device, the versions, and how to read the compile times."""
    device = jax.devices()[0]
    hardware = _processor() if device.platform == "cpu" else device.device_kind
    ours = {"Python": platform.python_version(), "JAX": jax.__version__}
    with contextlib.suppress(metadata.PackageNotFoundError):
        ours["jaxdelay"] = metadata.version("jaxdelay")
    versions = ", ".join(f"{name} {version}" for name, version in {**ours, **peers}.items())
    crowded = f", and are lengthened by {threads} programs compiling at once" * (threads > 1)
    note = f"Compile times leave out kernels found in the disk cache{crowded}."
    return f"{hardware}; float32; {versions}.\n{note}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.machine()}, {CORES} cores"


def _best_variants(results: Sequence[Result]) -> dict[str, Result]:
    def merit(result: Result) -> tuple[bool, float]:
        if result.outcome is None:
            return False, 0.0
        return not result.failures, result.workload.unit.advantage(result.figure, 1.0)

    names = dict.fromkeys(result.contender.name for result in results)
    return {n: max((r for r in results if r.contender.name == n), key=merit) for n in names}


def _row(result: Result, sound: Mapping[str, float], setting: Setting) -> tuple[str, ...]:
    """`sound` holds the figures of the contenders that failed no check."""
    workload, name, outcome = result.workload, result.contender.name, result.outcome
    start = f"`{workload.name}`", str(result.contender)
    if outcome is None:
        return *start, *[""] * (len(_COLUMNS) - 3), "FAILED" if result.failures else "did not run"

    ratios = {}
    if name in sound:
        ratios = {n: workload.unit.advantage(sound[name], sound[n]) for n in sound if n != name}
    over_peers = [ratio for other, ratio in ratios.items() if other not in ENGINES]
    return (
        *start,
        f"{outcome.size.batch:,}",
        f"{outcome.size.steps:,}",
        f"{_number(result.figure)} {workload.unit.name}",
        f"{outcome.compile_seconds:.1f}",
        f"{_number(min(over_peers))}x" if over_peers and name in ENGINES else "",
        f"{_number(ratios['xla'])}x" if "xla" in ratios else "",
        _target(result, ratios, setting) if name == "fused" else "",
        "FAILED" if result.failures else ", ".join(result.passed) or "compiled only",
    )


def _target(result: Result, ratios: Mapping[str, float], setting: Setting) -> str:
    target, unit = result.workload.targets.get(setting.platform), result.workload.unit
    if target is None:
        return ""
    text = _number(target.value) + (f"x {target.against}" if target.against else "")
    if setting.tiny or result.failures or (target.against and target.against not in ratios):
        return text
    if target.against:
        ratio = ratios[target.against]
        return f"{text}: {'met' if ratio >= target.value else 'missed'} at {_number(ratio)}x"
    return f"{text}: {'met' if unit.advantage(result.figure, target.value) >= 1 else 'missed'}"


def _number(value: float) -> str:
    return re.sub(r"e\+0?", "e", f"{value:.3g}")

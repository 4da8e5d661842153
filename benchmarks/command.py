"""Runs workloads on jaxdelay's engines and on the installed peers, and prints a Markdown table.

The exit status is 1 if a check fails. No time or target changes it.
"""

import argparse
import sys
from collections.abc import Sequence

import jax

from benchmarks import peers, workloads
from benchmarks.checks import judge
from benchmarks.runner import run_all
from benchmarks.table import describe_machine, format_report
from benchmarks.workload import CORES, ENGINES, Setting


def main(argv: Sequence[str] | None = None) -> int:
    known = workloads.find()
    args = _parse(argv, list(known))
    setting = Setting(jax.default_backend(), args.tiny, args.seconds)
    chosen = [known[name] for name in dict.fromkeys(args.workloads or known)]
    installed = {}
    for name in args.peers:
        try:
            installed[name] = peers.load(name)
        except ImportError as error:
            print(f"Skipping {name}: {error}.", file=sys.stderr)

    entries = []
    for workload in chosen:
        contenders = [workload.on_engine(engine, setting) for engine in args.engines]
        for peer in installed.values():
            contenders += peer.contenders(workload, setting)
        entries += [(workload, contender) for contender in contenders]
    results = run_all(entries, args.threads)
    judge(results)

    versions = {name: peer.VERSION for name, peer in installed.items()}
    print(format_report(results, setting, describe_machine(versions, args.threads)))
    return int(any(result.failures for result in results))


def _parse(argv: Sequence[str] | None, known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(known)}; by default all")
    add("--engines", nargs="*", choices=ENGINES, default=ENGINES, help="by default both")
    add("--peers", nargs="*", choices=peers.names(), default=peers.names(), help="by default all")
    add("--tiny", action="store_true", help="make every check at sizes too small to time")
    add("--seconds", type=float, default=0.5, help="repeat each timed run for this long")
    add("--threads", type=int, default=CORES, help="programs to compile at once")
    args = parser.parse_args(argv)
    for name in args.workloads:
        if name not in known:
            parser.error(f"there is no workload {name!r}. Choose from {', '.join(known)}.")
    if args.threads < 1:
        parser.error("--threads must be 1 or more.")
    if jax.dtypes.canonicalize_dtype(float) != "float32":
        parser.error("the workloads are in float32. Unset $JAX_ENABLE_X64.")
    return args

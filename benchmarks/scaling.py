"""How time and memory grow with ten times the work: `python -m benchmarks.scaling`."""

from benchmarks.networks import Case
from benchmarks.table import describe_machine

_RATES = Case(500, 20, batch=2, steps=5000)
_SPIKES = Case(5000, 100, speed=50.0, steps=2000, model="LIF")
_PAIRS = {
    "steps": (_RATES, _RATES._replace(steps=50_000)),
    "edges": (_RATES, _RATES._replace(degree=200)),
    "batch": (_RATES, _RATES._replace(batch=20)),
    "synapses": (_SPIKES, _SPIKES._replace(degree=1000)),
}


def main() -> None:
    print("| Ten times the | Time (s) | Growth | XLA's buffers (MiB) | Growth |")
    print("| --- | --- | --- | --- | --- |")
    for name, cases in _PAIRS.items():
        prepared = [case.prepare("fused") for case in cases]
        seconds = [measure()[0] for _, measure in prepared]
        sizes = [program.bytes / 2**20 for program, _ in prepared]
        cells = (f"{a:.3g} to {b:.3g} | {b / a:.2g}" for a, b in (seconds, sizes))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\n{describe_machine({}, 1).splitlines()[0]}")


if __name__ == "__main__":
    main()

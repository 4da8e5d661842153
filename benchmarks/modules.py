"""What modules cost: against a flat network, beside a stepper, and in two processes.

Run it as `python -m benchmarks.modules`. It exits with 1 if a target is missed or results differ.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxdelay as jd
from benchmarks.table import describe_machine
from jaxdelay.modules import AbstractStepper, Module, Pattern, connect, place

DT, NODES, LINKS, SHORTEST = 0.1, 76, 16, 20
MOST_COST, LEAST_GAIN = 1.3, 5.0
MONITORS = {name: jd.monitors.Sample(f"{name}/nodes.x", period=10.0) for name in "ab"}


def half(seed: int) -> jd.Network:
    """Noisy oscillators on a dense random connectome, with delays of up to 10 ms."""
    weights, lengths = np.random.default_rng(seed).random((2, NODES, NODES))
    connectome = jd.Connectome(weights / NODES, 30 * lengths)
    model, coupling = jd.models.SupHopf(a=-0.1), jd.couplings.Linear(0.1)
    return jd.Network.from_connectome(connectome, model, coupling, noise=0.01, dt=DT, monitors={})


class Smoother(AbstractStepper):
    """A step over whole arrays, which only xla runs."""

    variables = ("x",)
    inputs = ("drive",)

    def step(self, state: dict, inputs: dict, dt: float) -> dict:
        return {"x": state["x"] + dt * (inputs["drive"] - state["x"] - state["x"].mean())}


def system(*, stepper: bool = False) -> jd.Network:
    """Two halves that feed each other. The second may be a stepper."""
    modules, patterns = {}, {}
    for seed, (name, other) in enumerate(["ab", "ba"]):
        nodes, ports = np.arange(LINKS), f"[0:{LINKS}]"
        inputs, outputs = ({f"/{name}/{side}{ports}": ("x", nodes)} for side in ("in", "out"))
        net = half(seed)
        if stepper and name == "b":
            net = jd.Network({"nodes": jd.Population(Smoother(), LINKS)}, monitors={}, dt=DT)
            inputs = {f"/b/in{ports}": "drive"}
        modules[name] = Module(net, inputs=inputs, outputs=outputs)
        ends = f"/{name}/out{ports}", f"/{other}/in{ports}"
        patterns[name + other] = Pattern(*ends, 0.05, SHORTEST * DT)
    return connect(modules, patterns, MONITORS)


def flat() -> jd.Network:
    """The same nodes and edges, written without modules."""
    populations, projections = {}, {}
    for seed, (name, other) in enumerate(["ab", "ba"]):
        net, own = half(seed), f"{name}/nodes"
        populations[own], inner = net.populations["nodes"], net.projections["edges"]
        projections[f"{name}/edges"] = jd.Projection(own, own, inner.edges, inner.coupling)
        links = jd.Edges(np.arange(LINKS), np.arange(LINKS), 0.05, SHORTEST * DT)
        ends = f"{own}.x", f"{other}/nodes.x"
        projections[name + other] = jd.Projection(*ends, links, jd.couplings.Linear(1.0))
    return jd.Network(populations, projections, MONITORS, dt=DT)


class Timing(NamedTuple):
    """The best time in µs a step, the engine, and the last record."""

    cost: float
    engine: str
    last: list[float]


def measure(nets: dict[str, jd.Network], steps: int, engine: Any = "auto") -> dict[str, Timing]:
    """The networks take turns, so that a change of load meets them alike."""
    key, rounds = jax.random.key(0), {name: [] for name in nets}
    for _ in range(4):  # The first round compiles.
        for name, net in nets.items():
            start = time.perf_counter()
            run = jax.block_until_ready(jd.simulate(net, steps * DT, key=key, engine=engine))
            cost = 1e6 * (time.perf_counter() - start) / steps
            rounds[name].append(Timing(cost, run.engine, np.asarray(run["b"].values)[-1].tolist()))
    return {name: min(timings) for name, timings in rounds.items()}


def worker(address: str, rank: int, steps: int, output: Path) -> None:
    """One of two processes, with one module each."""
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    devices = {"a": 0, "b": 1}
    nets = {"rare": place(system(), devices), "constant": place(system(), devices, window=DT)}
    results = measure(nets, steps)
    if rank == 0:
        output.write_text(json.dumps(results))


def in_two_processes(steps: int) -> dict[str, Timing]:
    """What `worker` measures, on the CPU and over loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    with tempfile.TemporaryDirectory() as folder:
        output, children = Path(folder) / "results.json", []
        command = [sys.executable, "-m", __spec__.name, "--steps", str(steps), "--worker", address]
        try:
            for rank in "01":
                arguments = [*command, rank, str(output)]
                children.append(subprocess.Popen(arguments, env=environment, stdout=sys.stderr))
            if any(child.wait(900) for child in children):
                raise SystemExit("A process failed.")
        finally:
            for child in children:
                child.kill()  # One that has joined ignores SIGTERM.
                child.wait()
        return {name: Timing(*row) for name, row in json.loads(output.read_text()).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20000, help="steps in a run, from 100")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.steps < 100:
        parser.error("--steps must be 100 or more, for a run to record anything.")
    if options.worker:
        address, rank, output = options.worker
        return worker(address, int(rank), options.steps, Path(output))

    results = measure({"flat": flat(), "system": system()}, options.steps)
    results |= measure({"split": system(stepper=True)}, options.steps)
    results |= measure({"unsplit": system(stepper=True)}, options.steps, "xla")
    results |= in_two_processes(options.steps)
    titles = {
        "flat": "One flat network",
        "system": "Two modules in one process",
        "split": "One module and a stepper",
        "unsplit": "The same on xla alone",
        "rare": f"Two processes, exchange every {SHORTEST} steps",
        "constant": "Two processes, exchange at every step",
    }
    print("| Set-up | µs a step | Engine |\n| --- | --- | --- |")
    for name, title in titles.items():
        print(f"| {title} | {results[name].cost:.1f} | {results[name].engine} |")
    cost = results["system"].cost / results["flat"].cost
    gain = results["constant"].cost / results["rare"].cost
    apart = [results["rare"].last, results["constant"].last]
    error = abs(np.subtract(apart, results["system"].last)).max()
    print(f"\nThe system costs {cost:.2f} times the flat network (target: at most {MOST_COST}).")
    print(f"Rare exchanges are {gain:.1f} times as fast (target: at least {LEAST_GAIN}).")
    print(f"Two processes differ from one by {error:.1e}.\n\n{describe_machine({}, 1)}")
    raise SystemExit(int(not (cost <= MOST_COST and gain >= LEAST_GAIN and error < 1e-5)))


if __name__ == "__main__":
    main()

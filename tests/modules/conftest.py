"""Starts the processes of the tests that need several devices, and always ends them."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))


@pytest.fixture
def launch(tmp_path):
    """Runs a task of `worker.py`, or the example, and gives each process's status and output."""
    children = []

    def run(task, *, processes=1, devices=1, limit=900, meanwhile=lambda: None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        # These runs are tiny, so compiling is all of their cost.
        settings |= {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        logs = [tmp_path / f"{task}-{rank}.log" for rank in range(processes)]
        for rank, log in enumerate(logs):
            command = [sys.executable, HERE / "worker.py", task, address, str(processes), str(rank)]
            if task == "example":
                command[1:] = [HERE.parents[1] / "examples" / "modules.py", "--quick"]
                command += ["--coordinator", address, "--rank", str(rank)] * (processes > 1)
            with log.open("w") as file:
                children.append(
                    subprocess.Popen(
                        command, stdout=file, stderr=file, env=environment | settings, cwd=tmp_path
                    )
                )
        deadline = time.monotonic() + limit
        meanwhile()
        codes = [child.wait(deadline - time.monotonic()) for child in children[-processes:]]
        return codes, [log.read_text() for log in logs]

    yield run
    # A process that has joined a cluster ignores SIGTERM.
    for child in children:
        child.kill()
        child.wait()

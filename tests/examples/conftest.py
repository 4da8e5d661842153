import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


class Printed(str):
    def numbers(self, start):
        """The decimal numbers on the line that starts with these words."""
        (line,) = (line for line in self.splitlines() if line.strip().startswith(start))
        return [float(number) for number in re.findall(r"-?\d+\.\d+", line)]


@pytest.fixture
def run_example(tmp_path):
    """Runs a script as a user would, with `--quick`, and returns what it printed."""

    def run(name, *options, fails=False):
        command = [sys.executable, EXAMPLES / f"{name}.py", "--quick", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode != 0) == fails, done.stderr
        if fails:
            return done.stderr
        assert (tmp_path / "output" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return Printed(done.stdout)

    return run

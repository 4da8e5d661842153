import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

IMPORT = """
import sys
import equinox, jax
before = set(sys.modules)
from jaxdelay import *
print(*set(sys.modules) - before)

# JAX refuses this once a backend has started.
jax.config.update("jax_num_cpu_devices", 3)
assert len(jax.devices("cpu")) == 3
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_loads_nothing_heavy_and_starts_no_backend():
    loaded = run(sys.executable, "-c", IMPORT, cwd=ROOT).split()
    packages = {name.partition(".")[0] for name in loaded if not name.startswith("_")}
    light = {"jax", "jaxdelay", "jaxlib", "numpy", "platformdirs", "scipy"}
    light |= {"Cython", "cython", "cython_runtime"}  # SciPy loads them if they are there
    assert packages - sys.stdlib_module_names <= light
    assert {name for name in loaded if re.fullmatch(r"scipy\.[a-z]+", name)} <= {"scipy.version"}


def test_the_citation_names_this_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert f"\nversion: {project['version']}\n" in (ROOT / "CITATION.cff").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_installation_runs_the_demo_from_another_folder(source, tmp_path, monkeypatch):
    """Downloads the dependencies. The wheel holds the working tree, and git the last commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("JAXDELAY_CACHE", str(tmp_path / "kernels"))
    venv.create(tmp_path / "venv", with_pip=True, symlinks=True)
    python = tmp_path / "venv/bin/python"
    url = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
        (url,) = (wheel.as_uri() for wheel in tmp_path.glob("jaxdelay-*.whl"))
    run(python, "-m", "pip", "install", url, "matplotlib", cwd=tmp_path)

    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    tracked = run("git", "ls-files", "jaxdelay", cwd=ROOT).splitlines()
    assert [name for name in tracked if not (packages / name).is_file()] == []

    for name in ("demo.py", "_common.py"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    assert "Engine: fused" in run(python, "demo.py", cwd=tmp_path)
    assert (tmp_path / "output/demo.png").is_file()

"""Missing compilers and the cache of kernels, as fresh processes meet them."""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

import jax
import pytest

import jaxdelay as jd
from jaxdelay.engines.fused.runtime import _cache, _compiler

SCRIPT = """
import sys
import jaxdelay as jd

sys.modules["ziglang"] = None
net = jd.Network({"nodes": jd.Population(jd.models.Kuramoto(1.0), 1)}, {}, {})
for _ in range(int(sys.argv[1])):
    net = net.set(dt=net.dt / 2)
    run = jd.simulate(net, 1.0, state=net.init(initial={"theta": 0.0}))
    print(run.engine, f"{run.state['theta'][0]:.3f}")
"""


def start(cache, networks=1, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONWARNINGS"}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, str(networks)],
        cwd=Path(jd.__file__).parents[1],
        env=inherited | {"JAXDELAY_CACHE": str(cache), "JAX_PLATFORMS": "cpu"} | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    printed, warned = process.communicate(timeout=300)
    assert process.returncode == 0, warned
    return printed.splitlines(), [line for line in warned.splitlines() if "Warning" in line]


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o700)
    return shlex.quote(str(path))


def test_without_a_compiler_xla_runs_and_one_line_says_what_to_install(tmp_path):
    printed, (warning,) = finish(start(tmp_path, networks=2, PATH="", CXX=""))
    assert printed == ["xla 1.000"] * 2
    assert "Install g++" in warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no C.. compiler named"),
        ("#!/bin/sh\necho 'error: too old' >&2; exit 1", r"failed \(error: too old\)"),
        ("not a program", "failed"),
    ],
    ids=["missing", "failing", "unstartable"],
)
def test_a_compiler_that_does_not_work_is_named(tmp_path, monkeypatch, content, message):
    if content is not None:
        (tmp_path / "cxx").write_text(content)
        (tmp_path / "cxx").chmod(0o700)
    monkeypatch.setenv("CXX", shlex.quote(str(tmp_path / "cxx")))
    monkeypatch.setenv("JAXDELAY_CACHE", str(tmp_path))
    # A name of its own, since the outcome for a network of one shape is kept.
    net = jd.Network({f"uncompiled{len(message)}": jd.Population(jd.models.Linear(), 1)})
    cpu = jax.default_device(jax.devices("cpu")[0])
    with cpu, pytest.raises(RuntimeError, match=rf"{message}.*Install g\+\+"):
        jd.simulate(net, 0.1, engine="fused")


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """The compiler that is chosen with only the given scripts on the path."""

    def choose(**scripts):
        for name, body in scripts.items():
            script(tmp_path / name.replace("xx", "++"), body)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("CXX", "")
        return _compiler.find_compiler()

    monkeypatch.setenv("JAXDELAY_CACHE", str(tmp_path / "cache"))
    return choose


WORKS, TOO_OLD = "echo > kernel.so", "echo 'error: no such standard' >&2; exit 1"


def test_the_first_compiler_that_works_is_chosen(choose):
    assert Path(choose(cxx=TOO_OLD, gxx=WORKS, clangxx=WORKS)[0]).name == "g++"


def test_a_compiler_that_lacks_a_flag_for_tuning_does_without(choose):
    command = choose(cxx=f'case "$*" in *-mprefer*|*-mcpu*) {TOO_OLD};; esac; {WORKS}')
    assert Path(command[0]).name == "c++"


def test_the_compiler_extra_stands_in_only_where_the_system_has_none(choose, tmp_path, monkeypatch):
    (tmp_path / "ziglang").mkdir()
    (tmp_path / "ziglang/__init__.py").touch()
    script(tmp_path / "ziglang/zig", WORKS)
    monkeypatch.syspath_prepend(tmp_path)
    assert Path(choose(cxx=TOO_OLD)[0]).name == "zig"
    assert Path(choose(clangxx=WORKS)[0]).name == "clang++"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_compiler_extra_runs_the_readme_with_no_other_compiler(source, tmp_path, monkeypatch):
    """Downloads the dependencies. The wheel holds the working tree, and git the last commit."""
    root = Path(__file__).parents[3]
    if not (root / ".git").exists():
        pytest.skip("needs a git checkout")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "venv", with_pip=True, symlinks=True)
    # Beside an extra, older pips take only a URL that names a host.
    python, url = tmp_path / "venv/bin/python", f"git+file://localhost{root}"
    if source == "wheel":
        subprocess.check_call([python, "-m", "pip", "wheel", "--no-deps", root], cwd=tmp_path)
        (url,) = (wheel.as_uri() for wheel in tmp_path.glob("jaxdelay-*.whl"))
    wanted = f"jaxdelay[compiler,plot] @ {url}"
    subprocess.check_call([python, "-m", "pip", "install", "--no-compile", wanted], cwd=tmp_path)

    example = (root / "README.md").read_text().partition("```python\n")[2].partition("```")[0]
    # With nothing on the path, a fall back to xla would be an error.
    bare = {"HOME": str(tmp_path), "PATH": str(python.parent), "JAXDELAY_CACHE": "kernels"}
    strict = "-Werror:The slower xla engine"
    subprocess.check_call([python, strict, "-c", example], cwd=tmp_path, env=bare)
    assert (tmp_path / "synchrony.png").is_file()
    assert any(b"clang" in file.read_bytes() for file in tmp_path.glob("kernels/*.so"))


@pytest.mark.slow
def test_two_processes_compile_at_once_and_a_damaged_kernel_is_rebuilt(tmp_path):
    cache, calls = tmp_path / "cache", tmp_path / "calls"
    calls.mkdir()
    # Neither process compiles its kernel until both have missed the cache.
    folder, real = shlex.quote(str(calls)), shlex.join(_compiler.find_compiler())
    compiler = script(
        tmp_path / "cxx",
        f'grep -q "bool run(" kernel.cc || exec {real} "$@"\n'
        f"touch {folder}/$$\n"
        f"for _ in $(seq 1000); do [ $(ls {folder} | wc -l) -ge 2 ] && break; sleep 0.1; done\n"
        f'exec {real} "$@"',
    )
    success = ["fused 1.000"], []
    for process in [start(cache, CXX=compiler) for _ in range(2)]:
        assert finish(process) == success
    assert len(list(calls.iterdir())) == 2

    for kernel in cache.iterdir():
        kernel.write_bytes(kernel.read_bytes()[:5000])
    assert finish(start(cache, CXX=compiler)) == success
    assert len(list(calls.iterdir())) == 3


@pytest.mark.parametrize("damage", [b"", b"kernek", b"kernel and more"])
def test_the_cache_builds_once_and_again_after_damage(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("JAXDELAY_CACHE", str(tmp_path))
    builds = []

    def fetch():
        return _cache.cached("source", ".so", lambda: builds.append(None) or b"kernel")

    assert fetch() == fetch()
    assert len(builds) == 1
    fetch().write_bytes(damage)
    assert fetch().read_bytes() == b"kernel"
    assert len(builds) == 2


def test_a_cache_that_cannot_be_written_is_no_obstacle(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXDELAY_CACHE", str(tmp_path / "file" / "cache"))
    assert _cache.cached("source", ".so", lambda: b"kernel").read_bytes() == b"kernel"

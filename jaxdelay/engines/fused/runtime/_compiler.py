"""Finds a C++ compiler, and builds shared libraries with it."""

import functools
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.runtime._cache import cached

Command = tuple[str, ...]

# Without contraction, the same expression gives the same bits wherever it is inlined.
# -ffast-math would hide NaN. GCC's visible inline variables would keep a library from unloading.
_FLAGS = "-std=c++17 -O2 -shared -fPIC -w -fopenmp-simd -ffp-contract=off -fvisibility=hidden"
_FLAGS += " -fno-math-errno -fno-trapping-math -fno-exceptions -fno-threadsafe-statics"
# GCC does this unasked only from 12 on, and before that it can forget an inlined `omp simd`.
_FLAGS += " -ftree-vectorize"
_TRIAL = "#include <stdlib.h>\nvoid trial() { if constexpr (true) abort(); }\n"
_INSTALL = (
    "Install g++ or clang++ with C++17, or jaxdelay's `compiler` extra, or name a compiler in $CXX."
)


def find_compiler() -> Command:
    """The command, with its flags, of `$CXX` or else of the first compiler that works.

    The system's compilers come before that of the `compiler` extra.
    """
    if os.name != "posix":
        raise UnavailableError("it needs Linux or macOS. On Windows, use WSL.")
    chosen = os.environ.get("CXX", "").strip()
    names = [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]
    found = [
        (os.path.abspath(path), *rest) for name, *rest in names if (path := shutil.which(name))
    ]
    if not chosen and (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        # As `c++` it would first build its C++ library, which takes minutes and is not needed.
        found.append((str(Path(zig.origin).with_name("zig")), "cc", "-s"))
    if not found:
        named = f" named {chosen!r}" if chosen else ""
        raise UnavailableError(f"there is no C++ compiler{named}. {_INSTALL}")
    return _first_that_works(tuple(found))


def compile_library(command: Command, source: str) -> Path:
    """The shared library of `source`, from the cache if it is there."""
    made_by = Path(command[0]).stat().st_mtime, _processor()
    return cached(repr((command, made_by, source)), ".so", lambda: _compile(command, source))


@functools.cache
def _first_that_works(compilers: tuple[Command, ...]) -> Command:
    """An old cluster's `c++` has no C++17, and a new Mac's only offers to install itself."""
    errors = {}
    for compiler in compilers:
        for tuning in _tunings():
            command = (*compiler, *_FLAGS.split(), *tuning.split())
            try:
                compile_library(command, _TRIAL)
            except UnavailableError as error:
                errors[compiler] = error
            else:
                return command
    raise errors[compilers[0]]


def _tunings() -> list[str]:
    """The flags for this processor, and then fewer and fewer, since not every compiler has all."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        flags = ["-march=native", "-mprefer-vector-width=512"]
    else:
        flags = ["-mcpu=native"] if platform.system() == "Linux" else []
    # This keeps GCC from vectorising short loops that did not ask for it.
    flags.append("-fvect-cost-model=very-cheap")
    return [" ".join(flags[:count]) for count in range(len(flags), -1, -1)]


def _compile(command: Command, source: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="jaxdelay-") as folder:
        Path(folder, "kernel.cc").write_text(source)
        files = ["-I", jax.ffi.include_dir(), "kernel.cc", "-o", "kernel.so"]
        try:
            done = subprocess.run(
                [*command, *files], cwd=folder, capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            done = subprocess.CompletedProcess(command, 1, "", f"error: {error.strerror}")
        if done.returncode or not Path(folder, "kernel.so").exists():
            lines = [line for line in done.stderr.splitlines() if "error" in line]
            raise UnavailableError(
                f"{command[0]} failed ({(lines or ['no message'])[0].strip()}). {_INSTALL}"
            )
        return Path(folder, "kernel.so").read_bytes()


@functools.cache
def _processor() -> str:
    """Machines that share a home folder must not share code for one instruction set."""
    try:
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    except OSError:
        return platform.platform() + platform.processor()
    names = ("model", "flags", "Features", "CPU")
    return repr([line for line in lines if line.startswith(names)])

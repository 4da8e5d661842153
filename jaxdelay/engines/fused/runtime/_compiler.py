"""Builds XLA handlers with the system's C++ compiler."""

import ctypes
import functools
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import jaxlib

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.runtime._cache import cached

# Without contraction, the same expression gives the same bits wherever it is inlined.
# -ffast-math would hide NaN.
_FLAGS = "-std=c++17 -O2 -shared -fPIC -w -fopenmp-simd -ffp-contract=off"
_FLAGS += " -fno-math-errno -fno-trapping-math -fno-exceptions"


def find_compiler() -> tuple[str, ...]:
    """The command in `$CXX`, or else the first compiler on the path."""
    chosen = os.environ.get("CXX", "").strip()
    for name, *options in [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(name):
            return os.path.abspath(path), *options
    raise UnavailableError(
        f"there is no C++ compiler{f' named {chosen!r}' if chosen else ''}. Install g++ or clang++ "
        "(`apt install g++`, or `xcode-select --install`), or name one in $CXX."
    )


@functools.cache
def register_handler(compiler: tuple[str, ...], source: str, xla_platform: str) -> str:
    """Compiles `source`, and gives the name under which XLA knows its function `handler`."""
    command = [*compiler, *_FLAGS.split(), *_native_flags()]
    made_by = Path(compiler[0]).stat().st_mtime, jaxlib.__version__, _processor()
    path = cached(repr((command, made_by, source)), ".so", lambda: _compile(command, source))
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise UnavailableError(
            f"a kernel did not load ({error}). "
            "Set $JAXDELAY_CACHE to a folder that may hold programs."
        ) from error
    name = f"jaxdelay_{path.stem.partition('-')[0]}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library.handler), platform=xla_platform)
    return name


def _compile(command: list[str], source: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="jaxdelay-") as folder:
        Path(folder, "kernel.cc").write_text(source)
        files = ["-I", jax.ffi.include_dir(), "kernel.cc", "-o", "kernel.so"]
        try:
            done = subprocess.run([*command, *files], cwd=folder, capture_output=True, text=True)
        except OSError as error:
            done = subprocess.CompletedProcess(command, 1, "", f"error: {error.strerror}")
        if done.returncode or not Path(folder, "kernel.so").exists():
            lines = [line for line in done.stderr.splitlines() if "error" in line]
            raise UnavailableError(
                f"{command[0]} failed ({(lines or ['no message'])[0].strip()}). "
                "Install g++ or clang++ with C++17, or name one in $CXX."
            )
        return Path(folder, "kernel.so").read_bytes()


def _native_flags() -> list[str]:
    if platform.machine().lower() in ("x86_64", "amd64"):
        return ["-march=native", "-mprefer-vector-width=512"]
    return ["-mcpu=native"] if platform.system() == "Linux" else []


@functools.cache
def _processor() -> str:
    """Machines that share a home folder must not share code for one instruction set."""
    try:
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
    except OSError:
        return platform.platform() + platform.processor()
    return repr([line for line in lines if line.startswith(("model", "flags", "Features", "CPU"))])

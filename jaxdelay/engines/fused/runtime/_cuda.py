"""Describes the GPUs, and compiles CUDA for them with NVRTC."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.runtime._cache import cached
from jaxdelay.engines.fused.runtime._registry import register_kernel

# Without contraction, the same expression gives the same bits wherever it is inlined.
# Division is good to two ulp, as in XLA, and so needs no branch.
_OPTIONS = "-std=c++17 --fmad=false --prec-div=false --prec-sqrt=false -default-device -w"
_INSTALL = "Install jaxdelay with its `cuda` or `cuda12` extra."

# For each architecture, the KiB of shared memory of a block and the threads of a processor.
LIMITS = {
    70: (96, 2048),
    75: (64, 1024),
    80: (163, 2048),
    86: (99, 1536),
    89: (99, 1536),
    90: (227, 2048),
    100: (227, 2048),
    120: (99, 1536),
}


class Gpu(NamedTuple):
    """What a kernel must know about the GPUs. `threads` can be resident on each processor."""

    architecture: int
    processors: int
    shared_bytes: int
    memory_bytes: int
    threads: int

    def posing_as(self, architecture: int) -> "Gpu":
        """This GPU, with the instructions and no more than the limits of another."""
        kib, threads = LIMITS[architecture]
        return self._replace(
            architecture=architecture,
            shared_bytes=min(1024 * kib, self.shared_bytes),
            threads=min(threads, self.threads),
        )


def find_gpu() -> Gpu:
    """The visible GPUs, as the older architecture in `$JAXDELAY_GPU_ARCH` if that is set."""
    gpu = _real_gpu()
    if not (asked := os.environ.get("JAXDELAY_GPU_ARCH")):
        return gpu
    choices = {f"sm_{number}": number for number in LIMITS if number <= gpu.architecture}
    if asked not in choices:
        raise ValueError(
            f"$JAXDELAY_GPU_ARCH is {asked!r}, but this GPU can run {', '.join(choices)}. "
            "Set it to one of those, or unset it."
        )
    return gpu.posing_as(choices[asked])


def load_kernel(source: str, shared_bytes: int) -> int:
    """The digest of the kernel `run` in `source`, which any of the GPUs can then start."""
    wanted = find_gpu().architecture
    if not (known := [number for number in supported_architectures() if number <= wanted]):
        raise UnavailableError(
            f"this CUDA cannot compile for sm_{wanted}. The oldest GPUs with kernels are sm_70, "
            "which need the `cuda12` extra."
        )
    # The driver translates PTX for any later GPU, such as one that is newer than this CUDA.
    target = f"{'sm' if max(known) == _real_gpu().architecture else 'compute'}_{max(known)}"
    build = functools.partial(compile_cuda, source, target)
    return register_kernel("gpu", repr((target, source)), build, shared_bytes)


def supported_architectures() -> list[int]:
    """Those that both the kernels and this NVRTC support. This needs no GPU."""
    _, nvrtc = _bindings()
    return [number for number in _call(nvrtc.nvrtcGetSupportedArchs) if number >= min(LIMITS)]


def compile_cuda(source: str, target: str) -> Path:
    """Machine code for a `target` such as "sm_80", or PTX for "compute_80". This needs no GPU."""
    _, nvrtc = _bindings()
    options = [option.encode() for option in (*_OPTIONS.split(), f"-arch={target}")]
    kind = "CUBIN" if target.startswith("sm") else "PTX"

    def build() -> bytes:
        program = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernel.cu", 0, [], [])

        def fetch(part: str) -> bytes:
            content = bytes(_call(getattr(nvrtc, f"nvrtcGet{part}Size"), program))
            _call(getattr(nvrtc, f"nvrtcGet{part}"), program, content)
            return content

        try:
            if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
                reason = fetch("ProgramLog").decode().splitlines()[0]
                raise UnavailableError(f"NVRTC failed ({reason}).")
            return fetch(kind)
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    return cached(repr((_call(nvrtc.nvrtcVersion), options, source)), f".{kind.lower()}", build)


@functools.cache
def _real_gpu() -> Gpu:
    """The visible GPUs, which must be of one architecture."""
    driver, _ = _bindings()

    def describe(index: int) -> Gpu:
        device = _call(driver.cuDeviceGet, index)
        names = (
            *("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT"),
            *("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", "MAX_THREADS_PER_MULTIPROCESSOR"),
        )
        keys = (getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}") for name in names)
        major, minor, processors, shared, threads = (
            _call(driver.cuDeviceGetAttribute, key, device) for key in keys
        )
        memory = _call(driver.cuDeviceTotalMem, device)
        return Gpu(10 * major + minor, processors, shared, memory, threads)

    _call(driver.cuInit, 0)
    gpus = [describe(index) for index in range(_call(driver.cuDeviceGetCount))]
    if len({gpu.architecture for gpu in gpus}) != 1:
        raise UnavailableError("the GPUs differ. Choose ones of a kind with $CUDA_VISIBLE_DEVICES.")
    return min(gpus)


def _bindings() -> tuple[ModuleType, ModuleType]:
    try:
        from cuda.bindings import driver, nvrtc
    except ImportError:
        raise UnavailableError(f"NVIDIA's cuda-bindings are missing. {_INSTALL}") from None
    return driver, nvrtc


def _call(function: Callable[..., tuple], *args: object) -> Any:
    try:
        status, *results = function(*args)
    except (RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise UnavailableError(f"CUDA did not load ({reason}). {_INSTALL}") from error
    if int(status):
        raise UnavailableError(f"{function.__name__} gave {status.name}. Update the GPU's driver.")
    return results[0] if len(results) == 1 else results

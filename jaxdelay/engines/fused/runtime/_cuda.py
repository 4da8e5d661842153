"""Compiles CUDA with NVRTC, and loads it through the driver."""

import functools
from typing import Any, NamedTuple

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.runtime._cache import cached

# Without contraction, the same expression gives the same bits wherever it is inlined.
# Division is good to two ulp, as in XLA, and so needs no branch.
_OPTIONS = "-std=c++17 --fmad=false --prec-div=false --prec-sqrt=false -default-device -w"
_INSTALL = "Install jaxdelay with its `cuda` extra."


class Gpu(NamedTuple):
    """What a kernel must know about the GPUs."""

    architecture: int
    processors: int
    shared_bytes: int
    memory_bytes: int


def _bindings() -> tuple[Any, Any]:
    try:
        from cuda.bindings import driver, nvrtc
    except ImportError:
        raise UnavailableError(f"NVIDIA's cuda-bindings are missing. {_INSTALL}") from None
    return driver, nvrtc


def _call(function: Any, *args: Any) -> Any:
    try:
        status, *results = function(*args)
    except (RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise UnavailableError(f"CUDA did not load ({reason}). {_INSTALL}") from error
    if int(status):
        raise UnavailableError(f"{function.__name__} gave {status.name}. Update the GPU's driver.")
    return results[0] if len(results) == 1 else results


@functools.cache
def _devices() -> list[Any]:
    driver, _ = _bindings()
    _call(driver.cuInit, 0)
    return [_call(driver.cuDeviceGet, index) for index in range(_call(driver.cuDeviceGetCount))]


@functools.cache
def find_gpu() -> Gpu:
    """The visible GPUs, which must be of one architecture."""
    driver, _ = _bindings()

    def describe(device: Any) -> Gpu:
        names = (
            *("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR"),
            *("MULTIPROCESSOR_COUNT", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        )
        keys = (getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}") for name in names)
        major, minor, processors, shared = (
            _call(driver.cuDeviceGetAttribute, k, device) for k in keys
        )
        return Gpu(10 * major + minor, processors, shared, _call(driver.cuDeviceTotalMem, device))

    gpus = [describe(device) for device in _devices()]
    if len({gpu.architecture for gpu in gpus}) != 1:
        raise UnavailableError("the GPUs differ. Choose ones of a kind with $CUDA_VISIBLE_DEVICES.")
    return min(gpus)


def compile_cuda(source: str, architecture: int) -> bytes:
    """The machine code of `source`. This needs no GPU."""
    _, nvrtc = _bindings()
    options = [option.encode() for option in (*_OPTIONS.split(), f"-arch=sm_{architecture}")]

    def build() -> bytes:
        program = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernel.cu", 0, [], [])
        try:
            if int(nvrtc.nvrtcCompileProgram(program, len(options), options)[0]):
                log = bytes(_call(nvrtc.nvrtcGetProgramLogSize, program))
                _call(nvrtc.nvrtcGetProgramLog, program, log)
                raise UnavailableError(f"NVRTC failed ({log.decode().splitlines()[0]}).")
            code = bytes(_call(nvrtc.nvrtcGetCUBINSize, program))
            _call(nvrtc.nvrtcGetCUBIN, program, code)
            return code
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    return cached(repr((_call(nvrtc.nvrtcVersion), options, source)), ".cubin", build).read_bytes()


@functools.cache
def load_kernel(source: str, shared_bytes: int) -> int:
    """The driver's handle of the function `run` in `source`, valid on every GPU."""
    driver, _ = _bindings()
    code = compile_cuda(source, find_gpu().architecture)
    library = _call(driver.cuLibraryLoadData, code, [], [], 0, [], [], 0)
    kernel = _call(driver.cuLibraryGetKernel, library, b"run")
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    for device in _devices():
        _call(driver.cuKernelSetAttribute, limit, shared_bytes, kernel, device)
    return int(kernel)

"""Gives XLA one handler for each kind of device, which loads kernels by their digests.

A compiled XLA program holds no address, so JAX's persistent cache can hand it to another process.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path

import jax
import jaxlib

from jaxdelay._base import usable_cores
from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.codegen._source import skeleton
from jaxdelay.engines.fused.runtime._cache import private_copy
from jaxdelay.engines.fused.runtime._compiler import compile_library, find_compiler

TARGET = "jaxdelay_kernel"
_ENTRY = "EXPORTED bool run(const Call& call, int member) { return run_member(call, member); }\n"

_handlers: dict[str, ctypes.CDLL] = {}
_handlers_lock = threading.Lock()


def load_cpu_kernel(source: str) -> int:
    """The digest of the kernel that calls `run_member` of `source` for each member of a batch."""
    compiler = find_compiler()
    _handler("cpu").limit_threads(usable_cores())
    return register_kernel(
        "cpu", repr((compiler, source)), lambda: compile_library(compiler, source + _ENTRY)
    )


def register_kernel(
    device: str, identity: str, build: Callable[[], Path], shared_bytes: int = 0
) -> int:
    """Makes the file that `build` gives callable on the "cpu" or "gpu", and gives its digest."""
    hashed = hashlib.sha256(f"{shared_bytes} {identity}".encode()).digest()
    digest = ctypes.c_int64(int.from_bytes(hashed[:8], signed=True))
    handler, error = _handler(device), ctypes.create_string_buffer(400)
    if not handler.prepare_kernel(digest, error, len(error)):
        path = build()
        files = map(os.fsencode, (path, private_copy(path)))
        handler.add_kernel(digest, ctypes.c_int64(shared_bytes), *files)
        if not handler.prepare_kernel(digest, error, len(error)):
            raise UnavailableError(error.value.decode(errors="replace"))
    return digest.value


def handler_source(device: str) -> str:
    """The handler for the "cpu" or the "gpu". Both run on the host."""
    files = skeleton(f"common/call common/frame common/registry {device}/handler")
    return f"// For the headers of jaxlib {jaxlib.__version__}.\n{files}"


def _handler(device: str) -> ctypes.CDLL:
    with _handlers_lock:
        if device not in _handlers:
            path = compile_library(find_compiler(), handler_source(device))
            try:
                handler = ctypes.CDLL(str(path))
            except OSError as error:
                raise UnavailableError(
                    f"a kernel did not load ({error}). "
                    "Set $JAXDELAY_CACHE to a folder that may hold programs."
                ) from error
            handler.prepare_kernel.restype = ctypes.c_bool
            platform = "cpu" if device == "cpu" else "CUDA"
            jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler.handler), platform)
            _handlers[device] = handler
        return _handlers[device]

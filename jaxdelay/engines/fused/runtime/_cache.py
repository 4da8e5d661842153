"""Keeps compiled kernels on disk, in `$JAXDELAY_CACHE` or else the user's cache folder."""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from jaxdelay._base import replacing


def cached(identity: str, suffix: str, build: Callable[[], bytes]) -> Path:
    """The file that `build` makes. `identity` must hold everything that the file depends on.

    A file's name ends in the digest of its content, so a damaged one is never loaded, and it
    appears by a rename, so processes can build the same one at once.
    """
    folder, key = _folder(), _digest(identity.encode())
    for path in folder.glob(f"{key}-*{suffix}"):
        with contextlib.suppress(OSError):
            if path.name == f"{key}-{_digest(path.read_bytes())}{suffix}":
                return path
    content = build()
    name = f"{key}-{_digest(content)}{suffix}"
    try:
        return _write(folder / name, content)
    except OSError:
        return _write(Path(_temporary_folder().name) / name, content)


def private_copy(path: Path) -> Path:
    """A copy that outlasts the clearing of the cache, or `path` if there is no room for one."""
    try:
        return Path(shutil.copy(path, _temporary_folder().name))
    except OSError:
        return path


def _folder() -> Path:
    return Path(os.environ.get("JAXDELAY_CACHE") or platformdirs.user_cache_dir("jaxdelay"))


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Lasts until the process ends. It also stands in for a cache that is read-only or full."""
    return tempfile.TemporaryDirectory(prefix="jaxdelay-")


def _write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write(content)
    return path.absolute()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]

"""Replaces a file in one step, so that a kill or a full disk leaves the previous one whole."""

import contextlib
import glob
import math
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_ABANDONED_SECONDS = 3600


def as_path(argument: str, path: object) -> Path:
    """Checks the name of a file that is to be written. A symbolic link is followed."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`{argument}` is a {type(path).__name__}. Pass the name of a file.")
    resolved = Path(path).expanduser().resolve()
    if resolved.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Pass the name of a file as `{argument}`.")
    if not resolved.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {resolved.parent}. Create it first.")
    return resolved


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is whole and on the disk."""
    # A recent draft may belong to a living writer.
    remove_drafts(path, older_than=_ABANDONED_SECONDS)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(
            error.errno,
            f"{path} could not be written, and is as it was: {error.strerror or error}. "
            "Free some space, or choose another folder",
        ) from error
    finally:
        draft.unlink(missing_ok=True)
    # Some systems cannot sync a folder. There a power cut may bring back the previous file.
    with contextlib.suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_drafts(path: Path, older_than: float = -math.inf) -> None:
    """Removes what killed writers have left of `path`, if it is older than so many seconds."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > older_than:
                draft.unlink()

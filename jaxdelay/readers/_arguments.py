"""Checks the arguments of `load_connectome`, before any matrix is read."""

import os
from numbers import Real
from pathlib import Path
from typing import Any

from jaxdelay.connectome import as_names
from jaxdelay.readers import _files, _formats
from jaxdelay.readers._contents import Labels, Options


def given_labels(labels: Any) -> Labels | None:
    """The labels, or None if there are none or they are to be found beside the weights."""
    if labels is None or (isinstance(labels, str) and not Path(labels).expanduser().is_file()):
        return None
    if isinstance(labels, str | os.PathLike):
        path = existing(labels, "labels")
        with _formats.naming(path):
            lines = map(str.strip, _files.decode(_files.read_bytes(path)).splitlines())
        labels = [line for line in lines if line and not line.startswith("#")]
    names = as_names(labels)
    if not names:
        raise ValueError("`labels` is empty. Pass a name for each region.")
    return names


def existing(path: Any, argument: str) -> Path:
    """The file or folder that `argument` names."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"`{argument}` is of type {type(path).__name__}. Pass the name of a file; "
            "`Connectome` takes arrays and graphs."
        )
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"`{argument}` names {found.absolute()}, which does not exist.")
    return found


def check_options(options: Options, transpose: bool, mirror: bool | None) -> None:
    """Refuses a value that no file could make sense of."""
    for name, value, allowed in [
        ("transpose", transpose, (False, True)),
        ("mirror", mirror, (None, False, True)),
        ("numbering", options.numbering, (None, 0, 1, "names")),
        ("decimal", options.decimal, (None, ".", ",")),
    ]:
        if value not in allowed:
            raise ValueError(f"`{name}` is {value!r}. Choose one of {allowed}.")
    if not isinstance(options.weights, str | Real | None):
        raise ValueError("`weights` must name a matrix or a column in the file, or be a number.")
    if not isinstance(options.missing, Real | None):
        raise ValueError(f"`missing` is {options.missing!r}. Pass a number, such as 0.0.")
    match options.ends:
        case None:
            pass
        case (str(source), str(target)) if source != target:
            pass
        case (int(first), int(second)) if first != second and min(first, second) >= 0:
            pass
        case other:
            raise ValueError(
                f"`ends` is {other!r}. Pass two different columns, the source and then the "
                "target, both by name or both by position from 0."
            )

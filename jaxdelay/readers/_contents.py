"""What a reader is told, what it hands back, and how a matrix is chosen from that."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from typing import Literal, TypeAlias

import numpy as np

from jaxdelay.connectome import Matrix

Labels: TypeAlias = tuple[str, ...]
Role: TypeAlias = Literal["weights", "lengths"]

_WEIGHTS = re.compile(r"(edge|connection)?weights?")
_LENGTHS = re.compile(
    r".*tractlengths?|(mean)?(edge|fiber|fibre)?(len|lengths?|distances?)(mean)?(mm)?"
)


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `load_connectome` that bear on how one file is read."""

    weights: str | float | None = None
    labels: Labels | None = None
    missing: float | None = None
    ends: tuple[str | int, str | int] | None = None
    numbering: Literal[0, 1, "names"] | None = None
    decimal: Literal[".", ","] | None = None


@dataclasses.dataclass(frozen=True)
class Stored:
    """One matrix of a file.

    Attributes:
        listed: It was built from edges, so it is [target, source] already.
        ordered: The file fixes the order of the regions, which a list of named edges does not.
        directed: The file says which end of a listed edge is its source.
        apart: It comes from another file than the weights.
    """

    values: Matrix
    labels: Labels | None = None
    listed: bool = False
    ordered: bool = True
    directed: bool = False
    apart: bool = False


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a file offers. A matrix is built on demand, so a fault in an unused one is harmless.

    Attributes:
        names: The matrices, or the numeric attributes of the edges.
        get: Builds one of `names`. For edges it also takes a number, to give to each of them.
        listed: The file lists edges.
        texts: Lists of text, one of which may be the labels.
        no_lengths: Why the file has no lengths, should it have none.
        weights: Which of `names` holds the weights, where the reader had to settle that.
    """

    names: Collection[str]
    get: Callable[[str | float, Role], Stored]
    listed: bool = False
    texts: Mapping[str, Labels] = dataclasses.field(default_factory=dict)
    centres: np.ndarray | None = None
    no_lengths: str = "it has no lengths"
    weights: str | None = None


def plain(name: str) -> str:
    """The letters of a name, without its folder, its struct or a text file's suffixes."""
    stem = re.sub(r"(\.(txt|csv|tsv|bz2|gz))+$", "", name.lower())
    return re.sub(r"[^a-z]", "", re.split(r"[/.]", stem)[-1])


def role_of(name: str) -> Role | None:
    """What a matrix or a column holds, if its name leaves no doubt."""
    if _WEIGHTS.fullmatch(plain(name)):
        return "weights"
    return "lengths" if _LENGTHS.fullmatch(plain(name)) else None


def choose_weights(contents: Contents, wanted: str | float | None) -> str | float:
    if isinstance(wanted, str) or (wanted is not None and not contents.listed):
        if wanted not in contents.names:
            raise ValueError(f"it has no {wanted!r}. Choose `weights` from {list(contents.names)}.")
        return wanted
    if wanted is not None:
        return wanted
    named = [name for name in contents.names if role_of(name) == "weights"]
    others = named or [name for name in contents.names if role_of(name) != "lengths"]
    if not contents.listed:
        others = others or list(contents.names)
        if len(others) == 1:
            return others[0]
        raise ValueError(
            f"it holds several matrices, {list(contents.names)}. "
            f"Say which one has the weights, as in `weights={others[0]!r}`."
        )
    if not others:
        return 1.0
    # The third of three unnamed columns is the weight by a convention that everybody shares.
    if len(named) == 1 or list(contents.names) == ["column 3"]:
        return others[0]
    raise ValueError(
        f"it does not say which of {others} is the weight of an edge. "
        f"Pass a name, as in `weights={others[0]!r}`, or `weights=1.0` to count the edges."
    )


def choose_lengths(contents: Contents, weights: str | float) -> str | None:
    """The lengths that are stored beside the weights, if there are any."""
    named = [name for name in contents.names if role_of(name) == "lengths" and name != weights]
    if len(named) > 1:
        raise ValueError(
            f"it holds several sets of lengths, {named}. Choose one, as in `lengths={named[0]!r}`."
        )
    return named[0] if named else None


def choose_labels(contents: Contents, size: int) -> Labels | None:
    fitting = {
        name: texts
        for name, texts in contents.texts.items()
        if len(texts) == size and re.search("label|name|region|roi|area|node", plain(name))
    }
    if len(set(fitting.values())) > 1:
        raise ValueError(
            f"it holds several lists of names, {list(fitting)}. "
            f"Choose one, as in `labels={next(iter(fitting))!r}`."
        )
    return next(iter(fitting.values()), None)

"""How to read a table or a file, what is found in it, and what its names mean."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from jaxdelay.connectome._labels import Names, as_names, folded
from jaxdelay.connectome._matrices import Matrix

MAX_NODES = 1_000_000

Role: TypeAlias = Literal["weights", "lengths"]
End: TypeAlias = Literal["source", "target"]
Condition: TypeAlias = str | float | Iterable[str | float] | Callable[..., object]

_WEIGHTS = re.compile(r"(edge|connection)?weights?")
_COUNTS = re.compile(r"(n|num|numberof)?(syn|synapses?|streamlines?)(counts?)?|counts?")
_LENGTHS = re.compile(
    r".*tractlengths?|(mean)?(edge|fiber|fibre)?(len|lengths?|distances?)(mean)?(mm)?"
)
_MILLIMETRES = {
    **dict.fromkeys(("m", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimetre"), 10.0),
    **dict.fromkeys(("um", "\u03bcm", "micron", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometre"), 1e-6),
}
# The first of these that fits a header wins, so that a neuron's ID goes before its type or index.
# It covers neuPrint (`bodyId_pre`), CAVE (`pre_pt_root_id`) and FlyWire (`pre_root_id`).
_ID = r"(body|bodyid|(pt)?rootid|synapticid)"
_NOUN = r"(node|region|area|roi|neuron|cell|root)?(id|index|idx|name|label)?"
_ENDS = [
    (f"{_ID}pre|pre{_ID}", f"{_ID}post|post{_ID}"),
    (
        f"(source|src|from|origin|pre|presynaptic){_NOUN}|{_NOUN}(source|from|pre)",
        f"(target|tgt|dst|dest|destination|to|post|postsynaptic){_NOUN}|{_NOUN}(target|to|post)",
    ),
    (f"send(er|ing){_NOUN}", f"receiv(er|ing){_NOUN}"),
]


@dataclasses.dataclass(frozen=True)
class Options:
    """The arguments of `load_connectome` that bear on how one file or table is read.

    Attributes:
        lengths: The name of the lengths, None to look for them, or "" if they are elsewhere.
        label_list: The name of a list of labels in the file.
        role: `"lengths"` for a second file, which is read for its lengths alone.
    """

    weights: str | float | None = None
    lengths: str | None = None
    labels: Names | None = None
    label_list: str | None = None
    role: Role = "weights"
    transpose: bool | None = None
    mirror: bool | None = None
    missing: float | None = None
    ends: tuple[str, str] | tuple[int, int] | None = None
    numbering: Literal[0, 1, "names"] | None = None
    where: Mapping[str, Condition] | None = None
    repeats: Literal["sum", "mean"] | None = None
    headers: Literal["top", "left", "both", "none"] | None = None
    comments: bool | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    subject: int | None = None

    def for_lengths(self, name: str | None = None) -> "Options":
        """The options for a second table, of which only the lengths are wanted."""
        return dataclasses.replace(
            self, role="lengths", weights=None, lengths=name, label_list=None
        )


class Found(NamedTuple):
    """The matrices that were asked for, and what else the file offers.

    Attributes:
        names: Whatever `lengths=` or `labels=` could name.
        no_lengths: Why there are no lengths, should there be none.
    """

    matrices: "dict[Role, Stored]"
    names: Collection[str] = ()
    centres: np.ndarray | None = None
    no_lengths: str = "it has no lengths"


class Stored(NamedTuple):
    """One matrix of a file or a table.

    Attributes:
        listed: It was built from edges, so it is [target, source] already.
        ordered: The order of the regions is fixed, which it is not by a list of named edges.
        oriented: Both axes were named, as source and target, so it is [target, source] already.
        rows: What the names of its axes say that its rows were, as it was stored.
    """

    values: Matrix
    labels: Names | None = None
    listed: bool = False
    ordered: bool = True
    oriented: bool = False
    rows: End | None = None


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise ValueError(
            f"it has {count} nodes, and the limit is {MAX_NODES}. "
            "If that is right, read it yourself and pass a sparse matrix to `Connectome`."
        )


def plain(name: str) -> str:
    """The letters of a name, without its folder, its struct or a text file's suffixes."""
    stem = re.sub(r"(\.(txt|csv|tsv|bz2|gz))+$", "", name.lower())
    return re.sub(r"[^a-z]", "", re.split(r"[/.]", stem)[-1])


def role_of(name: str) -> Role | None:
    """What a matrix or a column holds, if its name leaves no doubt."""
    if _WEIGHTS.fullmatch(plain(name)):
        return "weights"
    return "lengths" if _LENGTHS.fullmatch(plain(name)) else None


def is_measure(name: str) -> bool:
    """Whether a column's name is a usual one for the weights, counts or lengths of edges."""
    return bool(role_of(name) or _COUNTS.fullmatch(plain(name)))


def in_mm(values: PyTree, name: str, units: ArrayLike, options: Options) -> PyTree:
    """Converts an array whose `units` are another length, unless it holds the weights."""
    unit = folded(as_names(np.ravel(units)[:1])[0]).replace("meter", "metre").removesuffix("s")
    is_weights = role_of(name) == "weights" or name == options.weights
    return values if is_weights or unit not in _MILLIMETRES else values * _MILLIMETRES[unit]


def holds_ids(name: str) -> bool:
    """Whether a column has the IDs of pre- or postsynaptic neurons, from electron microscopy."""
    return any(re.fullmatch(pattern, plain(name)) for pattern in _ENDS[0])


def end_of(name: str) -> End | None:
    """Which end of a connection an axis is named after. In `from/to`, the rows come first."""
    first = re.sub(r"(?i)\brows?\b", "", re.split(r"[/\\]", name)[0])
    if any(re.fullmatch(source, _letters(first)) for source, _ in _ENDS):
        return "source"
    return "target" if any(re.fullmatch(target, _letters(first)) for _, target in _ENDS) else None


def _letters(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def position(name: str, columns: Sequence[str]) -> int | None:
    """Where a column stands. Case counts only if it tells two columns apart."""
    found = [i for i, column in enumerate(columns) if column == name]
    found = found or [i for i, column in enumerate(columns) if column.lower() == name.lower()]
    if len(found) > 1:
        raise ValueError(f"it has several columns called {name!r}. Rename all but one.")
    return found[0] if found else None


def find_ends(
    columns: Sequence[str], ends: Sequence[str | int] | None = None
) -> tuple[int, int] | None:
    """The positions of the source and the target, by the names in `ends` or by the usual ones."""
    if ends is not None:
        first, second = (position(end, columns) if isinstance(end, str) else end for end in ends)
        return None if first is None or second is None else (first, second)
    letters = list(map(_letters, columns))
    for patterns in _ENDS:
        sources, targets = (
            [i for i, name in enumerate(letters) if re.fullmatch(p, name)] for p in patterns
        )
        if len(sources) == len(targets) == 1:
            return sources[0], targets[0]
        if sources and targets:
            raise ValueError(
                "several columns could be the source and the target: "
                f"{[columns[i] for i in sources + targets]}. Name the two, as in "
                f"`ends={columns[sources[0]], columns[targets[0]]}`."
            )
    return None


def choose(names: Sequence[str], options: Options, listed: bool = False) -> dict[Role, str]:
    """Which of the matrices, or of the `listed` edges' columns of numbers, play which part."""
    names = list(names)
    lengths = choose_lengths(names, options)
    if options.role == "lengths":
        if lengths is None and (options.lengths or len(names) != 1):
            raise ValueError(
                f"it is not clear which of {names} holds the lengths. Pass `lengths=(file, name)`."
            )
        return {"lengths": lengths or names[0]}

    if options.weights is None:
        named = [name for name in names if role_of(name) == "weights"]
        named = named or [name for name in names if listed and _COUNTS.fullmatch(plain(name))]
        others = [name for name in names if role_of(name) != "lengths" and name != lengths]
        weights = named or others or ([] if listed else names)
        if listed and weights and len(named) != 1:
            raise unclear_weights(weights)
        if len(weights) > 1:
            raise ValueError(
                f"it holds several matrices, {names}. "
                f"Say which one has the weights, as in `weights={weights[0]!r}`."
            )
    elif listed and not isinstance(options.weights, str):
        weights = []
    elif not (weights := [name for name in names if name == options.weights]):
        raise ValueError(f"it has no {options.weights!r}. Choose `weights` from {names}.")
    chosen: dict[Role, str] = {"weights": weights[0]} if weights else {}
    if lengths and (lengths not in weights or options.lengths):
        chosen["lengths"] = lengths
    return chosen


def unclear_weights(columns: Sequence[str]) -> ValueError:
    return ValueError(
        f"it does not say which of {columns} is the weight of an edge. Pass a name, "
        f"as in `weights={columns[0]!r}`, or `weights=1.0` to count the edges."
    )


def choose_lengths(names: Sequence[str], options: Options) -> str | None:
    if options.lengths is not None:
        return options.lengths if options.lengths and options.lengths in names else None
    named = [name for name in names if role_of(name) == "lengths" and name != options.weights]
    if len(named) > 1:
        remedy = "(file, name)" if options.role == "lengths" else repr(named[0])
        raise ValueError(
            f"it holds several sets of lengths, {named}. Choose one, as in `lengths={remedy}`."
        )
    return named[0] if named else None

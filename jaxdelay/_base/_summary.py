"""Short descriptions of networks and results, for a terminal and for a notebook."""

import html
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay._base._values import is_traced

_MOST_ROWS = 24

Part = TypeVar("Part")


class Summary(NamedTuple):
    """A title above rows of equally many cells, all plain text."""

    title: str
    rows: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        """The rows in aligned columns."""
        rows = self._shown()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n  ".join([_printable(self.title), *lines])

    def html(self) -> str:
        """The rows as a table. A notebook runs what it shows, so every cell is escaped."""
        cell = '<td style="text-align: left">{}</td>'
        rows = ("".join(cell.format(html.escape(text)) for text in row) for row in self._shown())
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        title = html.escape(_printable(self.title))
        return f'<div class="tex2jax_ignore"><b>{title}</b><table>{table}</table></div>'

    def _shown(self) -> list[list[str]]:
        rows = [list(map(_printable, row)) for row in self.rows[:_MOST_ROWS]]
        if hidden := len(self.rows) - len(rows):
            rows.append([f"and {hidden} more", *[""] * (len(rows[0]) - 1)])
        return rows


def summarised(describe: Callable[[Part], Summary], part: Part) -> Summary:
    """`describe(part)`, unless `jax.tree.map` has left something else than numbers in `part`."""
    try:
        return describe(part)
    except (TypeError, ValueError, AttributeError):
        return Summary(f"{type(part).__name__} whose leaves are not its usual arrays")


def counted(count: int, noun: str) -> str:
    """Such as `1 node` and `2,048 nodes`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_range(values: ArrayLike, unit: str = "") -> str:
    """One value, or the range of several."""
    if is_traced(values):
        return "traced"
    values = np.asarray(values, float)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return "not finite" if values.size else "empty"
    low, high = f"{finite.min():.4g}", f"{finite.max():.4g}"
    bad = f", {values.size - finite.size} not finite" if finite.size < values.size else ""
    return f"{low if low == high else f'{low} to {high}'} {unit}".rstrip() + bad


def _printable(text: str) -> str:
    """Control characters in a name could rewrite a terminal."""
    return "".join(c if c.isprintable() or c == " " else ascii(c)[1:-1] for c in text)

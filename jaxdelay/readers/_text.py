"""Text files: tells a matrix from a list of edges."""

from jaxdelay.readers import _cells, _files
from jaxdelay.readers._contents import Contents, Options
from jaxdelay.readers._text_edges import evident_layout, read_edges, stated_layout
from jaxdelay.readers._text_matrix import NotSquareError, read_matrix


def read_text(data: bytes, options: Options) -> Contents:
    table = _cells.split(_files.decode(data))
    layout = stated_layout(table, options.ends)
    if layout is None:
        try:
            matrix = read_matrix(table, options)
        except NotSquareError as error:
            layout = evident_layout(table)
            if layout is None:
                raise ValueError(
                    f"{error}. A matrix needs a row and a column for each region. For a list of "
                    "edges, pass its source and target columns, as in `ends=(0, 1)`."
                ) from None
        else:
            return Contents(["matrix"], lambda name, role: matrix)
    return read_edges(layout, table.separator, options)

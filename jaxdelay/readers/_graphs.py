"""GraphML, GEXF and GML, which NetworkX parses, and Pajek."""

import io
import re
from typing import IO

from jaxdelay.connectome import Found, Options, labels, read_arcs, read_table, reading
from jaxdelay.readers import _files
from jaxdelay.readers._cells import is_number


def read_graphml(file: IO[bytes], options: Options) -> Found:
    networkx, data = _files.optional("networkx", "graphs"), _files.read_all(file)
    # NetworkX would keep the first and drop the others.
    if len(re.findall(rb"<graph[\s>]", re.sub(rb"(?s)<!--.*?-->|\0", b"", data))) > 1:
        raise ValueError("it holds several graphs. Save the one you want to a file of its own.")
    with _files.parsing("GraphML"):
        graph = networkx.read_graphml(io.BytesIO(data.lstrip()), force_multigraph=True)
    return read_table(graph, options)


def read_gexf(file: IO[bytes], options: Options) -> Found:
    networkx, data = _files.optional("networkx", "graphs"), _files.read_all(file)
    with _files.parsing("GEXF"):
        graph = networkx.read_gexf(io.BytesIO(data.lstrip()))
    # In GEXF an edge weighs 1 unless it says otherwise, and Gephi relies on that.
    if any("weight" in attributes for *_, attributes in graph.edges(data=True)):
        graph.graph["edge_default"] = {"weight": 1.0} | graph.graph.get("edge_default", {})
    return read_table(graph, options)


def read_gml(file: IO[bytes], options: Options) -> Found:
    networkx = _files.optional("networkx", "graphs")
    text = _files.decode(_files.read_all(file), options.encoding)
    # NetworkX takes only ASCII, and repeated edges only if the file announces them.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    # It would also read igraph's 5e-05 as 5, for want of a decimal point.
    text = re.sub(r'("[^"]*")|(\s[-+]?\d+)(?=[eE][-+]?\d)', lambda x: x[1] or f"{x[2]}.", text)
    with _files.parsing("GML"):
        graph = networkx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    return read_table(graph, options)


def read_pajek(file: IO[bytes], options: Options) -> Found:
    """NetworkX is not used: it misreads a second section, and skips what it cannot parse."""
    names: list[str] = []
    arcs: list[tuple[int, int, bool, dict[str, object]]] = []
    section, row = "", 0

    def node(word: str) -> int:
        if not (word.isdecimal() and 0 < int(word) <= len(names)):
            raise ValueError(f"{word[:40]!r} is no vertex. Number them from 1 to {len(names)}.")
        return int(word) - 1

    def weight(word: str) -> dict[str, object]:
        if not is_number(word) or "," in word:
            raise ValueError(f"{word[:40]!r} is no weight. Write a number, with a decimal point.")
        return {"weight": float(word.replace("\u2212", "-"))}

    lines = _files.decode(_files.read_all(file), options.encoding).split("\n")
    for number, line in enumerate(map(labels.tidy, lines), start=1):
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)]
        if not words or line.startswith(("%", "#", "```")):
            continue
        with _files.within(f"line {number}"):
            if line.startswith("*"):
                section, row = words[0].lower(), 0
                if section == "*vertices":
                    if names or not words[1:] or not words[1].isdecimal():
                        raise ValueError("`*Vertices` must stand once, with their number.")
                    reading.check_nodes(int(words[1]))
                    names = [str(i + 1) for i in range(int(words[1]))]
            elif section == "*vertices":
                # Positions and shapes follow a name, which needs no quotes if they do not.
                bare = '"' not in line and not (len(words) > 3 and all(map(is_number, words[2:4])))
                names[node(words[0])] = " ".join(words[1 : None if bare else 2]).strip() or words[0]
            elif section in ("*arcs", "*edges") and len(words) > 1:
                if len(words) > 3 and is_number(words[3]):
                    raise ValueError("an edge has two weights. Keep one.")
                data = weight(words[2] if len(words) > 2 and words[2] not in ("c", "l") else "1")
                arcs.append((node(words[0]), node(words[1]), section == "*arcs", data))
            elif section in ("*arcslist", "*edgeslist"):
                directed = section == "*arcslist"
                arcs += [(node(words[0]), node(w), directed, weight("1")) for w in words[1:]]
            elif section == "*matrix" and len(words) == len(names) > row:
                arcs += [(row, i, True, weight(w)) for i, w in enumerate(words) if w != "0"]
                row += 1
            elif names:
                raise ValueError(f"{line[:40]!r} does not fit under {section}. Correct it.")
    if section == "*matrix" and row < len(names):
        raise ValueError(f"its matrix has {row} rows for {len(names)} vertices. Complete it.")
    return read_arcs(tuple(names), arcs, options)

"""Random connectomes in random layouts come back as they were, or are refused."""

import csv
import io
import random

import numpy as np
import pytest

from jaxdelay.readers import load_connectome

WORDS = ["V1", "MT", "Area 4", "9/46d", "8l", "NA", "PRE", "POST", "a, b", "é", 'x"y', "up\nleft"]
NUMBERS = ["1", "2", "3", "10", "17", "46", "9"]
TITLES = ["Connectome", "Subject 12", "Tracts; left, right", "# 3 regions, 1 2 3", "Regions|3"]


def random_weights(rng):
    size = rng.randint(2, 7)
    values = rng.choice([[1], [1, 2, 3], range(1, 40), [0.5, 1.25, 2.0, 17.75, -3.5]])
    density = rng.choice([0.3, 0.6, 1.0])
    weights = np.array(
        [[rng.choice(values) * (rng.random() < density) for _ in range(size)] for _ in range(size)],
        dtype=float,
    )
    if rng.random() < 0.7:
        np.fill_diagonal(weights, 0)
    if rng.random() < 0.4:
        weights = np.triu(weights) + np.triu(weights, 1).T
    if rng.random() < 0.4:
        alone = rng.choice([0, size - 1, rng.randrange(size)])
        weights[alone] = weights[:, alone] = 0
    return weights + 0.0


def as_matrix(rng, weights, names, text):
    """The rows, the arguments that the user cannot do without, and the labels to expect."""
    headers = rng.choice(["none", "top", "left", "both", "both"])
    order = list(range(len(names)))
    if headers == "both" and rng.random() < 0.3:
        rng.shuffle(order)
    rows = [[text(value) for value in row[order]] for row in weights]
    if headers in ("left", "both"):
        rows = [[name, *row] for name, row in zip(names, rows, strict=True)]
    if headers in ("top", "both"):
        corner = rng.choice([[""], ["region"], []]) if headers == "both" else []
        rows.insert(0, corner + [names[i] for i in order])
    labels = [str(i) for i in range(len(names))] if headers == "none" else names
    return rows, {"mirror": False} | ({} if text(0) else {"missing": 0.0}), labels


def as_edges(rng, weights, names, text):
    arguments = {"mirror": False}
    if rng.random() < 0.3:
        names, arguments["numbering"] = [str(i) for i in range(len(names))], 0
    elif all(map(str.isdigit, set(names) - {"NA"})) or rng.random() < 0.5:
        arguments["numbering"] = "names"
    rows = [[names[j], names[i], text(weights[i, j])] for i, j in np.argwhere(weights)]
    rng.shuffle(rows)
    header = rng.choice([None, None, ["source", "target", "weight"], ["pre", "post", "count"]])
    if header:
        order = rng.sample(range(3), 3)
        rows = [[row[i] for i in order] for row in [header, *rows]]
    elif rng.random() < 0.5:
        arguments["ends"] = (0, 1)
    return rows, arguments, names


def random_file(seed):
    rng = random.Random(seed)
    weights = random_weights(rng)
    names = rng.sample(rng.choice([WORDS, WORDS + NUMBERS, NUMBERS]), len(weights))
    separator = rng.choice(",,;\t |")
    blanks = separator != " " and rng.random() < 0.4
    decimal = "," if separator in ";\t" and rng.random() < 0.5 else "."

    def text(value):
        return "" if blanks and not value else f"{value:g}".replace(".", decimal)

    # A table of two columns under "PRE" and "POST" is a list of edges, whatever was meant.
    if not weights.any() or set(names) == {"PRE", "POST"}:
        return random_file(seed + 10**6)
    listed = rng.random() < 0.5
    rows, arguments, labels = (as_edges if listed else as_matrix)(rng, weights, names, text)
    if separator == " ":
        rows = [[cell for cell in row if cell] for row in rows]
    elif not blanks:
        margin, trailing = ([""] * (rng.random() < 0.15) for _ in range(2))
        rows = [margin + row + trailing for row in rows]
        if margin and "ends" in arguments:
            arguments["ends"] = (1, 2)
        if rng.random() < 0.2:
            rows.insert(rng.randint(0, len(rows)), [""] * len(rows[-1]))
    # Two words above two columns are a header, whatever was meant.
    if len(weights) > 2 and rng.random() < 0.3:
        title = rng.choice(TITLES).split("|")
        padding = [""] * (len(rows[-1]) - len(title)) * (separator != " " and rng.random() < 0.5)
        rows = [title + padding, *[[]] * rng.randint(0, 1), *rows]
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return file.getvalue().encode(encoding), arguments, weights, labels, listed


def by_name(weights, labels):
    return {(labels[j], labels[i]): weights[i, j] for i, j in np.argwhere(weights)}


def outcome(seed, path):
    data, arguments, weights, labels, listed = random_file(seed)
    path.write_bytes(data)
    try:
        conn = load_connectome(path, 0.0, **arguments)
    except ValueError:
        return "refused"
    same = by_name(conn.weights, conn.labels) == by_name(weights, labels)
    return "same" if same and (listed or set(conn.labels) == set(labels)) else "other"


@pytest.mark.parametrize("count", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_never_another_connectome(tmp_path, count):
    outcomes = [outcome(seed, tmp_path / "file.csv") for seed in range(count)]
    assert [random_file(seed)[:2] for seed, o in enumerate(outcomes) if o == "other"] == []
    assert outcomes.count("same") > 0.8 * count

"""Imports run one way, through the packages in the order of the table in `docs/architecture.md`."""

import ast
import functools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARY = ROOT / "jaxdelay"
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("## Layers")[2].partition("\n## ")[0]
NAMED = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|([^|]*)", TABLE, re.MULTILINE)))
ORDER = [name for name in NAMED if not name.startswith("_")]


@functools.cache
def imported(file):
    """The packages and helper modules that a file imports, also inside its functions."""
    names = []
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import."
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    ours = [name for name in names if name.partition(".")[0] == "jaxdelay"]
    return {name.removeprefix("jaxdelay.").partition(".")[0] for name in ours}


def reached(file, through=()):
    """A helper module such as `_tuning` has no layer, and stands for what it imports."""
    assert file not in through, f"{file} imports itself through {through}."
    packages = set()
    for name in imported(file):
        helper = LIBRARY / f"{name}.py"
        packages |= reached(helper, (*through, file)) if helper.is_file() else {name}
    return packages


def test_the_table_names_every_package_once():
    assert sorted(ORDER) == sorted(file.parent.name for file in LIBRARY.glob("*/__init__.py"))


@pytest.mark.parametrize("package", ORDER)
def test_a_package_imports_only_those_before_it(package):
    allowed = set(ORDER[: ORDER.index(package) + 1])
    files = (LIBRARY / package).rglob("*.py")
    later = {str(file.relative_to(LIBRARY)): reached(file) - allowed for file in files}
    assert {file: names for file, names in later.items() if names} == {}

"""What `.importlinter` cannot say: a package is used through its exports alone."""

import ast
from pathlib import Path

LIBRARY = Path(__file__).parents[1] / "jaxdelay"


def imports():
    """The package of each file, with each name that the file imports from the library."""
    for file in LIBRARY.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxdelay."):
                for alias in node.names:
                    yield file.relative_to(LIBRARY), [*node.module.split(".")[1:], alias.name]


def test_no_package_imports_a_private_name_of_another():
    private = [
        (str(file), ".".join(path))
        for file, path in imports()
        if path[0] != file.parts[0] and any(part.startswith("_") for part in path[1:])
    ]
    assert private == []


def test_engines_and_partitions_never_see_a_network():
    users = {file.parts[0] for file, path in imports() if path[-1] == "Network"}
    assert users
    assert not users & {"engines", "partition"}


def test_every_file_belongs_to_a_package():
    assert [file.name for file in LIBRARY.glob("*.py")] == ["__init__.py"]

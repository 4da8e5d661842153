"""Reads Python's bytecode, and tells the user's code from that of installed packages."""

import dis
import functools
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any


def names_used(code: types.CodeType) -> Iterator[str]:
    """The globals and attributes that some code mentions, in nested functions too."""
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from names_used(constant)


def globals_read(code: types.CodeType) -> Iterator[str]:
    """The globals alone."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in loads)
    for constant in filter(inspect.iscode, code.co_consts):
        yield from globals_read(constant)


def instructions(code: types.CodeType, docstring: str | None = None) -> str:
    """What a function does, without its place in the file or the wording of its docstring."""

    def spelt(constant: Any) -> str:
        if inspect.iscode(constant):
            return instructions(constant)
        return repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)

    constants = code.co_consts[1:] if docstring else code.co_consts
    return repr((code.co_code, code.co_names, list(map(spelt, constants))))


def is_users(value: Any) -> bool:
    """Whether a module, class or function is from a script, a notebook or a checkout."""
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
    if inspect.isfunction(value):  # A wrapper such as that of `vmap` borrows `__module__`.
        name = value.__globals__.get("__name__", "")
    package = name.partition(".")[0]
    if package == "jaxdelay" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return not file.startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return paths["purelib"], paths["platlib"], site.getusersitepackages(), *site.getsitepackages()

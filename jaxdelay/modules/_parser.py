"""Reads a selector into a tree that knows its size before anything is expanded."""

import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn, final

from jaxdelay.modules._identifiers import NAME

MOST_PORTS = 20_000_000
MOST_LEVELS = 32
MOST_NESTING = 32

_INTEGER = re.compile(r"[0-9]+")
_OPERATOR = re.compile(r",|\.\+|\+")
_RANGE = re.compile(r"([0-9]*):([0-9]*)")


class Level(NamedTuple):
    """The choices at one level. A wildcard is written as a name: `*`, or `3:` for `[3:]`."""

    choices: Sequence[int] | Sequence[str]
    size: int
    depth: int = 1


class Chain(NamedTuple):
    """Operands with an operator between each two, grouped to the right."""

    operands: Sequence["Level | Chain"]
    operators: Sequence[str]
    size: int
    depth: int


@final
class Parser:
    """Parses one selector. Unless `wildcards` is true it refuses them."""

    def __init__(self, text: str, *, wildcards: bool) -> None:
        self._text, self._at, self._wildcards = text, 0, wildcards

    def parse(self) -> Chain:
        """The tree of the whole text."""
        tree = self._selector(0)
        if self._at < len(self._text):
            self._expected("a level, ',', '+', '.+' or the end")
        return tree

    def _selector(self, nesting: int) -> Chain:
        operands, places = [self._operand(nesting)], []
        while operator := self._take(_OPERATOR):
            places.append((operator[0], operator.start()))
            operands.append(self._operand(nesting))
        size, depth = operands[-1].size, operands[-1].depth
        for left, (sign, at) in zip(operands[-2::-1], reversed(places), strict=True):
            if sign == ".+" and left.size != size:
                self._fail(f"'.+' joins {left.size} ports to {size}. Make the two counts equal", at)
            size = {",": left.size + size, "+": left.size * size, ".+": size}[sign]
            depth = max(depth, left.depth) if sign == "," else depth + left.depth
            self._check_limits(size, depth, at)
        return Chain(operands, [sign for sign, _ in places], size, depth)

    def _operand(self, nesting: int) -> Chain:
        """A level or a parenthesis, with the levels that attach to it."""
        factors: list[Level | Chain] = []
        size, depth = 1, 0
        while True:
            start = self._at
            if not factors and self._skip("("):
                if nesting == MOST_NESTING:
                    self._fail(f"Parentheses nest more than {MOST_NESTING} deep. Use fewer", start)
                factors.append(self._selector(nesting + 1))
                if not self._skip(")"):
                    self._expected("')'")
            elif not factors or self._sees("/", "[") or (not self._sees("+(") and self._skip("+")):
                factors.append(self._level())
            else:
                return Chain(factors, ["+"] * (len(factors) - 1), size, depth)
            size, depth = size * factors[-1].size, depth + factors[-1].depth
            self._check_limits(max(size, factors[-1].size), depth, start)

    def _level(self) -> Level:
        has_slash = self._skip("/")
        if self._skip("["):
            level = self._bracket()
            if not self._skip("]"):
                self._expected("']'")
            return level
        if digits := self._take(_INTEGER):
            return Level([self._integer(digits[0])], 1)
        if not has_slash:
            self._expected("'/' or '['")
        if self._skip("*"):
            return self._wildcard("*")
        return Level([self._item(NAME, "a name, an integer from 0, '*' or '['")], 1)

    def _bracket(self) -> Level:
        if ends := self._take(_RANGE):
            start = self._integer(ends[1] or "0")
            if not ends[2]:
                return self._wildcard(f"{start}:")
            choices = range(start, self._integer(ends[2]))
            return Level(choices, len(choices))
        is_numeric = _INTEGER.match(self._text, self._at)
        pattern, kind = (_INTEGER, "an integer") if is_numeric else (NAME, "a name")
        items = [self._item(pattern, "a name, an integer from 0 or a range")]
        while self._skip(","):
            items.append(self._item(pattern, f"{kind}, like the first in these brackets"))
        return Level([self._integer(x) for x in items] if is_numeric else items, len(items))

    def _wildcard(self, name: str) -> Level:
        if not self._wildcards:
            self._fail(
                "A wildcard can only be matched against ports. Write the ports out, or use "
                "`expand(selector, among=module)`",
                self._at - 1,
            )
        return Level([name], 1)

    def _integer(self, digits: str) -> int:
        if len(digits) > 18:
            self._fail("An integer has more than 18 digits. Use a smaller one", self._at - 1)
        return int(digits)

    def _item(self, pattern: re.Pattern[str], what: str) -> str:
        return (self._take(pattern) or self._expected(what))[0]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _sees(self, *starts: str) -> bool:
        return self._text.startswith(starts, self._at)

    def _skip(self, character: str) -> bool:
        is_there = self._sees(character)
        self._at += is_there
        return is_there

    def _check_limits(self, size: int, depth: int, at: int) -> None:
        if size > MOST_PORTS:
            self._fail(f"This makes {size:,} ports. Select at most {MOST_PORTS:,}", at)
        if depth > MOST_LEVELS:
            self._fail(f"This makes a port of {depth} levels. Use at most {MOST_LEVELS}", at)

    def _expected(self, what: str) -> NoReturn:
        found = self._text[self._at : self._at + 1]
        if found.isspace():
            self._fail("A selector has no spaces. Remove this one", self._at)
        self._fail(f"Expected {what}, but found {repr(found) if found else 'the end'}", self._at)

    def _fail(self, problem: str, at: int) -> NoReturn:
        start = max(at - 40, 0)
        shown = re.sub(r"\s", " ", self._text[start : at + 40])
        raise ValueError(
            f"At character {at + 1} of the selector: {problem}.\n  {shown}\n  {' ' * (at - start)}^"
        )

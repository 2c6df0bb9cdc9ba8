"""What can go wrong, in words for the author of the model."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any


class Error(Exception):
    """The base of all errors of this package."""


class Unavailable(Error):
    """There is no engine, or the daemon is down or stayed busy. The program may be fine."""


class CompileWarning(UserWarning):
    """The file was written under an assumption that its author should know of."""


class CompileError(Error):
    """The program or an option was rejected. `problem` is the whole report (RFC 9457)."""

    def __init__(self, status: int, problem: dict[str, Any], statement: str | None = None) -> None:
        super().__init__(status, problem, statement)
        self.status = status
        self.problem = problem
        self.code: str = problem["code"]
        self.detail: str = problem.get("detail", "")
        self.node: str | None = problem.get("node")
        self.source: str | None = problem.get("source")
        self.statement = statement

    def __str__(self) -> str:
        place = f"{self.source}: " if self.source else ""
        node = f", node {self.node}" if self.node else ""
        quote = f"\n    {printable(self.statement)}" if self.statement else ""
        return printable(f"{place}error: {self.detail} [{self.code}{node}]") + quote


def printable(text: str) -> str:
    """Names come from the program, and must neither start a line nor drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


@contextlib.contextmanager
def quoting(programs: Iterable[bytes]) -> Iterator[None]:
    """Adds the user's statement to a `CompileError`. Only then are `programs` read."""
    try:
        yield
    except CompileError as error:
        if error.source:
            statements = (_statement_at(error.source, program) for program in programs)
            error.statement = next(filter(None, statements), None)
        raise


def _statement_at(source: str, program: bytes) -> str | None:
    """The code at `source` ("model.py:41"), as a stack trace in the program's JSON quotes it.

    The file itself may have changed since the export, or be on another machine.
    """
    file, _, line = source.rpartition(":")
    if not file:
        return None
    frame = rf'(?:/|\\\\|\\"){re.escape(file)}\\", line {re.escape(line)}, in [^\\]*\\n {{4}}'
    found = re.search(frame + r'((?:[^"\\]|\\[^n])+)', program.decode(errors="replace"))
    return json.loads(f'"{found[1]}"').strip() if found else None

"""Client of dealias, which removes in-place writes and view aliasing from PyTorch graphs.

Only the graph is sent; weights stay where they are.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from . import _archive
from ._daemon import Daemon, Json
from ._errors import CompileError, Error, Unavailable

if TYPE_CHECKING:
    from torch.export import ExportedProgram

__all__ = ["CompileError", "Error", "Result", "Unavailable", "compile", "compile_file"]

Option = str | bool | Iterable[str]


@dataclass(frozen=True)
class Result:
    """A compiled program, which shares its weights with the original, and the daemon's report."""

    program: ExportedProgram = field(repr=False)
    diagnostics: Json


def compile(
    exported_program: ExportedProgram,
    target: str = "opaque",
    *,
    url: str | None = None,
    token: str | None = None,
    timeout: float = 120.0,
    **options: Option,
) -> Result:
    """Compiles the result of `torch.export.export`, which is left as it is.

    `url` is `http://HOST:PORT`, `https://...` or `unix:PATH`; by default `$DEALIAS_URL`, or else
    `http://127.0.0.1:8080`. `token` defaults to `$DEALIAS_TOKEN`. A busy daemon is asked again for
    up to `timeout` seconds. `options` are the API's, such as `verify=False` or `skip=["cse"]`.

    Raises `CompileError` if the daemon rejects the program, `Unavailable` if it gives no answer,
    and `Error` if PyTorch cannot serialize the program. Threads may call it at once.
    """
    from . import _program

    request = _program.Request(exported_program)
    answer = Daemon(url, token, timeout).compile(
        request.text, request.op_schemas, request.shared_state, _query(target, options)
    )
    return Result(request.load(answer["program"]), answer["diagnostics"])


def compile_file(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    target: str = "opaque",
    *,
    op_schemas: Iterable[str] = (),
    url: str | None = None,
    token: str | None = None,
    timeout: float = 120.0,
    **options: Option,
) -> Json:
    """Compiles one `.pt2` archive into another and returns the diagnostics. Needs no PyTorch.

    Custom operators need their schemas, in `op_schemas` or in the archive's extra/op_schemas.json.
    `destination` is replaced whole or not at all. All else is as in `compile`.
    """
    if os.fspath(destination).endswith(".pte"):
        raise Error("this client writes only .pt2 archives; use `dealias compile IN -o OUT.pte`")
    with _archive.Archive(source) as archive:
        schemas = [*op_schemas, *archive.op_schemas()]
        answer = Daemon(url, token, timeout).compile(
            archive.graph(), schemas, archive.shared_state(), _query(target, options)
        )
        diagnostics: Json = answer["diagnostics"]
        archive.write_copy(destination, answer["program"], diagnostics)
    return diagnostics


def _query(target: str, options: dict[str, Option]) -> dict[str, str]:
    def spell(value: Option) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return value if isinstance(value, str) else ",".join(value)

    if "output" in options:
        raise TypeError("the client always returns the program and diagnostics; drop `output`")
    return {"target": target} | {name: spell(value) for name, value in options.items()}

"""Compiles `torch.export` programs: to ExecuTorch `.pte` files, or to graphs without aliasing.

The work is done in this process, or by a daemon if `url` or `$DEALIAS_URL` names one.
"""

from __future__ import annotations

import json
import os
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from . import _daemon, _engine
from ._errors import CompileError, CompileWarning, Error, Unavailable, quoting
from ._files import programs_in, replacing
from ._job import Json, Options
from ._progress import Progress
from ._results import Lowered, Result, warnings_in

if TYPE_CHECKING:
    from torch.export import ExportedProgram

__all__ = [
    "CompileError",
    "CompileWarning",
    "Error",
    "Lowered",
    "Result",
    "Unavailable",
    "compile",
    "compile_file",
    "lower",
]

Option = str | bool | Iterable[object] | None


def lower(
    programs: ExportedProgram | Mapping[str, ExportedProgram],
    destination: str | os.PathLike[str],
    target: str | None = None,
    *,
    op_schemas: Iterable[str] = (),
    url: str | None = None,
    token: str | None = None,
    timeout: float = 120.0,
    **options: Option,
) -> Lowered:
    """Writes an ExecuTorch program, whose method is `forward`, or one for each key of `programs`.

    `options` are the API's, such as `delegate="none"`, `bounds={"tokens.1": 512}` or
    `constant_methods={"get_max_seq_len": 512}`. `op_schemas` declares out variants that PyTorch
    does not know. `destination` is replaced whole or not at all. All else is as in `compile`.
    """
    from . import _methods

    compiler = _compiler(url, token, timeout)
    query = _query(target, options | {"format": "pte"})
    live = _methods.Methods(programs)
    # For each overload, a schema that was given wins over PyTorch's.
    schemas = {text.partition("(")[0]: text for text in [*live.op_schemas, *_listed(op_schemas)]}
    with (
        quoting(method.graph for method in live.methods),
        replacing(destination) as output,
        Progress() as progress,
    ):
        diagnostics = compiler.lower(live.methods, [*schemas.values()], query, output, progress)
        live.check_state(diagnostics)
        size = os.fstat(output.fileno()).st_size
    for line in warnings_in(diagnostics, os.fspath(destination)):
        warnings.warn(line, CompileWarning, stacklevel=2)
    return Lowered(Path(destination), size, diagnostics)


def compile(
    exported_program: ExportedProgram,
    target: str = "opaque",
    *,
    url: str | None = None,
    token: str | None = None,
    timeout: float = 120.0,
    **options: Option,
) -> Result:
    """Compiles the result of `torch.export.export`, which is left as it is, to another graph.

    `options` are the API's, such as `opset="core"` or `skip=["cse"]`. `url` is `http://HOST:PORT`,
    `https://...` or `unix:PATH`; by default `$DEALIAS_URL`. `token` defaults to `$DEALIAS_TOKEN`.
    A busy daemon is asked again for up to `timeout` seconds.

    Raises `CompileError` if the program is rejected, `Unavailable` if there is nothing to compile
    it, and `Error` if PyTorch cannot serialize it. Threads may call it at once.
    """
    from . import _program

    if options.get("format") == "pte":
        raise TypeError("dealias.compile returns a graph; dealias.lower writes a .pte file")
    compiler = _compiler(url, token, timeout)
    request = _program.Request(exported_program)
    with quoting([request.text]):
        output = compiler.compile(request.envelope(), _query(target, options))
    return Result(request.load(output["program"]), output["diagnostics"])


def compile_file(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    target: str | None = None,
    *,
    op_schemas: Iterable[str] = (),
    url: str | None = None,
    token: str | None = None,
    timeout: float = 120.0,
    **options: Option,
) -> Json:
    """Compiles a `.pt2` archive to a `.pte` file or another archive, and returns the diagnostics.

    Needs no PyTorch. Custom operators need their schemas, in `op_schemas` or in the archive's
    extra/op_schemas.json. `destination` is replaced whole or not at all. All else is as in
    `compile`.
    """
    compiler = _compiler(url, token, timeout)
    implied = {"format": "pte"} if os.fspath(destination).endswith(".pte") else {}
    query = implied | _query(target, options)
    in_place = os.path.exists(destination) and os.path.samefile(source, destination)
    if in_place and query.get("format") == "pte":
        raise Error(f"the .pte file would replace the archive {source}; name another output")
    with open(source, "rb") as archive:
        if not zipfile.is_zipfile(archive):
            raise Error(f"{source} is not a .pt2 archive from torch.export.save, or is cut short")
        with (
            quoting(programs_in(archive)),
            replacing(destination, durably=in_place) as output,
            Progress() as progress,
        ):
            return compiler.compile_archive(archive, _listed(op_schemas), query, output, progress)


def _compiler(
    url: str | None, token: str | None, timeout: float
) -> _engine.Engine | _daemon.Daemon:
    if url := url or os.environ.get("DEALIAS_URL"):
        return _daemon.Daemon(url, token, timeout)
    return _engine.Engine()


def _listed(schemas: Iterable[str]) -> list[str]:
    return [schemas] if isinstance(schemas, str) else list(schemas)


def _query(target: str | None, options: Mapping[str, Option]) -> Options:
    if "output" in options:
        raise TypeError("the result always comes with its diagnostics; drop `output`")
    given = {"target": target, **options}
    return {name: _spell(name, value) for name, value in given.items() if value is not None}


def _spell(name: str, value: object) -> str:
    if name == "constant_methods" and isinstance(value, Mapping):
        try:
            return json.dumps(dict(value), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise Error(
                "a constant method returns a finite number, a boolean, a string or a list of "
                f"those: {error}"
            ) from None
    if isinstance(value, Mapping):
        return ",".join(f"{key}:{item}" for key, item in value.items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)

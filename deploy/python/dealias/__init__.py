"""Compiles `torch.export` programs: to ExecuTorch `.pte` files, or to graphs without aliasing.

The work is done in this process, or by a daemon if `url` or `$DEALIAS_URL` names one.
"""

from __future__ import annotations

import importlib.util
import json
import os
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _daemon, _engine
from ._errors import CompileError, CompileWarning, Error, Unavailable, quoting
from ._files import external_path, programs_in, replacing_with_weights
from ._inspect import check, explain, profile
from ._job import Json, Options
from ._progress import Progress
from ._reports import Checked, Profile
from ._results import Converted, Lowered, Result, warnings_in

if TYPE_CHECKING:
    from torch.export import ExportedProgram

__all__ = [
    "Checked",
    "CompileError",
    "CompileWarning",
    "Converted",
    "Error",
    "Lowered",
    "Profile",
    "Result",
    "Unavailable",
    "calibrate",
    "check",
    "compile",
    "compile_file",
    "convert",
    "explain",
    "lower",
    "profile",
]

Option = str | bool | Iterable[object] | None
Calls = Iterable[Any]


def convert(
    model: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    task: str | None = None,
    context: int | None = None,
    chunk: int = 128,
    batch: int = 8,
    **options: Any,
) -> Converted:
    """Writes an ExecuTorch program for a model of transformers: a name on the hub, or a folder.

    `task` is as the hub names it, and by default that of the checkpoint. `context` is the most
    tokens in a text. A language model takes up to `chunk` tokens in a call, and an encoder or
    classifier up to `batch` inputs. The tokenizer is written beside `destination`.

    `options` are those of `lower`. With `quantize="int4"` a language model is calibrated on text
    that it generates, unless `calibration` is given or False.
    """
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise Error("convert needs PyTorch and transformers: pip install 'dealias[convert]'")
    sizes = {"context": context, "chunk": chunk, "batch": batch}
    for name, size in sizes.items():
        if size is not None and (not isinstance(size, int) or size < 1):
            raise Error(f"`{name}` must be a positive integer, not {size!r}")
    if os.path.isdir(destination) or not Path(destination).parent.is_dir():
        raise Error(f"cannot write {destination}; name a file in a folder that exists")
    from . import _convert

    return _convert.convert(os.fspath(model), Path(destination), task, sizes, options)


def lower(
    programs: ExportedProgram | Mapping[str, ExportedProgram],
    destination: str | os.PathLike[str],
    target: str | None = None,
    *,
    calibration: Calls | Mapping[str, Calls] | None = None,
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

    `quantize` is "int8" or "int4". The second gains from `calibration`: see `calibrate`.
    """
    from . import _calibration, _methods

    compiler = _compiler(url, token, timeout)
    query = _query(target, options | {"format": "pte"})
    live = _methods.Methods(programs)
    if calibration is not None and query.get("quantize", "none") == "none":
        raise Error('calibration needs quantize="int4"')
    if isinstance(calibration, str):
        query["calibration"] = calibration
    elif calibration is not None and query["quantize"] == "int4":
        query["calibration"] = _calibration.measure(programs, calibration, live.new_names)
    # For each overload, a schema that was given wins over PyTorch's.
    schemas = {text.partition("(")[0]: text for text in [*live.op_schemas, *_listed(op_schemas)]}
    with (
        quoting(method.graph for method in live.methods),
        replacing_with_weights(destination, query) as outputs,
        Progress() as progress,
    ):
        diagnostics = compiler.lower(live.methods, [*schemas.values()], query, outputs, progress)
        live.check_state(diagnostics)
        size = os.fstat(outputs[0].fileno()).st_size
    for line in warnings_in(diagnostics, os.fspath(destination)):
        warnings.warn(line, CompileWarning, stacklevel=2)
    return Lowered(Path(destination), size, diagnostics)


def calibrate(
    programs: ExportedProgram | Mapping[str, ExportedProgram], inputs: Calls | Mapping[str, Calls]
) -> str:
    """Runs a program on typical inputs, and returns JSON for an archive's extra/calibration.json.

    Each item of `inputs` is one call: a tuple of arguments, a mapping of keywords, or a pair of
    both. Several programs take their calls by name. Their buffers are left as they are.
    """
    from . import _calibration

    return _calibration.measure(programs, inputs, {})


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
    if (
        query.get("external_weights")
        and external_path(destination).resolve() == Path(source).resolve()
    ):
        raise Error(f"the .ptd file would replace the archive {source}; name another output")
    with open(source, "rb") as archive:
        if not zipfile.is_zipfile(archive):
            raise Error(f"{source} is not a .pt2 archive from torch.export.save, or is cut short")
        with (
            quoting(programs_in(archive)),
            replacing_with_weights(destination, query, durably=in_place) as outputs,
            Progress() as progress,
        ):
            return compiler.compile_archive(archive, _listed(op_schemas), query, outputs, progress)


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

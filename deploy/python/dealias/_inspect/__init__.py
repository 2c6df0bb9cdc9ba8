"""What a .pte file does, in terms of the user's model.

A file holds no names, so `origins` compiles the program again and takes them from that plan. Each
function takes the program as `lower` does, as the path of a .pt2 archive, or as `convert` does. Its
`options` are those of `lower`, and are needed only where the file does not show them.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import Error, Unavailable
from .._reports import Checked, Profile

if TYPE_CHECKING:
    from torch.export import ExportedProgram

    Source = ExportedProgram | Mapping[str, ExportedProgram] | str | os.PathLike[str]


def has_runtime() -> bool:
    return all(map(importlib.util.find_spec, ("torch", "executorch")))


def _need_runtime(command: str) -> None:
    if not has_runtime():
        raise Unavailable(f"{command} needs ExecuTorch's runtime: pip install executorch")


def check(
    program: Source,
    file: str | os.PathLike[str],
    *,
    inputs: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
    **options: Any,
) -> Checked:
    """Runs the file beside PyTorch, and names the layer and the cause if they differ.

    `inputs` adds calls, each a tuple of arguments: a list of them, or a list for each method.
    """
    _need_runtime("check")
    from . import checker

    return checker.check(program, Path(file), inputs, options)


def profile(
    program: Source,
    file: str | os.PathLike[str],
    *,
    etdump: str | os.PathLike[str] | None = None,
    method: str | None = None,
    inputs: tuple[Any, ...] | None = None,
    repeat: int = 9,
    threads: int = 1,
    **options: Any,
) -> Profile:
    """Where a method spends its time: here, on `inputs` or the example, or as `etdump` records."""
    _need_runtime("profile")
    for name, count in {"repeat": repeat, "threads": threads}.items():
        if not isinstance(count, int) or count < 1:
            raise Error(f"`{name}` must be a positive integer, not {count!r}")
    from . import profiler

    settings = profiler.Settings(inputs, repeat, threads)
    dump = None if etdump is None else Path(etdump)
    return profiler.profile(program, Path(file), dump, method, settings, options)


def explain(
    program: Source,
    file: str | os.PathLike[str],
    error: int | str,
    *,
    method: str | None = None,
    **options: Any,
) -> str:
    """The guard or kernel, the module and the source line behind an error from a device.

    `error` is the number of the instruction, or the runtime's log, which gives it.
    """
    _need_runtime("explain")
    from . import origins

    return origins.explain(program, Path(file), error, method, options)

"""The `dealias` command, which has subcommands that need PyTorch, and for all else becomes the
program that the package brings."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._engine import NATIVE, why_missing
from ._subcommands import SUBCOMMANDS


def _is_binary(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK)):
        return False
    with path.open("rb") as file:
        return file.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")  # or Mach-O


def main() -> NoReturn:
    if sys.argv[1:] and sys.argv[1] in SUBCOMMANDS:
        sys.exit(SUBCOMMANDS[sys.argv[1]](sys.argv[2:]))
    # A package without the program must not hide one that `make install` put further along PATH.
    places = [NATIVE, *filter(Path.is_absolute, map(Path, os.get_exec_path()))]
    program = next(filter(_is_binary, (place / "dealias" for place in places)), None)
    if not program:
        print(f"dealias: error: {why_missing('`dealias` program')}", file=sys.stderr)
        sys.exit(2)
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["dealias", *sys.argv[1:]])

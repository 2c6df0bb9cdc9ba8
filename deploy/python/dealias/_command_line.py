"""What the package's commands share: options that are handed on, and the exit status."""

import argparse
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ._errors import CompileError, Error

OPTIONS = """Any other --NAME VALUE is an option of the compiler, such as --target, --delegate or
--bounds. `dealias compile --help` lists them."""


def parse_with_options(
    parser: argparse.ArgumentParser, words: list[str], receiver: Callable[..., object]
) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The parser's own arguments, and the other flags, as the `**options` of `receiver`."""
    # The first reading finds the other flags, and the second their values.
    unknown = parser.parse_known_args(words)[1]
    flags = {word.partition("=")[0] for word in unknown if word[:2] == "--"}
    keywords = {*inspect.signature(receiver).parameters} - {"target"}
    flags = {flag for flag in flags if flag[2:].replace("-", "_") not in {"", *keywords}}
    names = [parser.add_argument(flag, nargs="?", const="true").dest for flag in sorted(flags)]
    arguments = parser.parse_args(words)
    return arguments, {name: getattr(arguments, name) for name in names}


def exit_status(command: str, source: str, run: Callable[[], int]) -> int:
    """As of `dealias compile`: 1 refused, 2 wrong usage or I/O, 3 an internal error."""
    try:
        return run()
    except CompileError as error:
        print(error if error.source else f"{source}: {error}", file=sys.stderr)
        if error.status >= 500:
            return 3
        return 2 if error.status == 401 or error.code == "invalid_option" else 1
    except (Error, OSError) as error:
        print(f"{command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130

"""Compiles a .pt2 archive to a .pte file or another archive, as a step of a build.

Exit status, as of `dealias compile`: 0 done, 1 the program was refused, 2 wrong usage, I/O or no
daemon, 3 an internal error.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import CompileError, Error, Unavailable, compile_file
from ._files import replacing
from ._job import Json
from ._results import kernels_in, warnings_in

# Flags that are handed on as options of the API.
OPTIONS = {
    "target": "functional, opaque (default), executorch (default for a .pte) or vulkan",
    "delegate": "of a .pte: xnnpack (default), vulkan or none",
    "bounds": "of a .pte: maxima of dynamic sizes, as INPUT.DIM:MAX,...",
    "constant_methods": 'of a .pte: JSON such as {"get_max_seq_len": 128}',
    "opset": "aten (default) or core",
    "keep": "with --opset core, the operators to leave whole",
    "skip": "the passes to leave out",
    "metadata": "keep (default), or strip: no local paths",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("dealias-client", description=__doc__)
    add = parser.add_argument
    add("source", metavar="IN.pt2")
    add("-o", "--output", required=True, metavar="OUT", help="NAME.pte or NAME.pt2")
    for name, description in OPTIONS.items():
        add(_flag(name), help=description)
    add("--verify", action=argparse.BooleanOptionalAction, help="check the result (the default)")
    add("--op-schema", action="append", default=[], metavar="SCHEMA", help="of a custom operator")
    add("--kernels", metavar="FILE", help="of a .pte: list its kernels, for a selective build")
    add("--url", help="a daemon; default: $DEALIAS_URL, or else this process compiles")
    add("--timeout", type=float, default=120.0, metavar="SECONDS", help="how long to wait for it")
    add("--fallback", metavar="DEALIAS", help="the dealias binary to run if the daemon is down")
    arguments = parser.parse_args()
    if arguments.kernels and not arguments.output.endswith(".pte"):
        parser.error("--kernels needs an output that ends in .pte")
    files = {Path(path).resolve() for path in (arguments.source, arguments.output)}
    if arguments.kernels and Path(arguments.kernels).resolve() in files:
        parser.error("--kernels needs a file of its own")
    return arguments


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def options_of(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in OPTIONS}
    if arguments.verify is not None:
        given["verify"] = str(arguments.verify).lower()
    return {name: value for name, value in given.items() if value is not None}


def compile_with_fallback(arguments: argparse.Namespace) -> Json:
    """Exits if the binary fails, which has then said why."""
    flags = [f"{_flag(name)}={value}" for name, value in options_of(arguments).items()]
    flags += [f"--op-schema={schema}" for schema in arguments.op_schema]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "diagnostics.json"
        flags += ["-o", arguments.output, f"--diagnostics={report}"]
        if status := subprocess.call([arguments.fallback, "compile", arguments.source, *flags]):
            sys.exit(status)
        return dict(json.loads(report.read_bytes()))


def run(arguments: argparse.Namespace) -> None:
    try:
        diagnostics = compile_file(
            arguments.source,
            arguments.output,
            op_schemas=arguments.op_schema,
            url=arguments.url,
            timeout=arguments.timeout,
            **options_of(arguments),
        )
    except Unavailable as error:
        if not arguments.fallback:
            raise
        print(f"dealias-client: {error}; running {arguments.fallback} instead", file=sys.stderr)
        diagnostics = compile_with_fallback(arguments)
    else:
        for line in warnings_in(diagnostics, arguments.source):
            print(line, file=sys.stderr)
    if arguments.kernels:
        with replacing(arguments.kernels) as file:
            file.write(f"{','.join(kernels_in(diagnostics))}\n".encode())


def main() -> int:
    arguments = parse_arguments()
    try:
        run(arguments)
    except CompileError as error:
        print(error if error.source else f"{arguments.source}: {error}", file=sys.stderr)
        if error.status >= 500:
            return 3
        return 2 if error.status == 401 or error.code == "invalid_option" else 1
    except (Error, OSError) as error:
        print(f"dealias-client: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())

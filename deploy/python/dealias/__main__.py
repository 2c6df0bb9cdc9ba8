"""Compiles a .pt2 archive to a .pte file or another archive, as a step of a build.

Exit status, as of `dealias compile`: 0 done, 1 the program was refused, 2 wrong usage, I/O or no
daemon, 3 an internal error.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import Unavailable, compile_file
from ._command_line import OPTIONS, exit_status, parse_with_options
from ._files import replacing
from ._results import kernels_in, warnings_in


def parse_arguments() -> tuple[argparse.Namespace, dict[str, Any]]:
    """Our own arguments, and the options that are handed on."""
    parser = argparse.ArgumentParser(
        "dealias-client", description=__doc__, epilog=OPTIONS, allow_abbrev=False
    )
    add = parser.add_argument
    add("source", metavar="IN.pt2")
    add("-o", "--output", required=True, metavar="OUT", help="NAME.pte or NAME.pt2")
    add("--verify", action=argparse.BooleanOptionalAction, help="check the result (the default)")
    add("--op-schema", action="append", default=[], metavar="SCHEMA", help="of a custom operator")
    add("--kernels", metavar="FILE", help="of a .pte: list its kernels, for a selective build")
    add("--url", help="a daemon; default: $DEALIAS_URL, or else this process compiles")
    add("--timeout", type=float, default=120.0, metavar="SECONDS", help="how long to wait for it")
    add("--fallback", metavar="DEALIAS", help="the dealias binary to run if the daemon is down")
    arguments, options = parse_with_options(parser, sys.argv[1:], compile_file)
    if arguments.kernels and not arguments.output.endswith(".pte"):
        parser.error("--kernels needs an output that ends in .pte")
    files = {Path(path).resolve() for path in (arguments.source, arguments.output)}
    if arguments.kernels and Path(arguments.kernels).resolve() in files:
        parser.error("--kernels needs a file of its own")
    if arguments.verify is not None:
        options["verify"] = str(arguments.verify).lower()
    return arguments, options


def run_fallback(arguments: argparse.Namespace, options: dict[str, Any]) -> int:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags += [f"--op-schema={schema}" for schema in arguments.op_schema]
    flags += [f"--kernels={arguments.kernels}"] if arguments.kernels else []
    command = [arguments.fallback, "compile", arguments.source, "-o", arguments.output]
    return subprocess.call([*command, *flags])


def run(arguments: argparse.Namespace, options: dict[str, Any]) -> int:
    try:
        diagnostics = compile_file(
            arguments.source,
            arguments.output,
            op_schemas=arguments.op_schema,
            url=arguments.url,
            timeout=arguments.timeout,
            **options,
        )
    except Unavailable as error:
        if not arguments.fallback:
            raise
        print(f"dealias-client: {error}; running {arguments.fallback} instead", file=sys.stderr)
        return run_fallback(arguments, options)
    for line in warnings_in(diagnostics, arguments.source):
        print(line, file=sys.stderr)
    if arguments.kernels:
        with replacing(arguments.kernels) as file:
            file.write(f"{','.join(kernels_in(diagnostics))}\n".encode())
    return 0


def main() -> int:
    arguments, options = parse_arguments()
    return exit_status("dealias-client", arguments.source, lambda: run(arguments, options))


if __name__ == "__main__":
    sys.exit(main())

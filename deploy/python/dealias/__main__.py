"""Compiles a .pt2 archive through a dealias daemon, as a step of a build.

Exit status, as of `dealias compile`: 0 done, 1 the program was refused, 2 wrong usage, I/O or no
daemon, 3 an internal error.
"""

import argparse
import subprocess
import sys

from . import CompileError, Error, Unavailable, compile_file
from ._daemon import Json
from ._errors import printable


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("dealias-client", description=__doc__)
    add = parser.add_argument
    add("source", metavar="IN.pt2")
    add("-o", "--output", required=True, metavar="OUT.pt2")
    add("--target", default="opaque", help="functional, opaque (default), executorch or vulkan")
    add("--verify", action=argparse.BooleanOptionalAction, help="check the result (the default)")
    add("--metadata", default="keep", choices=("keep", "strip"), help="strip: no local paths")
    add("--op-schema", action="append", default=[], metavar="SCHEMA", help="of a custom operator")
    add("--url", help="the daemon; default: $DEALIAS_URL, or else http://127.0.0.1:8080")
    add("--timeout", type=float, default=120.0, metavar="SECONDS", help="how long to wait for it")
    add("--fallback", metavar="DEALIAS", help="the dealias binary to run if the daemon is down")
    return parser.parse_args()


def print_warnings(diagnostics: Json, source: str) -> None:
    for report in diagnostics["passes"]:
        for remark in report["remarks"]:
            if remark["kind"] == "warning":
                place = remark.get("source") or source
                line = f"{place}: warning: {remark['message']} [{remark['code']}]"
                print(printable(line), file=sys.stderr)


def run(arguments: argparse.Namespace) -> int:
    options = {"metadata": arguments.metadata}
    if arguments.verify is not None:
        options["verify"] = str(arguments.verify).lower()
    try:
        diagnostics = compile_file(
            arguments.source,
            arguments.output,
            arguments.target,
            op_schemas=arguments.op_schema,
            url=arguments.url,
            token=None,
            timeout=arguments.timeout,
            **options,
        )
    except Unavailable as error:
        if not arguments.fallback:
            raise
        print(f"dealias-client: {error}; running {arguments.fallback} instead", file=sys.stderr)
        flags = [f"--{name}={value}" for name, value in options.items()]
        flags += [f"--op-schema={schema}" for schema in arguments.op_schema]
        flags += [f"--target={arguments.target}", "-o", arguments.output]
        return subprocess.call([arguments.fallback, "compile", arguments.source, *flags])
    print_warnings(diagnostics, arguments.source)
    return 0


def main() -> int:
    arguments = parse_arguments()
    try:
        return run(arguments)
    except CompileError as error:
        print(error if error.source else f"{arguments.source}: {error}", file=sys.stderr)
        if error.status >= 500:
            return 3
        return 2 if error.status == 401 or error.code == "invalid_option" else 1
    except (Error, OSError) as error:
        print(f"dealias-client: error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

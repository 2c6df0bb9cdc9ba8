"""The subcommands of `dealias` that need PyTorch, which they import only once they run."""

import argparse
import logging
import sys
import warnings
from collections.abc import Callable

from . import CompileWarning, convert
from ._command_line import OPTIONS, exit_status, parse_with_options
from ._inspect import check, explain, profile
from ._progress import LOG


def run_convert(words: list[str]) -> int:
    about = "Writes an ExecuTorch program for a model of transformers, and its tokenizer."
    parser = argparse.ArgumentParser(
        "dealias convert",
        description=about,
        epilog=OPTIONS,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a name on the Hugging Face hub, or a folder")
    add("-o", "--output", dest="destination", required=True, metavar="OUT.pte")
    add("--task", help="as the hub names it; default: the checkpoint's")
    add("--context", type=int, metavar="N", help="the most tokens in a text; default: up to 2048")
    add("--chunk", type=int, metavar="N", help="the most tokens in a call; default: 128")
    add("--batch", type=int, metavar="N", help="the most inputs of an encoder; default: 8")
    add("--quantize", choices=("none", "int8", "int4"), help="the weights; default: none")
    add("--no-calibration", dest="calibration", action="store_false", help="faster, less exact")
    add("--no-check", dest="check", action="store_false", help="do not run the file beside PyTorch")
    arguments, _ = parse_with_options(parser, words, convert)
    LOG.setLevel(logging.INFO)
    LOG.addHandler(logging.StreamHandler())

    def run() -> int:
        # The result prints the compiler's warnings.
        warnings.filterwarnings("ignore", ".*: warning: ", CompileWarning)
        print(convert(**vars(arguments)))
        return 0

    return exit_status("dealias", arguments.model, run)


def _parser_of_a_file(command: str, about: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"dealias {command}",
        description=about,
        epilog="Any other --NAME VALUE is an option that the file was compiled with. The usual "
        "ones are inferred from the file.",
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("program", metavar="IN.pt2")
    parser.add_argument("file", metavar="OUT.pte")
    return parser


def run_check(words: list[str]) -> int:
    parser = _parser_of_a_file("check", "Runs a file beside PyTorch, and exits 1 if they differ.")
    arguments, _ = parse_with_options(parser, words, check)

    def run() -> int:
        print(report := check(**vars(arguments)))
        return 0 if report.ok else 1

    return exit_status("dealias", arguments.program, run)


def run_profile(words: list[str]) -> int:
    parser = _parser_of_a_file("profile", "Shows where a file spends its time, by module.")
    add = parser.add_argument
    add("--etdump", metavar="FILE", help="read this dump from a device, and run nothing here")
    add("--method", metavar="NAME", help="default: forward")
    add("--repeat", type=int, metavar="N", help="the calls to take the median of; default: 9")
    add("--threads", type=int, metavar="N", help="of the runtime; default: 1")
    add("--trace", metavar="FILE", help="for Perfetto and the page; default: OUT.trace.json")
    arguments, _ = parse_with_options(parser, words, profile)
    keywords = vars(arguments)

    def run() -> int:
        trace = keywords.pop("trace", None)
        print(result := profile(**keywords))
        result.write_trace(trace := trace or result.path.with_suffix(".trace.json"))
        print(f"\ntrace: {trace}")
        return 0

    return exit_status("dealias", arguments.program, run)


def run_explain(words: list[str]) -> int:
    parser = _parser_of_a_file("explain", "Finds the code behind an error from a device.")
    add = parser.add_argument
    add(
        "error", metavar="ERROR", help="an instruction's number, the log's line, or - to read a log"
    )
    add("--method", metavar="NAME", help="default: forward")
    arguments, _ = parse_with_options(parser, words, explain)

    def run() -> int:
        if arguments.error == "-":
            arguments.error = sys.stdin.buffer.read().decode(errors="replace")
        print(explain(**vars(arguments)))
        return 0

    return exit_status("dealias", arguments.program, run)


SUBCOMMANDS: dict[str, Callable[[list[str]], int]] = {
    "convert": run_convert,
    "check": run_check,
    "profile": run_profile,
    "explain": run_explain,
}

"""The subcommands of `dealias` that need PyTorch, which they import only once they run."""

import argparse
import logging
import warnings
from collections.abc import Callable

from . import CompileWarning, convert
from ._command_line import OPTIONS, exit_status, parse_with_options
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
    arguments, _ = parse_with_options(parser, words, convert)
    LOG.setLevel(logging.INFO)
    LOG.addHandler(logging.StreamHandler())

    def run() -> int:
        # The result prints the compiler's warnings.
        warnings.filterwarnings("ignore", ".*: warning: ", CompileWarning)
        print(convert(**vars(arguments)))
        return 0

    return exit_status("dealias", arguments.model, run)


SUBCOMMANDS: dict[str, Callable[[list[str]], int]] = {"convert": run_convert}

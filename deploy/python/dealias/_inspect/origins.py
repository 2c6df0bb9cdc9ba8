"""Leads from the instructions of a file back to the model, by compiling the program again."""

import contextlib
import importlib.util
import itertools
import os
import re
import struct
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.export.pt2_archive._package import load_pt2

from .. import lower
from .._errors import CompileError, CompileWarning, Error, printable
from .._job import Json
from .._results import Lowered
from .._serializer import check_program, serializing
from .formats import Executable
from .options import likely_options

Programs = dict[str, ExportedProgram]

OTHER_PROGRAM = (
    "{} is not what this program compiles to. It comes from another program or another release of "
    "dealias, or was compiled with options that you must give again."
)


@dataclass(frozen=True)
class Rebuilt:
    """A file, and a fresh one from the same program. If they `match`, they have the same
    instructions, and the plan of the fresh one describes both."""

    programs: Programs
    file: Executable
    fresh: Executable
    lowered: Lowered
    options: dict[str, Any]
    match: bool

    def origins(self, method: str) -> list[Json]:
        if not self.match:
            raise Error(OTHER_PROGRAM.format(self.file.path))
        return list(self.lowered.plan[method]["origins"])


def load_programs(source: Any, file: Executable) -> Programs:
    if isinstance(source, str | os.PathLike):
        if not os.path.isfile(source) and not os.fspath(source).endswith(".pt2"):
            return _export_checkpoint(os.fspath(source), file)
        with open(source, "rb") as archive:
            if not zipfile.is_zipfile(archive):
                raise Error(f"{source} is not a .pt2 archive from torch.export.save")
            archive.seek(0)
            with serializing(f"PyTorch cannot load {source}"):
                programs = dict(load_pt2(archive).exported_programs)
        return {"forward": programs["model"]} if [*programs] == ["model"] else programs
    programs = dict(source) if isinstance(source, Mapping) else {"forward": source}
    for program in programs.values():
        check_program(program)
    return programs


def _export_checkpoint(name: str, file: Executable) -> Programs:
    """As `convert` did, with the sizes that the file shows."""
    if not importlib.util.find_spec("transformers"):
        raise Error(f"{name} is no .pt2 file, and a checkpoint needs transformers")
    from .. import _convert

    with reading(file):
        longest, context = map(file.number, ("get_max_seq_len", "get_max_context_len"))
        batch = file.inputs("forward")[0]["sizes"][0] if "forward" in file.methods else 1
    sizes = {"context": context or longest, "chunk": longest or 1, "batch": batch}
    return _convert.export(name, file.path.parent, None, sizes, calibrate=False)[0].programs


def choose_method(programs: Programs, method: str | None) -> str:
    method = method or ("forward" if len(programs) > 1 else next(iter(programs)))
    if method not in programs:
        raise Error(f"there is no method {method!r}; name one of {', '.join(programs)}")
    return method


def user_inputs(program: ExportedProgram) -> list[torch.fx.Node]:
    inputs = zip(program.graph.nodes, program.graph_signature.input_specs)
    return [node for node, spec in inputs if spec.kind == InputKind.USER_INPUT]


def lower_quietly(programs: Programs, path: Path, options: dict[str, Any]) -> Lowered:
    """The user has seen the warnings when the file was made."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CompileWarning)
        return lower(programs, path, **options)


@contextlib.contextmanager
def reading(file: Executable) -> Iterator[None]:
    """In a damaged file any field may be missing, and any index out of range."""
    try:
        yield
    except (LookupError, struct.error) as error:
        raise Error(file.damaged) from error


@contextlib.contextmanager
def rebuilding(source: Any, path: Path, given: dict[str, Any]) -> Iterator[Rebuilt]:
    file = Executable(path)
    programs = load_programs(source, file)
    with reading(file):
        for name, program in programs.items():
            if name not in file.methods:
                raise Error(f"{path} is from another program: it has no method {name!r}")
            _expect_same_inputs(file, name, program)
        guesses = [guess | given for guess in likely_options(file, programs)]
        outline = _outline(file, programs)
    attempts = [guess for i, guess in enumerate(guesses) if guess not in guesses[:i]]
    with tempfile.TemporaryDirectory() as folder:
        first = None
        for number, options in enumerate(attempts):
            try:
                lowered = _compile(programs, file, Path(folder, f"{number}.pte"), options)
            except CompileError:
                if first is None:
                    raise
                continue
            fresh = Executable(lowered.path)
            match = _outline(fresh, programs) == outline
            rebuilt = Rebuilt(programs, file, fresh, lowered, options, match)
            first = rebuilt if match or first is None else first
            if match:
                break
        assert first
        yield first


def _expect_same_inputs(file: Executable, method: str, program: ExportedProgram) -> None:
    def fits(node: torch.fx.Node, held: Json) -> bool:
        value, sizes = node.meta.get("val"), held.get("sizes")
        if not isinstance(value, torch.Tensor) or sizes is None:
            return isinstance(value, torch.Tensor) == (sizes is not None)
        pairs = zip(value.shape, sizes)
        return value.dim() == len(sizes) and all(type(a) is not int or a == b for a, b in pairs)

    nodes, inputs = user_inputs(program), file.inputs(method)
    if len(nodes) != len(inputs) or not all(map(fits, nodes, inputs)):
        shapes = ", ".join(str(each.get("sizes", "a number")) for each in inputs)
        raise Error(
            f"{file.path} is from another program: its {method} takes {shapes or 'nothing'}"
        )


def _compile(programs: Programs, file: Executable, path: Path, options: dict[str, Any]) -> Lowered:
    """Adds to `options` what only a first attempt shows."""
    try:
        lowered = lower_quietly(programs, path, options | {"print_after": "plan-memory"})
    except CompileError as error:
        if error.code != "methods_share_state" or "shared_arenas" in options:
            raise
        options["shared_arenas"] = True
        return _compile(programs, file, path, options)
    if "bounds" not in options and (bounds := _other_bounds(programs, file, Executable(path))):
        options["bounds"] = bounds
        return _compile(programs, file, path, options)
    return lowered


def _other_bounds(programs: Programs, file: Executable, fresh: Executable) -> dict[str, int]:
    return {
        f"{node.name}.{dim}": size
        for name, program in programs.items()
        for node, held, usual in zip(user_inputs(program), file.inputs(name), fresh.inputs(name))
        for dim, size in enumerate(held.get("sizes", ()))
        if size != usual["sizes"][dim]
    }


def _outline(file: Executable, programs: Programs) -> list[object]:
    """The kernels and the delegate's operators, in order."""
    outline: list[object] = []
    for instruction in (each for name in programs for each in file.instructions(name)):
        outline.append(instruction.get("name", instruction["type"]))
        if outline[-1] == "XnnpackBackend":
            nodes = file.xnnpack_graph(instruction["blob"])["xnodes"]
            outline.append([node["xnode_union_type"] for node in nodes])
        elif "blob" in instruction:
            outline.append(len(file.segment(instruction["blob"])))
    return outline


# ---- Errors from a device ----


def failed_instruction(log: str) -> int | None:
    """The runtime writes "failed at instruction 0:17" for a kernel, and "17" for a delegate."""
    found = re.search(r"(?:\A\s*|at instruction )(?:\d+:)?(\d+)(?=\s*\Z|: | in )", log)
    return int(found[1]) if found else None


def common_module(origins: list[Json]) -> str:
    levels = zip(*(origin.get("module", "").split(".") for origin in origins))
    return ".".join(names[0] for names in itertools.takewhile(lambda n: len({*n}) == 1, levels))


def place_of(origin: Json) -> str:
    """Such as "layers.3.mlp (model.py:41)"."""
    module = origin.get("module") or "the model's own forward"
    return printable(f"{module} ({origin['source']})" if "source" in origin else module)


def describe_instruction(plan: Json, number: int) -> str:
    origin = plan["origins"][number]
    for guard in plan["guards"]:
        if guard["instruction"] == number:
            place = f" in {place_of(guard)}" if "source" in guard else ""
            return f"a guard{place}, which requires {printable(guard['condition'])}"
    if operators := origin.get("operators"):
        ends = f"from {place_of(operators[0])} to {place_of(operators[-1])}"
        return f"a partition of {len(operators)} operators on {origin['backend']}, {ends}"
    kind = f"the kernel {printable(origin['kernel'])}" if "kernel" in origin else "a jump or a move"
    return f"{kind} in {place_of(origin)}"


def explain(
    source: Any, path: Path, error: int | str, method: str | None, options: dict[str, Any]
) -> str:
    number = failed_instruction(str(error))
    if number is None:
        raise Error('give the number of an instruction, or the log\'s line "failed at instruction"')
    with rebuilding(source, path, options) as rebuilt:
        method = choose_method(rebuilt.programs, method)
        if number >= (count := len(rebuilt.origins(method))):
            raise Error(f"{method} has only {count} instructions; is the log from another file?")
        what = describe_instruction(rebuilt.lowered.plan[method], number)
    return f"Instruction {number} of {method} is {what}."

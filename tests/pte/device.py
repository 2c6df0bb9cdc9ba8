"""Lowers programs with the command, and runs the files on ExecuTorch's runtime."""

import copy
import json
import os
import pickle
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from executorch.exir._serialize._program import deserialize_pte_binary
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime, Verification
from torch.export.graph_signature import InputKind
from torch.export.pt2_archive._package import package_pt2
from torch.utils import _pytree as pytree

BINARY = os.environ.get("DEALIAS_BINARY", Path(__file__).parents[2] / "build/dealias")


class RefusedError(Exception):
    def __init__(self, problem):
        super().__init__(problem["detail"])
        self.code, self.source = problem["code"], problem.get("source")


class Module(torch.nn.Module):
    """A function of (module, *inputs), with the modules and buffers that it needs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_module = isinstance(part, torch.nn.Module)
            (self.add_module if is_module else self.register_buffer)(name, part)
        self.eval().requires_grad_(False)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def export(model, inputs, shapes=None):
    """`model` is a Module, or a function of its inputs alone."""
    module = model if isinstance(model, Module) else Module(lambda _, *args: model(*args))
    return torch.export.export(module, inputs, dynamic_shapes=shapes and {"inputs": shapes})


@dataclass
class Lowered:
    file: bytes
    diagnostics: dict

    @property
    def plan(self):
        return self.diagnostics["plan"]["forward"]

    @property
    def kernels(self):
        """Of each kernel call in turn, as ExecuTorch's own schema decodes the file."""
        plan = deserialize_pte_binary(self.file).program.execution_plan[0]
        calls = [step.instr_args for step in plan.chains[0].instructions]
        operators = [plan.operators[c.op_index] for c in calls if hasattr(c, "op_index")]
        return [operator.name.partition("::")[2] for operator in operators]

    def remarks(self, name):
        report = next(p for p in self.diagnostics["passes"] if p["name"] == name)
        return [remark for remark in report["remarks"] if remark["kind"] != "applied"]


def lower(programs, *flags, extra_files=None):
    """`programs` is one exported program, or several by the names of their methods."""
    with tempfile.TemporaryDirectory() as name:
        source, file, report = (Path(name, part) for part in ("in.pt2", "out.pte", "report.json"))
        programs = programs if isinstance(programs, dict) else {"model": programs}
        package_pt2(str(source), exported_programs=programs, extra_files=extra_files)
        command = [BINARY, "compile", source, "-o", file, "--diagnostics", report, "--quiet"]
        done = subprocess.run([*command, "--delegate", "none", *flags], capture_output=True)
        assert report.exists(), done.stderr
        diagnostics = json.loads(report.read_text())
        if done.returncode:
            assert not file.exists()
            assert diagnostics["code"] not in ("internal_error", "refuted"), diagnostics
            raise RefusedError(diagnostics)
        return Lowered(file.read_bytes(), diagnostics)


def isolated(work):
    """Runs `work` in a child process, because the runtime aborts on some errors."""
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), 2)
            try:
                pickle.dump(work(), result)
                result.flush()
                os._exit(0)
            except Exception as error:
                log.write(str(error).encode())
                log.flush()
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        result.seek(0)
        log.seek(0)
        said = [line for line in log.read().decode().splitlines() if "cpuinfo" not in line]
        assert status == 0, "the runtime failed: " + " | ".join(said)[:600]
        return pickle.load(result)


def run(lowered, calls):
    """The results of each (method, inputs) in turn, with all methods loaded first."""

    def work():
        portable_lib._unsafe_reset_threadpool(1)
        checked = Verification.InternalConsistency
        program = Runtime.get().load_program(lowered.file, verification=checked)
        methods = {name: program.load_method(name) for name, _ in calls}
        return [copy.deepcopy(list(methods[name].execute(list(given)))) for name, given in calls]

    return isolated(work)


def expected_results(program, lowered, calls):
    """What PyTorch gives for each call in turn: the written inputs, and then the outputs."""
    module = copy.deepcopy(program).module()
    specs = program.graph_signature.input_specs
    names = [spec.arg.name for spec in specs if spec.kind == InputKind.USER_INPUT]
    written = [entry["name"] for entry in lowered.diagnostics["mutated_inputs"]]
    results = []
    for inputs in copy.deepcopy([list(call) for call in calls]):
        with torch.no_grad():
            outputs = pytree.tree_leaves(module(*inputs))
        changed = [value for name, value in zip(names, inputs, strict=True) if name in written]
        results.append(copy.deepcopy(changed + outputs))
    return results


def check(model, inputs, *flags, shapes=None, others=(), **tolerance):
    """Lowers the model, calls it twice and then on `others`, and compares with PyTorch."""
    program = export(model, inputs, shapes)
    lowered = lower(program, *flags)
    calls = [copy.deepcopy(call) for call in (inputs, inputs, *others)]
    actual = run(lowered, [("forward", call) for call in calls])
    expected = expected_results(program, lowered, calls)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)
    return lowered


def wave(*sizes, dtype=torch.float32):
    """Numbers that differ, of both signs."""
    count = torch.Size(sizes).numel()
    return (torch.arange(1, count + 1) * 1.7).sin().mul(3).reshape(sizes).to(dtype)

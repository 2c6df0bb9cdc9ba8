"""Decomposes a program, and holds the result against the original in PyTorch."""

import json
import subprocess
from dataclasses import dataclass

import torch
from comparison import ask, saved_graph
from execution import Strided, Textures, trace

from dealias._program import Request

ASSERTIONS = ("_assert", "sym_constrain")


@dataclass
class Decomposed:
    program: torch.export.ExportedProgram
    remarks: list  # the messages about calls that stay

    def calls(self):
        graphs = (m.graph for m in self.program.graph_module.modules() if hasattr(m, "graph"))
        return [
            node.target for graph in graphs for node in graph.nodes if node.op == "call_function"
        ]

    def outside_core(self):
        return {
            str(operator)
            for operator in self.calls()
            if getattr(operator, "namespace", None) == "aten"
            and not {torch.Tag.core, torch.Tag.view_copy} & set(operator.tags)
            and not operator.__name__.startswith(ASSERTIONS)
        }


def decompose(url, program, query="target=opaque"):
    reply = ask(url, f"opset=core&{query}", saved_graph(program))
    assert reply.status == 200, reply.body.decode()
    output = json.loads(reply.body)
    remarks = (r for report in output["diagnostics"]["passes"] for r in report.get("remarks", ()))
    missed = [remark["message"] for remark in remarks if remark["code"] == "not_decomposed"]
    return Decomposed(Request(program).load(output["program"]), missed)


def assert_close(actual, expected, name):
    """Another order of operations may err by a share of the largest value, not only of each."""
    if not isinstance(expected, torch.Tensor):
        assert actual == expected, name
        return
    tolerance = {}
    if expected.numel() and (expected.is_floating_point() or expected.is_complex()):
        share = max(1e-4, 4 * torch.finfo(expected.dtype).eps)
        largest = expected.abs().double().nan_to_num(0, 0, 0).max().item()
        tolerance = {"rtol": share, "atol": max(share * min(largest, 1e4), 1e-5)}
    torch.testing.assert_close(
        actual, expected, equal_nan=True, msg=lambda text: f"{name}: {text}", **tolerance
    )


def assert_same_results(original, decomposed, calls, backends=(Strided, Textures)):
    for arguments in calls:
        expected = trace(original, arguments, true_types=False)
        for backend in backends:
            actual = trace(decomposed.program, arguments, backend)
            for ours, theirs in zip(actual.values, expected.values, strict=True):
                assert ours.keys() == theirs.keys()
                for name in theirs:
                    assert_close(ours[name], theirs[name], name)
            assert actual.sharing <= expected.sharing


def assert_inference_agrees(binary, folder, programs):
    """Has tests/unit/test_infer.c compare our rules with every type that PyTorch recorded."""
    paths = [folder / f"{number}.json" for number in range(len(programs))]
    for path, program in zip(paths, programs, strict=True):
        path.write_bytes(saved_graph(program))
    run = subprocess.run(
        [binary.parent / "tests/unit/test_infer", *paths],
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr

"""A program that calls torch.vmap computes the same once its regions are lowered."""

import json

import pytest
import torch
import torch.nn.functional as F
from catalog import SIZES, program, programs_in
from comparison import TARGETS, ask, assert_keeps_promise, restore_scalar_reads, saved_graph
from programs import batched

from dealias._program import Request

PROGRAMS = programs_in(batched)


def compile_with(url, exported, query):
    reply = ask(url, f"verify=true&{query}", saved_graph(exported))
    return reply.status, json.loads(reply.body)


@pytest.mark.parametrize("name", PROGRAMS)
def test_lowered(url, name):
    if name == "inside_a_branch" and torch.__version__ >= "2.16":
        pytest.skip("PyTorch's own verifier rejects this export")
    case = PROGRAMS[name]
    exported = case.export()
    assert b"_add_batch_dim" in saved_graph(exported)
    request = Request(exported)
    calls = [case.arguments(SIZES[0]), *case.other_arguments()]
    for target, opset in [*((target, "") for target in TARGETS), ("opaque", "&opset=core")]:
        status, reply = compile_with(url, exported, f"target={target}{opset}")
        assert status == 200, reply
        assert "torch.vmap" in reply["diagnostics"]["verification"]["reason"]
        assert "_functorch.predispatch" not in json.dumps(
            [node["target"] for node in reply["program"]["graph_module"]["graph"]["nodes"]]
        )
        if target == "vulkan":
            restore_scalar_reads(reply["program"]["graph_module"]["graph"])
        compiled = request.load(reply["program"])
        assert_keeps_promise(compiled, target)
        module = compiled.module()
        for arguments in calls:
            torch.testing.assert_close(
                module(*map(torch.clone, arguments)), case.definition(*map(torch.clone, arguments))
            )


@pytest.mark.parametrize(
    ("function", "code", "words"),
    [
        (lambda x: F.conv1d(x[None], x[None, None]), "unsupported_operator", "convolution"),
        (lambda x: x + torch.randn(4), "unsupported_operator", "random"),
        (lambda x: x.mul_(2), "undecided_alias", "clone"),
    ],
)
def test_refused(url, function, code, words):
    def mapped(x):
        return torch.vmap(function, randomness="different")(x)

    status, problem = compile_with(url, program((3, 4))(mapped).export(), "")
    assert (status, problem["code"]) == (422, code)
    assert "torch.vmap" in problem["detail"] and words in problem["detail"]
    assert problem["node"] and ".py:" in problem["source"]

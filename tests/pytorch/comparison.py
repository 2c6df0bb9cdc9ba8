"""Sends a program to the daemon, and holds the output against the original in PyTorch."""

import copy
import io
import json
import zipfile

import torch
from execution import Strided, Textures, assert_equal, tensors_in, trace

from dealias._daemon import Daemon
from dealias._program import Request

TARGETS = ("functional", "opaque", "executorch", "vulkan")
CHECKED = ("proved", "sampled")
FREE_VIEWS = (torch.ops.aten.view.default, torch.ops.aten.reshape.default)


def saved_graph(program):
    """The program's JSON exactly as `torch.export.save` writes it."""
    torch.export.save(program, buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("/models/model.json"))
        return archive.read(name)


def ask(url, query, body):
    daemon = Daemon(url, None, 60)
    with daemon.exchange(f"/v1/compile?{query}", body, {}) as response:
        return daemon.read(response)


def post(url, text, op_schemas, target, output="program"):
    body = b'{"op_schemas": %s, "program": %s}' % (json.dumps(op_schemas).encode(), text)
    reply = ask(url, f"verify=true&output={output}&target={target}", body)
    assert reply.status == 200, f"{target}: {reply.body.decode()}"
    return reply.body


def restore_scalar_reads(graph):
    """Vulkan takes a tensor where an integer belongs. PyTorch needs an `item` in between."""
    held = graph["sym_int_values"].keys() & graph["tensor_values"].keys()
    nodes = []

    def read(name):
        if name in held:
            held.remove(name)
            graph["sym_int_values"][f"{name}_read"] = graph["sym_int_values"].pop(name)
            operand = {"name": "self", "arg": {"as_tensor": {"name": name}}, "kind": 1}
            node = {"target": "torch.ops.aten.item.default", "inputs": [operand], "metadata": {}}
            nodes.append(node | {"outputs": [{"as_sym_int": {"as_name": f"{name}_read"}}]})
        return f"{name}_read" if name in graph["tensor_values"] else name

    def visit(part):
        if isinstance(part, list):
            for item in part:
                visit(item)
        elif isinstance(part, dict):
            if "as_name" in part:
                part["as_name"] = read(part["as_name"])
            elif "as_graph" in part:
                restore_scalar_reads(part["as_graph"]["graph"])
            else:
                visit(list(part.values()))

    for node in graph["nodes"]:
        visit(node["inputs"])
        nodes.append(node)
    visit(graph["outputs"])
    graph["nodes"] = nodes


def assert_keeps_promise(program, target):
    assert program.dialect == "ATEN"
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if not isinstance(node.target, torch._ops.OpOverload):
                continue
            assert not node.target._schema.is_mutable, f"{node.name} writes"
            is_output = any(user.op == "output" for user in node.users)
            is_free = target == "executorch" and node.target in FREE_VIEWS and not is_output
            assert target == "functional" or is_free or not node.target.is_view, f"{node.name}"


@torch.no_grad()
def assert_works_as_module(compiled, arguments, expected):
    module = copy.deepcopy(compiled.module())
    torch.manual_seed(0)
    outputs = tensors_in(module(*copy.deepcopy(arguments)))
    first = [value for (kind, _), value in expected.values[0].items() if kind == "output"]
    assert_equal(outputs, tensors_in(first), "the outputs of module()")


def assert_compiles_rightly(url, program, other_arguments=(), verdicts=CHECKED, true_types=True):
    """Compares on the example inputs and on each of `other_arguments`.

    Without `true_types`, the recorded types need to hold only for the example.
    """
    request, text = Request(program), saved_graph(program)
    calls = [program.example_inputs[0], *other_arguments]
    expected = [trace(program, arguments, true_types=true_types) for arguments in calls]
    outputs = {target: post(url, text, request.op_schemas, target) for target in TARGETS}
    for target, output in outputs.items():
        print(f"target {target}")
        diagnostics = json.loads(post(url, text, request.op_schemas, target, "diagnostics"))
        assert diagnostics["verification"]["verdict"] in verdicts, diagnostics["verification"]
        check_output(request, json.loads(output), target, calls, expected, true_types)
    for target, output in outputs.items():
        is_fixed_point = post(url, output, request.op_schemas, target) == output
        assert is_fixed_point, f"compiling the output for {target} again changed it"


def check_output(request, graph, target, calls, expected, true_types):
    if target == "vulkan":
        restore_scalar_reads(graph["graph_module"]["graph"])
    compiled = request.load(graph)
    assert_keeps_promise(compiled, target)
    for arguments, seen in zip(calls, expected, strict=True):
        for backend in (Strided,) if target == "functional" else (Strided, Textures):
            trace(compiled, arguments, backend, true_types or arguments is calls[0]).assert_matches(
                seen
            )
    if target == "opaque":
        assert_works_as_module(compiled, calls[0], expected[0])

"""The error of each layer on its own.

The runtime shows nothing from inside a partition. So the program is compiled again, with the
results of its layers as further outputs. PyTorch then goes on from the runtime's result after each
layer, so that no layer is blamed for the error of an earlier one.
"""

import copy
import dataclasses
import functools
import operator
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.fx import Graph, GraphModule, Node

from .._calibration import PRODUCTS
from .._job import Json
from .._serializer import module_path
from .calls import Call
from .formats import Executable
from .origins import Programs, lower_quietly, user_inputs
from .reference import Reference, Tolerance, writes
from .runtime import App, Failure, shares_arenas

GROUP_SIZE = 32


@dataclass(frozen=True)
class Layer:
    """The nodes from the observed values before `node` up to it."""

    call: Call
    node: Node
    nodes: list[Node]
    weights: list[str]  # those that `quantize` has rounded
    error: float
    is_wrong: bool  # beyond what rounding explains


def origin_of(node: Node) -> Json:
    """A node that quantizes belongs to the layer whose result it takes."""
    while _quantizes(node) and node.all_input_nodes:
        node = node.all_input_nodes[0]
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not re.search(r"(^|/)torch/|^<eval", frame[0])] or frames
    source = {"source": f"{Path(own[-1][0]).name}:{own[-1][1]}"} if own else {}
    return {"module": module_path(node), **source}


def _quantizes(node: Node) -> bool:
    return str(node.target).startswith("quantized_decomposed.quantize_per_tensor.default")


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    schema = getattr(node.target, "_schema", None)
    return bool(schema and not writes(node) and any(each.alias_info for each in schema.returns))


def observable_nodes(program: ExportedProgram) -> list[Node]:
    """Those that compute from the inputs, and whose reading leaves quantized operators whole."""
    varying, nodes = set(user_inputs(program)), []
    stored = {node for node in program.graph.nodes if node.op == "placeholder"}
    for node in program.graph.nodes:
        operands, value = node.all_input_nodes, node.meta.get("val")
        if varying.intersection(operands):
            varying.add(node)
        if operands and operands[0] in stored and (_is_view(node) or writes(node)):
            stored.add(node)
        if node.op != "call_function" or node not in varying or node in stored:
            continue
        if not isinstance(value, Tensor) or _is_view(node) or not node.users:
            continue
        near = " ".join(str(each.target) for each in (node, *operands, *node.users))
        is_inside = "quantize" in " ".join(str(each.target) for each in (node, *node.users))
        if _quantizes(node) or not (is_inside or "qparams" in near):
            nodes.append(node)
    return nodes


def layer_ends(program: ExportedProgram) -> list[Node]:
    def leaves_module(node: Node) -> bool:
        module = module_path(node)
        return any(
            user.op == "output"
            or module_path(user) != module
            or (_is_view(user) and leaves_module(user))
            for user in node.users
        )

    def feeds_quantized_activation(node: Node) -> bool:
        return any(_quantizes(later) for user in node.users for later in user.users)

    return [
        node
        for node in observable_nodes(program)
        if _quantizes(node) or (leaves_module(node) and not feeds_quantized_activation(node))
    ]


def _with_outputs(program: ExportedProgram, observed: Collection[Node]) -> ExportedProgram:
    """Each value is copied at once, since the program may write it later."""
    graph, copies, added = Graph(), dict[Node, Node](), []
    for node in program.graph.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
        copies[node].name = node.name
        if node in observed:
            dense: Any = {"memory_format": torch.contiguous_format}
            clone = graph.call_function(torch.ops.aten.clone.default, (copies[node],), dense)
            clone.name = f"{node.name}_observed"
            clone.meta = node.meta | {"val": node.meta["val"].detach().clone(**dense)}
            clone.meta.pop("unbacked_bindings", None)
            added.append(clone)
    output: Any = graph.output_node()
    output.args = ((*output.args[0], *added),)
    signature = program.graph_signature
    specs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(each.name), None) for each in added]
    probed = copy.copy(program)
    probed._graph_module = GraphModule(program.graph_module, graph)
    probed._graph_signature = ExportGraphSignature(
        signature.input_specs, [*signature.output_specs, *specs]
    )
    return probed


def _layer_before(end: Node, observed: Collection[Node]) -> list[Node]:
    """In the order of the graph, with the inputs and the observed nodes that it starts from."""
    found, pending = {end}, [end]
    while pending:
        for operand in pending.pop().all_input_nodes:
            if operand not in found:
                found.add(operand)
                if operand not in observed and not _is_number(operand):
                    pending.append(operand)
    return sorted(found)


def _is_number(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.SymInt | torch.SymFloat | torch.SymBool)


def _rounded(tensor: Tensor, group: int, most: int) -> Tensor:
    groups = tensor.reshape(-1, group if tensor.size(-1) % group == 0 else tensor.size(-1))
    step = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / most
    return ((groups / step).round() * step).view(tensor.shape)


def _weights_of(program: ExportedProgram) -> Iterator[tuple[Node, str, Any]]:
    values = {**program.state_dict, **program.constants}
    for node, spec in zip(program.graph.nodes, program.graph_signature.input_specs):
        if spec.target in values:
            yield node, str(spec.target), values[spec.target]


def _quantized_weights(programs: Programs, diagnostics: Json) -> dict[Node, tuple[str, str]]:
    """The name and the scheme of each. The report has a tied weight under one of its names."""
    schemes = {
        name.partition("#")[0]: weight["scheme"]
        for name, weight in diagnostics.get("quantization", {}).items()
        if weight["scheme"] != "float"
    }
    weights = [
        (node, name, tensor.data_ptr(), schemes.get(name) or schemes.get(f"{method}.{name}"))
        for method, program in programs.items()
        for node, name, tensor in _weights_of(program)
        if schemes and type(tensor) in (Tensor, torch.nn.Parameter)
    ]
    known = {address: (name, scheme) for _, name, address, scheme in weights if scheme}
    return {node: known[address] for node, _, address, _ in weights if address in known}


class Probe:
    """Runs the calls with some nodes observed. `layers` is empty if the runtime fails on that."""

    def __init__(
        self, programs: Programs, observed: list[Node], calls: list[Call], options: dict[str, Any]
    ) -> None:
        self.programs, self.calls = programs, calls
        self.observed = {
            name: dict.fromkeys(node for node in observed if node.graph is program.graph)
            for name, program in programs.items()
        }
        self.shared_arenas = shares_arenas(options)
        probed = {name: _with_outputs(programs[name], self.observed[name]) for name in programs}
        with tempfile.TemporaryDirectory() as folder:
            lowered = lower_quietly(probed, Path(folder, "layers.pte"), options)
            self.outcomes = App.of(Executable(lowered.path), options).run(calls)
        self.diagnostics = lowered.diagnostics
        self.weights = {node for each in programs.values() for node, _, _ in _weights_of(each)}
        self.quantized = _quantized_weights(programs, self.diagnostics)

    def follow(self, evaluate: Callable[[Call, Node, Callable[[], Any], Any], Any]) -> None:
        """Calls `evaluate` for each node, with the runtime's value if the node is observed."""
        reference = Reference(self.programs, self.diagnostics, self.shared_arenas)
        for call, results in zip(self.calls, self.outcomes):
            if isinstance(results, Failure):
                return
            nodes = self.observed[call.method]
            values = dict(zip(nodes, results[len(results) - len(nodes) :]))

            def visit(call: Call, values: Any, node: Node, run: Callable[[], Any]) -> Any:
                actual = values.get(node)
                value = evaluate(call, node, run, actual)
                if actual is None or actual.shape != value.shape:
                    return value
                # Views of what was written must see the runtime's value too.
                return (
                    value.copy_(actual) if writes(node) else torch.empty_like(value).copy_(actual)
                )

            reference.call(call, functools.partial(visit, call, values))

    def layers(self) -> Iterator[Layer]:
        exact, rough = Tolerance.of(self.programs), Tolerance(1.0, is_quantized=True)
        found: list[tuple[Layer, Tensor]] = []

        def measure(call: Call, node: Node, run: Callable[[], Any], actual: Any) -> Any:
            value = run()
            if actual is not None:
                nodes = _layer_before(node, self.observed[call.method])
                weights = [self.quantized[each][0] for each in nodes if each in self.quantized]
                error = (rough if weights else exact).error(actual, value)
                layer = Layer(call, node, nodes, weights, error, error > exact.limit)
                found.append((layer, value.clone() if weights else torch.empty(0)))
            return value

        self.follow(measure)
        simulated = self.simulate_quantization() if self.quantized else {}
        for layer, expected in found:
            if layer.weights:
                yardstick = rough.error(simulated[id(layer.call), layer.node], expected)
                limit = 4 * yardstick + max(0.05, exact.limit)
                layer = dataclasses.replace(layer, is_wrong=layer.error > limit)
            yield layer

    def simulate_quantization(self) -> dict[tuple[int, Node], Tensor]:
        """Each layer with its weights and inputs rounded plainly: the size of error to expect."""
        results, rounded = {}, {}

        def simulate(call: Call, node: Node, run: Callable[[], Any], actual: Any) -> Any:
            if node in self.quantized:
                weight, scheme = run().detach(), self.quantized[node][1]
                if node not in rounded:
                    grid = (GROUP_SIZE, 7) if scheme == "int4" else (weight.size(-1), 127)
                    rounded[node] = _rounded(weight.float(), *grid).to(weight.dtype)
                return rounded[node]
            if node.target in PRODUCTS:
                with _RoundingInputs():
                    value = run()
            else:
                value = run()
            if actual is not None:
                results[id(call), node] = value.clone()
            return value

        self.follow(simulate)
        return results

    def extract(self, layer: Layer) -> ExportedProgram:
        """The layer as a program of its own, with the inputs on which it was wrong."""
        inside = {*layer.nodes}
        edges = {
            node
            for node in layer.nodes[:-1]
            if node.op != "call_function" or node in self.observed[layer.call.method]
            or not inside.issuperset(node.all_input_nodes) or _is_number(node)
        }  # fmt: skip
        values: dict[Node, Any] = {}

        def record(call: Call, node: Node, run: Callable[[], Any], actual: Any) -> Any:
            value = run()
            if call is layer.call and node in edges:
                seen = value if actual is None else actual
                values[node] = seen.detach().clone() if isinstance(seen, Tensor) else seen
            return value

        self.follow(record)
        graph, copies, held, inputs = Graph(), dict[Node, Any](), {}, []
        for node in sorted(layer.nodes, key=lambda node: node not in edges):
            if node not in edges:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            elif node in self.weights or node.op == "get_attr":
                copies[node], held[node.name] = graph.get_attr(node.name), values[node]
            elif isinstance(values[node], Tensor):
                copies[node] = graph.placeholder(node.name)
                inputs.append(values[node])
            else:
                copies[node] = values[node]
        graph.output(copies[layer.node])
        return torch.export.export(GraphModule(held, graph), tuple(inputs), strict=False)


class _RoundingInputs(torch.overrides.TorchFunctionMode):
    """XNNPACK quantizes each row of the input of a quantized linear layer to 8 bits."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in PRODUCTS and (x := args[PRODUCTS[function][0]]).numel():
            args = [_rounded(x, x.size(-1), 127) if each is x else each for each in args]
        return function(*args, **kwargs or {})

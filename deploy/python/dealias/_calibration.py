"""Runs programs on typical inputs, and measures what their linear layers are given."""

import json
import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree

from ._errors import Error
from ._serializer import check_program

aten = torch.ops.aten

# The positions of the input and of the weight.
PRODUCTS: dict[Any, tuple[int, int]] = {
    aten.linear.default: (0, 1),
    aten.matmul.default: (0, 1),
    aten.mm.default: (0, 1),
    aten.addmm.default: (1, 2),
}
# The position of the body, which its operands follow.
REGIONS = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}

Calls = Iterable[Any]

# Of a tensor that is computed from weights alone: the size and the name of the largest.
Origin = tuple[int, str]


class Statistics:
    """For each weight, the sum of squares of each input channel."""

    def __init__(self) -> None:
        self.sums: dict[str, torch.Tensor] = {}
        self.rows: dict[str, int] = {}

    def add(self, name: str, x: torch.Tensor) -> None:
        rows = x.detach().reshape(math.prod(x.shape[:-1]), x.shape[-1])
        squares = rows.float().square().sum(0).cpu().double()
        if name not in self.sums:
            self.sums[name], self.rows[name] = squares, len(rows)
        elif self.sums[name].shape == squares.shape:
            self.sums[name] = self.sums[name] + squares
            self.rows[name] += len(rows)

    def mean_squares(self) -> dict[str, list[float]]:
        result = {}
        for name, sums in self.sums.items():
            if not sums.isfinite().all():
                raise Error(f"the calibration inputs give the layer of `{name}` NaN or infinity")
            means = sums / max(self.rows[name], 1)
            result[name] = [float(f"{mean:.4g}") for mean in means.tolist()]
        return result


class Observer(torch.fx.Interpreter):
    """`inputs` has the origin of each placeholder, or None."""

    def __init__(self, module: Any, statistics: Statistics, inputs: list[Origin | None]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.statistics = statistics
        placeholders = self.graph.find_nodes(op="placeholder")
        self.origins: dict[Any, Origin | None] = dict(zip(placeholders, inputs, strict=True))

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.op == "call_function":
            self.observe(node)
            origins = [self.origins.get(operand) for operand in node.all_input_nodes]
            if origins and all(origins):
                self.origins[node] = max(filter(None, origins), key=lambda origin: origin[0])
        return super().run_node(node)

    def observe(self, node: torch.fx.Node) -> None:
        arguments: Any = node.args
        if node.target in PRODUCTS:
            x, weight = (arguments[position] for position in PRODUCTS[node.target])
            if (origin := self.origins.get(weight)) and self.env[weight].dim() == 2:
                self.statistics.add(origin[1], self.env[x])
        elif position := REGIONS.get(getattr(node.target, "__name__", "")):
            body, *operands = arguments[position:]
            inputs = [self.origins.get(operand) for operand in operands]
            self.env[body] = Observer(self.env[body], self.statistics, inputs).run


class Calibration:
    """Calls work on copies of the inputs and the buffers, which last from call to call."""

    def __init__(self) -> None:
        self.statistics = Statistics()
        self.buffers: dict[str, Any] = {}

    def run(self, program: ExportedProgram, calls: Calls, names: Mapping[str, str]) -> None:
        """`names` has those under which the compiler knows the weights."""
        if _writes_parameters(program):
            raise Error("a program that writes its parameters cannot be calibrated")
        count = 0
        for count, call in enumerate(calls, 1):
            args, kwargs = split_call(call)
            try:
                inputs = program._graph_module_flat_inputs(args, kwargs)
                with torch.no_grad(), torch.random.fork_rng(devices=[]):
                    torch.default_generator.manual_seed(count)
                    self.call(program, list(inputs), names)
            except Exception as error:
                raise Error(f"the program fails on calibration input {count}: {error}") from error
        if not count:
            raise Error("`calibration` has no inputs; give some, or leave it out")

    def call(self, program: ExportedProgram, inputs: list[Any], names: Mapping[str, str]) -> None:
        signature = program.graph_signature
        origins: list[Origin | None] = [None] * len(inputs)
        for i, spec in enumerate(signature.input_specs):
            if not isinstance(inputs[i], torch.Tensor):
                continue
            if not spec.target:
                inputs[i] = inputs[i].clone()
                continue
            name = names.get(spec.target, spec.target)
            origins[i] = inputs[i].numel(), name
            if spec.kind != InputKind.PARAMETER:
                if name not in self.buffers:
                    self.buffers[name] = inputs[i].clone()
                inputs[i] = self.buffers[name]
        observer = Observer(program.graph_module, self.statistics, origins)
        outputs = observer.run(*inputs, enable_io_processing=False)
        for spec, output in zip(signature.output_specs, outputs, strict=True):
            if spec.kind == OutputKind.BUFFER_MUTATION and spec.target:
                self.buffers[names.get(spec.target, spec.target)].copy_(output)


def measure(
    programs: ExportedProgram | Mapping[str, ExportedProgram],
    calls: Calls | Mapping[str, Calls],
    new_names: Mapping[str, Mapping[str, str]],
) -> str:
    """`new_names` has, for each method, those of its weights that the compiler knows by others."""
    named = programs if isinstance(programs, Mapping) else {"forward": programs}
    if isinstance(calls, torch.Tensor):
        raise Error("calibration takes a list of calls; write [(x,)] for one")
    if not isinstance(calls, Mapping):
        if len(named) != 1:
            raise Error("with several methods, calibration takes {method: [inputs, ...]}")
        calls = dict.fromkeys(named, calls)
    calibration = Calibration()
    for method, inputs in calls.items():
        if method not in named:
            raise Error(f"calibration names {method!r}, and the methods are {', '.join(named)}")
        check_program(named[method])
        calibration.run(named[method], inputs, new_names.get(method, {}))
    return json.dumps(calibration.statistics.mean_squares(), separators=(",", ":"))


def split_call(call: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(call, Mapping):
        return (), dict(call)
    if not isinstance(call, tuple | list):
        return (call,), {}
    if len(call) == 2 and isinstance(call[0], tuple) and isinstance(call[1], Mapping):
        return call[0], dict(call[1])
    return tuple(call), {}


def _writes_parameters(program: ExportedProgram) -> bool:
    """In place, and perhaps through a view."""
    names = program.graph_signature.inputs_to_parameters
    aliases = {node for node in program.graph.find_nodes(op="placeholder") if node.name in names}
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if node.target is operator.getitem and node.args[0] in aliases:
            aliases.add(node)
        for i, parameter in enumerate(schema.arguments if schema else ()):
            given = node.args[i] if i < len(node.args) else node.kwargs.get(parameter.name)
            if parameter.alias_info and not aliases.isdisjoint(_pytree.tree_leaves(given)):
                if parameter.alias_info.is_write:
                    return True
                aliases.add(node)
    return False

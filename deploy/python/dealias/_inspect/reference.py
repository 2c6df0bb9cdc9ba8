"""What PyTorch computes, and how far a result is from that."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Interpreter, Node
from torch.fx.node import map_arg

from .._job import Json
from .._operators import nodes_of
from .._results import reports_in
from .calls import Call
from .options import is_quantized
from .origins import Programs

# Gets each node with a function that runs it, and returns its value.
Visitor = Callable[[Node, Callable[[], Any]], Any]

FLOAT_LIMITS = {torch.bfloat16: 0.15, torch.float16: 0.05, torch.float32: 1e-3}
QUANTIZED_LIMITS = {"int8": 0.15, "int4": 0.5}


@dataclass(frozen=True)
class Tolerance:
    limit: float
    is_quantized: bool = False

    @staticmethod
    def of(programs: Programs, quantize: str | None = None) -> "Tolerance":
        """Without quantization, it follows the narrowest float that the program computes in."""
        if quantize in QUANTIZED_LIMITS or any(map(is_quantized, programs.values())):
            return Tolerance(QUANTIZED_LIMITS.get(quantize or "", QUANTIZED_LIMITS["int8"]), True)
        nodes = (node for program in programs.values() for node in nodes_of(program))
        dtypes = {getattr(n.meta.get("val"), "dtype", None) for n in nodes if n.op != "placeholder"}
        known = (limit for dtype, limit in FLOAT_LIMITS.items() if dtype in dtypes)
        return Tolerance(max(known, default=FLOAT_LIMITS[torch.float32]))

    def error(self, actual: Any, expected: Any) -> float:
        """Relative to the size of `expected`: of the worst element, or of all if quantized."""
        if not isinstance(expected, Tensor | int | float) or actual is None:
            return 0.0 if actual == expected else math.inf
        actual, expected = torch.as_tensor(actual), torch.as_tensor(expected)
        if actual.shape != expected.shape:
            return math.inf
        if not (expected.is_floating_point() or expected.is_complex() or self.is_quantized):
            return 0.0 if torch.equal(actual.to(expected.dtype), expected) else math.inf
        if expected.dtype in (torch.int64, torch.int32, torch.bool):  # such as an argmax
            return float((actual != expected).sum()) / max(expected.numel(), 1)
        wide = torch.promote_types(expected.dtype, torch.float32)
        actual, expected = actual.to(wide), expected.to(wide)
        # Infinities, and masks of the least float, must not set the scale for the other elements.
        usual = expected.abs() < 1e18
        if not torch.allclose(actual[~usual], expected[~usual], self.limit, equal_nan=True):
            return math.inf
        if not usual.any():
            return 0.0
        gaps, sizes = (actual - expected)[usual].abs(), expected[usual].abs()
        scale = max(_root_mean_square(sizes), 1e-3)
        if self.is_quantized:
            error = _root_mean_square(gaps) / scale
        else:
            error = float((gaps / (sizes + scale)).max())
        return math.inf if math.isnan(error) else error


def _root_mean_square(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values, dtype=torch.float64)) / math.sqrt(values.numel())


class Reference:
    """Runs the programs call after call, on a copy of their state."""

    def __init__(self, programs: Programs, diagnostics: Json, shared_arenas: bool) -> None:
        self.programs = programs
        self.written = {
            method: [(each["kind"], each["name"]) for each in report["mutated_inputs"]]
            for report in reports_in(diagnostics)
            for method in report["plan"]
        }
        self.seed, self.drew_random_numbers = 0, False
        self.weights: dict[str, dict[str, Any]] = {}
        copies: dict[int, Any] = {}  # tensors that share a storage still do
        shared: dict[str, Tensor] = {}
        for method, program in programs.items():
            written = {name.removeprefix(f"{method}.") for _, name in self.written[method]}
            weights = self.weights[method] = {**program.state_dict, **program.constants}
            for name, weight in weights.items():
                is_fixed = isinstance(weight, torch.nn.Parameter) and name not in written
                if isinstance(weight, Tensor) and not is_fixed:
                    weights[name] = own = copy.deepcopy(weight.detach(), copies)
                    if shared_arenas and torch.equal(shared.setdefault(name, own), own):
                        weights[name] = shared[name]

    def call(self, call: Call, visit: Visitor = lambda _, run: run()) -> list[Any]:
        """As the file gives them: the written inputs, and then the outputs."""
        program, weights = self.programs[call.method], self.weights[call.method]
        signature, given = program.graph_signature, iter(call.copy_inputs())
        inputs, arguments = {}, []
        for spec in signature.input_specs:
            if spec.kind == InputKind.USER_INPUT:
                arguments.append(next(given))
                inputs[spec.arg.name] = arguments[-1]
            else:
                arguments.append(weights[spec.target] if spec.target else torch.empty(0))
        with torch.no_grad(), torch.random.fork_rng([]):
            before = torch.default_generator.manual_seed(self.seed).get_state()
            values = _Walk(program.graph_module, visit).run(*arguments, enable_io_processing=False)
            self.drew_random_numbers |= not torch.equal(before, torch.get_rng_state())
            values = [each.clone() if isinstance(each, Tensor) else each for each in values]
            outputs = []
            for output, value in zip(signature.output_specs, values):
                if output.kind.name.endswith("_MUTATION"):
                    is_input = output.kind == OutputKind.USER_INPUT_MUTATION
                    (inputs if is_input else weights)[str(output.target)].copy_(value)
                elif output.kind != OutputKind.TOKEN:
                    outputs.append(value)
        written = [inputs[name] for kind, name in self.written[call.method] if kind == "user_input"]
        return [*written, *outputs]


def writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class _Walk(Interpreter):
    """Casts a weight only when it is read. A program may begin by casting them all, which would
    hold the whole model in memory a second time."""

    def __init__(self, module: torch.fx.GraphModule, visit: Visitor) -> None:
        super().__init__(module)
        self.visit, self.extra_traceback = visit, False

    def run_node(self, node: Node) -> Any:
        run = super().run_node
        if node.target is torch.ops.aten.to.dtype and not any(map(writes, node.users)):
            args, kwargs = self.fetch_args_kwargs_from_env(node)
            if isinstance(args[0], torch.nn.Parameter):
                return _Deferred(lambda: torch.ops.aten.to.dtype(*args, **kwargs))
        return self.visit(node, lambda: run(node))

    def map_nodes_to_values(self, args: Any, _: Node) -> Any:
        def value_of(node: Node) -> Any:
            value = self.env[node]
            return value.compute() if isinstance(value, _Deferred) else value

        return map_arg(args, value_of)


@dataclass(frozen=True)
class _Deferred:
    compute: Callable[[], Tensor]

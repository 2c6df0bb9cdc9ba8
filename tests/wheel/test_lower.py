"""`dealias.lower` on what users hold, in the process and through a daemon."""

import copy
import importlib
import tracemalloc

import pytest
import torch
import yaml
from executorch.codegen.tools.gen_oplist import gen_oplist
from executorch.runtime import Runtime
from torch import nn
from torch.export import Dim, export
from torchao import quantization
from torchao.utils import unwrap_tensor_subclass

import dealias


@pytest.fixture(params=["engine", "daemon"])
def lower(request, tmp_path):
    url = request.getfixturevalue("url") if request.param == "daemon" else None
    return lambda programs, **options: dealias.lower(
        programs, tmp_path / "model.pte", url=url, **options
    )


def assert_runs_like(lowered, model, *inputs, tolerance=1e-4):
    method = Runtime.get().load_program(lowered.path).load_method("forward")
    (result,) = method.execute(inputs)
    torch.testing.assert_close(result, model(*inputs), rtol=tolerance, atol=tolerance)


class Call(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, x):
        return self.function(x, *self.buffers())


def test_weights_in_every_layout(lower):
    whole = torch.randn(6, 4)
    buffers = {"turned": whole[1:5].t(), "spread": whole[0].expand(4, 4), "scalar": whole[5, 3]}
    buffers |= {"empty": torch.zeros(0, 4), "half_": torch.randn(4).half()}
    model = Call(lambda x, a, b, c, d, e: torch.cat([x @ a + b * c, d]) + e, **buffers)
    x = torch.randn(4, 4)
    assert_runs_like(lower(export(model, (x,))), model, x)


def test_weights_are_not_copied(lower):
    model, x = nn.Linear(4096, 4096), torch.randn(1, 4096)
    program = export(model, (x,))
    lower(program)
    tracemalloc.start()
    lowered = lower(program)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < model.weight.nbytes / 8
    assert_runs_like(lowered, model, x, tolerance=1e-3)


def add(x, total):
    return total.add_(x) * 1


def read(x, total):
    return total * x


def test_methods_share_what_pytorch_shares(lower):
    shared, x = torch.ones(3), torch.full((3,), 2.0)
    modules = {
        "add": Call(add, total=shared),
        "read": Call(read, other_name=shared),
        "add_own": Call(add, total=torch.zeros(3)),
    }
    methods = {name: export(module, (x,)) for name, module in modules.items()}
    with pytest.raises(dealias.CompileError, match="methods_share_state"):
        lower(methods)
    lowered = lower(methods, shared_arenas=True)
    assert list(lowered.plan) == list(modules)
    program = Runtime.get().load_program(lowered.path)
    assert program.method_names == set(modules)
    written = {
        name: [each["name"] for each in report["mutated_inputs"]]
        for name, report in lowered.diagnostics["programs"].items()
    }
    assert written == {"add": ["total"], "read": [], "add_own": ["add_own.total"]}
    assert lowered.plan["read"]["state_bytes"] > 0, "it reads the state, and not a constant"
    for name in ("add", "add_own"):
        method = program.load_method(name)
        for _ in range(2):
            torch.testing.assert_close(method.execute([x])[0], modules[name](x))


def test_written_buffer_of_which_another_method_has_a_view(lower, tmp_path):
    whole, x = torch.ones(4), torch.ones(1)
    modules = {"add": Call(add, total=whole), "read": Call(read, part=whole[:2])}
    with pytest.raises(dealias.Error, match="`total`, which another method writes"):
        lower({name: export(module, (x,)) for name, module in modules.items()})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["encode", "model"])
def test_one_named_method_and_constant_methods(lower, name):
    constants = {"get_max_seq_len": 128, "get_eos_ids": [1, 2], "use_kv_cache": True, "scale": 2.0}
    lowered = lower({name: export(nn.ReLU(), (torch.ones(2),))}, constant_methods=constants)
    program = Runtime.get().load_program(lowered.path)
    assert program.method_names == {name, *constants}
    results = [list(program.load_method(each).execute([])) for each in constants]
    assert repr(results) == "[[128], [1, 2], [True], [2.0]]"


def test_bounds_and_the_warning_without_them(lower):
    program = export(nn.ReLU(), (torch.ones(3, 2),), dynamic_shapes=({0: Dim("rows")},))
    with pytest.warns(dealias.CompileWarning, match="bounds"):
        assert "warning: " in str(lower(program))
    assert_runs_like(lower(program, bounds={"input.0": 9}), nn.ReLU(), torch.randn(9, 2))


def test_torchao_subclasses_give_the_file_of_unwrapped_weights(lower):
    model, x = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32)), torch.randn(2, 64)
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=quantization.PerGroup(32)
    )
    quantization.quantize_(model, config)
    unwrapped = lower(export(unwrap_tensor_subclass(copy.deepcopy(model)), (x,)))
    program = export(model, (x,))
    listing = str(program)
    lowered = lower(program)
    assert str(program) == listing
    assert lowered.size == unwrapped.size
    assert lowered.plan["forward"]["constant_bytes"] < (64 * 64 + 64 * 32) * 2, "not as floats"
    assert_runs_like(lowered, model, x, tolerance=0.03)


class Scaled(torch.Tensor):
    """A subclass that the export cannot see into: `inner * 2`."""

    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        self.inner = inner
        return self

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Scaled(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.detach.default:
            return Scaled(args[0].inner)
        return operator(*(each.inner * 2 if type(each) is cls else each for each in args))


def test_subclass_that_only_its_own_code_explains(lower):
    model, x = Call(read, weight=Scaled(torch.randn(3))), torch.randn(3)
    assert_runs_like(lower(export(model, (x,))), model, x)


def test_custom_operator_is_called_by_its_out_variant(lower):
    with torch.library._scoped_library("lower_test", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
        program = export(Call(torch.ops.lower_test.twice), (torch.ones(2),))
        with pytest.raises(dealias.CompileError, match="no out variant"):
            lower(program)
        out = "twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)"
        assert lower(program, op_schemas=[f"lower_test::{out}"]).kernels == [
            "lower_test::twice.out"
        ]
        library.define(out)
        assert lower(program).kernels == ["lower_test::twice.out"]


def test_custom_operator_runs_its_kernel(lower):
    importlib.import_module("executorch.kernels.quantized")
    importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
    model, x = Call(lambda x: torch.ops.llama.fast_hadamard_transform(x) + 1), torch.randn(2, 2)
    lowered = lower(export(model, (x,)))
    assert "llama::fast_hadamard_transform.out" in lowered.kernels
    assert_runs_like(lowered, lambda x: x @ torch.tensor([[1, 1], [1, -1.0]]) / 2**0.5 + 1, x)


def test_kernels_are_what_the_selective_build_finds_in_the_file(lower, tmp_path):
    model = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Softmax(-1))
    lowered = lower(export(model, (torch.ones(2, 4),)), delegate="none")

    def selected(**source):
        gen_oplist(str(tmp_path / "selected.yaml"), **source)
        return sorted(yaml.safe_load((tmp_path / "selected.yaml").read_text())["operators"])

    assert selected(root_ops=",".join(lowered.kernels)) == lowered.kernels != []
    assert selected(model_file_path=str(lowered.path)) == lowered.kernels
    count = lowered.plan["forward"]["instructions"]
    assert f"forward: {count} instructions, {len(lowered.kernels)} kernels" in str(lowered)


def test_mistakes_are_named_and_leave_no_file(lower, tmp_path):
    program = export(nn.Linear(2, 2), (torch.ones(2),))
    with torch.device("meta"):
        without_data = export(nn.Linear(2, 2), (torch.ones(2),))
    for mistake, message in [
        (lambda: lower(without_data), "`weight` has no data"),
        (lambda: lower(nn.ReLU()), "not a ReLU"),
        (lambda: lower({}), "no program"),
        (lambda: lower({"../up": program}), "cannot name a method"),
        (lambda: lower(program, delegate="coreml"), "Valid: none, xnnpack"),
        (lambda: lower(program, constant_methods={"n": torch.ones(1)}), "constant method returns"),
        (lambda: lower(program, constant_methods={"forward": 1}), "a name of its own"),
    ]:
        with pytest.raises((dealias.Error, TypeError), match=message):
            mistake()
    assert not list(tmp_path.iterdir())

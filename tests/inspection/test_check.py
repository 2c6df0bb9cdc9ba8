import dataclasses
import functools
import importlib.util
import os
import struct

import pytest
import torch
from network import bytes_of, network, replace, single
from torch import nn
from torch.export import Dim, export

import dealias
from dealias._inspect.formats import Executable
from dealias._subcommands import run_check


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.full((4,), 0.625))

    def forward(self, x, written):
        self.total.add_(x.sum(0))
        written.mul_(2)
        return x * self.total, x.argmax()


@functools.cache
def statically_quantized():
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1)
    inputs = (torch.randn(1, 3, 12, 12),)
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    model = export(nn.Sequential(*layers).eval(), inputs).module()
    prepared = prepare_pt2e(model, xnnpack.XNNPACKQuantizer().set_global(config))
    prepared(*inputs)
    return export(convert_pt2e(prepared), inputs)


# ---- Right files ----


@pytest.mark.parametrize("options", [{}, {"delegate": "none"}, {"bounds": {"tokens.1": 9}}])
def test_right_file_passes_with_its_options_inferred(lower, options):
    program = network()[1]
    report = dealias.check(program, lower(program, **options), inputs=[(torch.tensor([[7, 9]]),)])
    assert (report.ok, report.finding) == (True, "")
    assert [call.label for call in report.calls] == [
        "the example",
        "inputs[0]",
        "other values",
        "the smallest sizes",
        "the largest sizes",
        "the example again",
    ]


@pytest.mark.parametrize("is_functional", [False, True])
def test_state_is_followed_and_the_model_keeps_its_own(lower, is_functional):
    model, shapes = Counter(), ({0: Dim("n", max=6)}, None)
    program = export(model, (torch.randn(3, 4), torch.ones(2)), dynamic_shapes=shapes)
    program = program.run_decompositions({}) if is_functional else program
    path = lower(program)
    assert dealias.check(program, path).ok
    assert model.total.tolist() == [0.625] * 4
    replace(path, single(0.625) * 4, single(0.5) * 4)
    assert dealias.check(program, path).cause == "file"


def test_methods_that_share_arenas(lower):
    model, inputs = Counter(), (torch.randn(3, 4), torch.ones(2))
    programs = {"first": export(model, inputs), "second": export(model, inputs)}
    report = dealias.check(programs, lower(programs, shared_arenas=True))
    assert (report.ok, report.calls[1].label) == (True, "second on the example")


def test_size_that_the_program_rejects_is_left_out(lower):
    class Even(nn.Module):
        def forward(self, x):
            torch._check(x.size(0) != 7)
            return x.sin()

    program = export(Even(), (torch.randn(4),), dynamic_shapes=({0: Dim.AUTO},))
    report = dealias.check(program, lower(program, bounds={"x.0": 7}))
    assert report.ok
    assert "the largest sizes" not in [call.label for call in report.calls]


def test_random_numbers_excuse_only_a_program_that_uses_them(lower):
    class Noisy(nn.Module):
        def forward(self, x, is_used):
            noise = torch.rand(3)
            return x + noise if is_used else x * 2

    for is_used in (True, False):
        program = export(Noisy(), (torch.ones(3), is_used))
        report = dealias.check(program, lower(program))
        assert (report.ok, "random" in report.finding) == (True, is_used)


def test_tolerance_follows_the_dtype_and_the_quantization(lower):
    half = export(nn.Linear(64, 64).half(), (torch.randn(8, 64).half(),))
    programs = network()[1], half, statically_quantized()
    reports = [dealias.check(program, lower(program)) for program in programs]
    assert [(r.ok, r.tolerance) for r in reports] == [(True, 1e-3), (True, 0.05), (True, 0.15)]


# ---- Damaged files ----


def change_element(name, index=0):
    def damage(path):
        weight = network()[0].get_parameter(name).detach().flatten()[index : index + 8]
        replace(path, bytes_of(weight), bytes_of(weight + torch.eye(8)[0] / 64))

    return damage


def change_number(form, old, new):
    return lambda path: replace(path, struct.pack(form, old), struct.pack(form, new))


def change_filter(number, part):
    """Flips a bit in the elements or the scales of the file's `number`th quantized filter."""

    def damage(path):
        file = Executable(path)
        blobs = [each["blob"] for each in file.instructions("forward") if "blob" in each]
        values = [
            (blob, value["xvalue_union"])
            for blob in blobs
            for value in file.xnnpack_graph(blob)["xvalues"]
            if value["xvalue_union"].get("tensor_value", {}).get("num_dims", 0) > 1
            and value["xvalue_union"]["tensor_value"]["constant_buffer_idx"]
        ]
        blob, value = values[number]
        entries = (
            value["tensor_value"]["constant_buffer_idx"],
            value["quant_params"]["scale_buffer_idx"],
        )
        old = bytes(file.xnnpack_data(blob, entries[part == "scales"]))
        replace(path, old, old[:2] + bytes([old[2] ^ 0x40]) + old[3:])

    return damage


def change_activation_scale(path):
    quantize = torch.ops.quantized_decomposed.quantize_per_tensor.default
    scale = statically_quantized().graph.find_nodes(op="call_function", target=quantize)[-1].args[1]
    replace(path, single(scale), single(scale * 0.3))


def move_a_tensor(path):
    """The last residual sum reads one of its operands at the offset of the other."""
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    file = deserialize_pte_binary(path.read_bytes())
    plan = file.program.execution_plan[0]
    calls = [each.instr_args for each in plan.chains[0].instructions]
    names = [plan.operators[c.op_index].name if hasattr(c, "op_index") else "" for c in calls]
    adds = [call for call, name in zip(calls, names) if name == "aten::add"]
    operands = (plan.values[index].val for index in adds[-2].args[:2])
    residual, update = operands
    update.allocation_info = residual.allocation_info
    path.write_bytes(bytes(serialize_pte_binary(file, extract_delegate_segments=True)))


PORTABLE = {"delegate": "none"}
DAMAGES = {
    "filter": ({}, change_element("layers.1.up.weight"), "layers.1.up"),
    "bias": ({}, change_element("layers.2.down.bias"), "layers.2.down"),
    "constant of a partition": ({}, change_element("layers.1.gain"), "layers.1"),
    "row that no call reads": ({}, change_element("embed.weight", 49 * 32), "embed"),
    "parameter of an operator": ({}, change_number("<f", 0.234375, 0.5), "layers.1"),
    "argument of a kernel": ({}, change_number("<d", 2.2345 + 100, 0.5), "layers.1"),
    "weight of a kernel": (PORTABLE, change_element("layers.2.gain"), "layers.2"),
    "offset": (PORTABLE, move_a_tensor, "layers.2"),
    "int8 weight": ({"quantize": "int8"}, change_filter(2, "elements"), "layers.1.up"),
    "int8 scale": ({"quantize": "int8"}, change_filter(3, "scales"), "layers.1.down"),
    "int4 weight": ({"quantize": "int4"}, change_filter(4, "elements"), "layers.2.up"),
    "int4 scale": ({"quantize": "int4"}, change_filter(1, "scales"), "layers.0.down"),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_damage_is_found_in_its_layer(lower, name):
    options, damage, layer = DAMAGES[name]
    program = network()[1]
    damage(path := lower(program, **options))
    report = dealias.check(program, path)
    assert (report.ok, report.cause, report.layer) == (False, "file", layer)
    assert report.source.startswith("network.py:")
    assert f"{layer} ({report.source})" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("damage", "layer"), [(change_filter(1, "scales"), "2"), (change_activation_scale, "4")]
)
def test_damage_is_found_in_a_model_that_was_quantized_before_its_export(lower, damage, layer):
    damage(path := lower(statically_quantized()))
    report = dealias.check(statically_quantized(), path)
    assert (report.ok, report.cause, report.layer) == (False, "file", layer)


# ---- Causes ----


def test_fault_of_the_compiler_is_narrowed_down_and_written_out(lower, monkeypatch):
    """Here every `fmod` of the second block is sent to the compiler with another divisor."""
    program = network()[1]
    right = dealias._engine.Engine.lower

    def wrong(self, methods, *rest):
        graphs = [each.graph.replace(b"102.2345", b"0.25") for each in methods]
        methods = [dataclasses.replace(m, graph=graph) for m, graph in zip(methods, graphs)]
        return right(self, methods, *rest)

    monkeypatch.setattr(dealias._engine.Engine, "lower", wrong)
    report = dealias.check(program, lower(program))
    assert (report.ok, report.cause, report.layer) == (False, "compiler", "layers.1")
    small = torch.export.load(report.reproducer)
    calls = [str(node.target) for node in small.graph.nodes if node.op == "call_function"]
    assert calls == ["aten.fmod.Scalar"]
    assert not dealias.check(report.reproducer, lower(small)).ok
    monkeypatch.setattr(dealias._engine.Engine, "lower", right)
    assert dealias.check(small, lower(small)).ok


def test_quantization_is_named_as_the_cause_and_keep_float_mends_it(lower):
    torch.manual_seed(0)
    model, x = nn.Sequential(*(nn.Linear(64, 64, bias=False) for _ in range(3))), torch.randn(8, 64)
    with torch.no_grad():  # huge weights for inputs that are always 0
        model[0].weight[::32], model[1].weight[:, ::32] = 0, 500
    program = export(model, (x,))
    report = dealias.check(program, lower(program, quantize="int8"))
    assert (report.ok, report.cause, report.layer) == (False, "quantization", "1")
    assert report.ranking[0][0] == "1.weight"
    mended = dealias.check(program, lower(program, quantize="int8", keep_float="1.weight"))
    assert (mended.ok, mended.finding) == (True, "")
    assert {name for name, _ in mended.ranking} == {"0.weight", "2.weight"}


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_tied_weight_is_ranked_once(lower, delegate):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(64, 64), nn.Linear(64, 64, bias=False))
    model[1].weight = model[0].weight
    program = export(model, (torch.arange(8),))
    report = dealias.check(program, lower(program, quantize="int8", delegate=delegate))
    assert (report.ok, report.finding, len(report.ranking)) == (True, "", 1)


def test_quantization_does_not_fail_inputs_that_were_made_up(lower):
    """Only the first row, which is all of the smallest input, meets the rounded columns alone."""
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Embedding(2, 64), nn.Linear(64, 64, False)), torch.arange(2)
    with torch.no_grad():
        model[0].weight[:, 0], model[1].weight[:, 0] = torch.tensor([0, 1]), 500
    program = export(model, (x,), dynamic_shapes=({0: Dim("n", min=1, max=2)},))
    report = dealias.check(program, lower(program, quantize="int8"))
    assert report.ok
    assert [call.label for call in report.calls if call.error > 0.15] == ["the smallest sizes"]
    assert "The cause is quantization" in report.finding


def test_calibration_is_not_taken_for_damage(lower):
    program = network()[1]
    path = lower(program, quantize="int4", calibration=[(torch.arange(20)[None],)])
    assert dealias.check(program, path).ok


def test_external_weights_are_checked_too(lower):
    program = network()[1]
    weights = (path := lower(program, external_weights="layers.1")).with_suffix(".ptd")
    assert dealias.check(program, path).ok
    change_element("layers.1.down.weight")(weights)
    assert dealias.check(program, path).layer == "layers.1.down"
    weights.unlink()
    with pytest.raises(dealias.Error, match=r"m\.ptd is missing"):
        dealias.check(program, path)


def test_abort_of_the_runtime_is_reported(lower, monkeypatch):
    program = network()[1]
    monkeypatch.setattr("dealias._inspect.runtime.App._serve", lambda *_: os.abort())
    report = dealias.check(program, lower(program))
    assert not report.ok
    assert "died of SIGABRT" in str(report)


# ---- Wrong use ----


def test_wrong_files_get_a_message(lower, tmp_path):
    program = network()[1]
    path = lower(program)
    other = export(nn.ReLU(), (torch.ones(3),))
    with pytest.raises(dealias.Error, match=r"from another program: its forward takes \[1, 24\]"):
        dealias.check(other, path)
    with pytest.raises(dealias.Error, match="the file rejects inputs"):
        dealias.check(program, path, inputs=[(torch.zeros(1, 25, dtype=torch.int64),)])
    with pytest.raises(dealias.Error, match=r"is not a \.pt2 archive"):
        dealias.check(path, path)
    whole = path.read_bytes()
    for data, words in (b"", "not an ExecuTorch"), (whole[:300], "cut"), (whole[:-9], "cut"):
        path.write_bytes(data)
        with pytest.raises(dealias.Error, match=words):
            dealias.check(program, path)
    report = dealias.check(other, lower(export(nn.Tanh(), (torch.ones(3),))))
    assert (report.cause, "another program" in report.finding) == ("file", True)


def test_missing_runtime_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "executorch")
    with pytest.raises(dealias.Unavailable, match="pip install executorch"):
        dealias.check("model.pt2", "model.pte")


def test_command_exits_1_if_they_differ(tmp_path, capsys):
    archive, path = tmp_path / "m.pt2", tmp_path / "m.pte"
    torch.export.save(network()[1], archive)
    dealias.compile_file(archive, path)
    assert run_check([str(archive), str(path)]) == 0
    change_element("head.weight")(path)
    assert run_check([str(archive), str(path)]) == 1
    assert "constant of head (network.py:" in " ".join(capsys.readouterr().out.split())
    assert run_check([str(archive), str(tmp_path / "none.pte")]) == 2

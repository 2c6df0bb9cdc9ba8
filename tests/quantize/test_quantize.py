"""The pass `quantize`: what it picks, what it reports, and what the files compute."""

import json
import subprocess

import pytest
import torch
from models import TOKENS, Language, distance, export, run
from torch import nn
from torchao import quantization as ao

import dealias

DISTANCES = {"int8": 0.02, "int4": 0.12}


def report(lowered):
    return lowered.diagnostics["quantization"]


def schemes(lowered):
    return {name.removesuffix(".weight"): each["scheme"] for name, each in report(lowered).items()}


def remarks(lowered):
    (stage,) = (each for each in lowered.diagnostics["passes"] if each["name"] == "quantize")
    return {remark["code"] for remark in stage["remarks"]}


def perceptron(width=256):
    return nn.Sequential(nn.Linear(width, width, False), nn.Linear(width, width, False))


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scheme", DISTANCES)
def test_a_language_model(lower, scheme, dtype, delegate):
    model = Language().to(dtype)
    shapes = ({1: torch.export.Dim("length", max=16)},)
    program = export(model, TOKENS, dynamic_shapes=shapes)
    lowered = lower(program, quantize=scheme, delegate=delegate)
    assert schemes(lowered) == {
        "embed": scheme,
        "up": scheme,
        "down": "int8",
        "mix": scheme,
        "head": "int8",
    }
    constants = lowered.plan["forward"]["constant_bytes"]
    stored = constants if delegate == "none" else lowered.size
    assert 0 < stored - sum(each["bytes"] for each in report(lowered).values()) < 24_000
    for tokens in TOKENS, TOKENS[:, :1]:
        result = run(lowered, tokens)
        assert result.dtype == dtype
        assert distance(result, model(tokens)) < DISTANCES[scheme]


@pytest.mark.parametrize("scheme", DISTANCES)
def test_the_reported_error_is_that_of_the_file(lower, scheme):
    model, rows = nn.Embedding(3000, 736), torch.arange(3000)
    lowered = lower(export(model, rows), quantize=scheme)
    error = distance(run(lowered, rows), model.weight)
    assert report(lowered)["weight"]["relative_error"] == pytest.approx(error, abs=2e-6)
    assert error < {"int8": 0.008, "int4": 0.088}[scheme]


@pytest.mark.parametrize("scheme", DISTANCES)
def test_zeros_and_extreme_weights(lower, scheme):
    model, rows = nn.Embedding(6, 64), torch.arange(6)
    model.weight *= torch.tensor([0, 1e-42, 1e-25, 1, 1e20, 1e37])[:, None]
    result = run(lower(export(model, rows), quantize=scheme), rows)
    assert not result[:2].any()
    for row, expected in zip(result[2:].double(), model.weight[2:].double(), strict=True):
        assert (row - expected).norm() < DISTANCES[scheme] * expected.norm()


@pytest.mark.parametrize("scheme", DISTANCES)
def test_a_layer_of_zeros(lower, scheme):
    model, x = perceptron(), torch.randn(2, 256)
    model[0].weight.zero_()
    assert not run(lower(export(model, x), quantize=scheme), x).any()


@pytest.mark.parametrize("scheme", DISTANCES)
def test_a_tied_embedding_is_stored_once(lower, scheme):
    model = Language(tied=True)
    lowered = lower(export(model, TOKENS), quantize=scheme)
    assert len(report(lowered)) == 4
    assert lowered.size - sum(each["bytes"] for each in report(lowered).values()) < 24_000
    assert distance(run(lowered, TOKENS), model(TOKENS)) < DISTANCES[scheme]


def test_methods_share_quantized_weights(lower):
    model, inputs = Language(), {"one": TOKENS[:, :1], "many": TOKENS}
    programs = {name: export(model, tokens) for name, tokens in inputs.items()}
    lowered = lower(programs, quantize="int4", calibration={"many": [(TOKENS,)]})
    assert [name for name, each in report(lowered).items() if each["calibrated"]] == [
        "up.weight",
        "mix.weight",
    ]
    assert lowered.size - sum(each["bytes"] for each in report(lowered).values()) < 24_000
    for name, tokens in inputs.items():
        assert distance(run(lowered, tokens, method=name), model(tokens)) < DISTANCES["int4"]


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Parameter(torch.randn(n, 160 - n)) for n in (64, 96))
        self.shift = nn.Parameter(torch.randn(5, 64))
        self.register_buffer("basis", torch.randn(64, 64))

    def forward(self, x):
        return torch.addmm(self.shift, (x @ self.basis) @ self.first, self.second)


def test_transposed_weights_are_quantized_and_buffers_are_not(lower):
    model, x = Products(), torch.randn(5, 64)
    lowered = lower(export(model, x), quantize="int4", calibration=[x])
    assert schemes(lowered) == {"first": "int4", "second": "int8"}
    assert report(lowered)["first"]["calibrated"]
    assert remarks(lowered) == {"no_parameter"}
    assert distance(run(lowered, x), model(x)) < DISTANCES["int4"]


class Branch(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.inside = perceptron(64)

    def forward(self, x):
        return torch.cond(x.sum() > 0, self.inside, lambda y: -y, (self.before(x),))


def test_a_layer_in_a_branch_stays(lower):
    model, x = Branch(), torch.rand(2, 64)
    lowered = lower(export(model, x), quantize="int8")
    assert (schemes(lowered), remarks(lowered)) == ({"before": "int8"}, {"in_control_flow"})
    assert distance(run(lowered, x), model(x)) < DISTANCES["int8"]


def test_a_small_layer_among_large_ones_gets_8_bits(lower):
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 2048), nn.Linear(2048, 2))
    lowered = lower(export(model, torch.randn(1, 32)), quantize="int4")
    assert schemes(lowered) == {"0": "int8", "1": "int4", "2": "int8"}


def test_keep_float(lower):
    program = export(Language(tied=True), TOKENS)
    for pattern in "embed", "head.weight":
        lowered = lower(program, quantize="int8", keep_float=[pattern, "m?x"])
        assert sorted(schemes(lowered).values()) == ["float", "float", "int8", "int8"]
    with pytest.raises(dealias.CompileError, match="`emb` of keep_float matches no weight"):
        lower(program, quantize="int8", keep_float="emb")


@pytest.mark.parametrize("scheme", DISTANCES)
@pytest.mark.parametrize("number", [float("nan"), float("inf"), -float("inf")])
def test_a_weight_that_is_not_finite_is_refused(lower, scheme, number):
    model = perceptron()
    model[0].weight[255, 7] = number
    program = export(model, torch.randn(1, 256))
    with pytest.raises(dealias.CompileError, match=r"`0\.weight` holds NaN or infinity"):
        lower(program, quantize=scheme)
    assert schemes(lower(program, quantize=scheme, keep_float="0"))["0"] == "float"


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_what_is_quantized_already_stays(lower, delegate):
    model = Language(width=256)
    layers = ao.Int8DynamicActivationIntxWeightConfig(torch.int8, ao.PerAxis(0))
    ao.quantize_(model, layers)
    table = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))
    ao.quantize_(model, table, lambda module, _: isinstance(module, nn.Embedding))
    program = export(model, TOKENS)
    with pytest.warns(dealias.CompileWarning, match="nothing_quantized"):
        lowered = lower(program, quantize="int4", delegate=delegate)
    assert remarks(lowered) == {"already_quantized", "nothing_quantized"}
    assert torch.equal(run(lowered, TOKENS), run(lower(program, delegate=delegate), TOKENS))


def test_calibration_lowers_the_error(lower):
    model = perceptron()
    seen, unseen = torch.randn(2, 64, 256) * torch.tensor([12.0] + [1.0] * 31).repeat(8)
    program = export(model, seen)
    plain, calibrated = (lower(program, quantize="int4", calibration=c) for c in (None, [seen]))
    errors = [distance(run(each, unseen), model(unseen)) for each in (plain, calibrated)]
    assert errors[1] < 0.7 * errors[0]


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x, *, factor):
        self.total += x.mul_(factor)
        with torch.autocast("cpu", enabled=False):
            return self.linear(self.total)


@pytest.mark.parametrize("is_functional", [False, True])
def test_calibration_keeps_state_of_its_own(is_functional):
    call = (torch.tensor([1.0, 2.0]),), {"factor": torch.tensor(2.0)}
    program = torch.export.export(Counter(), *call)
    with torch.enable_grad():
        program = program.run_decompositions() if is_functional else program
    call = (torch.tensor([1.0, 2.0]),), call[1]
    assert json.loads(dealias.calibrate(program, [call, call])) == {"linear.weight": [10, 40]}
    assert call[0][0].tolist() == [1, 2]
    assert not program.state_dict["total"].any()


def test_bad_calibration(lower):
    x = torch.randn(1, 256)
    program = export(perceptron(), x)
    for calibration, message in [
        ([], "has no inputs"),
        ([x, x[:, :5]], "fails on calibration input 2"),
        ([x / 0], "NaN or infinity"),
        ({"decode": [x]}, "the methods are forward"),
        ('{"0.weight": [-1]}', "not negative"),
        ("[", "JSON of calibration"),
    ]:
        with pytest.raises(dealias.Error, match=message):
            lower(program, quantize="int4", calibration=calibration)
    with pytest.raises(dealias.Error, match="needs quantize"):
        lower(program, calibration=[x])
    with pytest.warns(dealias.CompileWarning, match="calibration_unused"):
        lower(program, quantize="int4", calibration='{"0.weight": [1, 2]}')


def test_memory_does_not_follow_a_large_embedding(binary, tmp_path):
    """Its levels are packed by a recipe over floats that take eight times the room."""
    model = nn.Embedding.from_pretrained(torch.randn(64, 2048).bfloat16().repeat(512, 1))
    torch.export.save(export(model, TOKENS), tmp_path / "model.pt2")
    command = [binary, "compile", "model.pt2", "-o", "model.pte", "--quantize=int4"]
    done = subprocess.run(["/usr/bin/time", "-f%M", *command], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stderr.split()[-1]) * 1024 < model.weight.nbytes


def test_every_way_gives_the_same_bytes(lower, binary, url, tmp_path):
    x = torch.randn(8, 1024) * torch.rand(1024)
    program = export(perceptron(1024), x)
    archive = tmp_path / "model.pt2"
    extra = {"calibration.json": dealias.calibrate(program, [x])}
    torch.export.save(program, archive, extra_files=extra)
    command = [binary, "compile", archive, "--format=pte", "--quantize=int4", "--quiet"]
    files = {
        lower(program, quantize="int4", calibration=[x], url=each).path.read_bytes()
        for each in (None, url)
    }
    assert files == {subprocess.run(command, capture_output=True, check=True).stdout}
    assert lower(program, quantize="int4").path.read_bytes() not in files

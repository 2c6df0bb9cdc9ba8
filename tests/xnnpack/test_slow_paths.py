"""Layers for which XNNPACK has no fast kernel as they are written, and the warning for the rest."""

import copy

import device
import pytest
import torch
from delegated import DELEGATE, Module, cases, check, check_inside, layers, outside, wave
from executorch.exir._serialize._program import deserialize_pte_binary
from flatbuffers.table import Table
from torch import nn
from torch.export import Dim


def warnings(lowered):
    return [r["message"] for r in lowered.remarks("partition") if r["code"] == "slow_path"]


# ---- bfloat16 ----


def encoder():
    layer = nn.TransformerEncoderLayer(128, 4, 256, 0.0, "gelu", batch_first=True)
    return layer, wave(1, 9, 128)


def convolutions():
    stack = [nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.SiLU(), nn.Conv2d(32, 256, 3), nn.ReLU()]
    return nn.Sequential(*stack, nn.Conv2d(256, 256, 5, groups=256)), wave(1, 32, 12, 12)


@pytest.mark.parametrize("build", [encoder, convolutions])
def test_bfloat16_is_computed_in_float32_and_rounded_once(build):
    torch.manual_seed(0)
    model, x = build()
    model, x = model.eval().bfloat16(), x.bfloat16()
    lowered = device.lower(device.export(layers(model), (x,)), *DELEGATE)
    assert outside(lowered) == ["_to_copy", "_to_copy"]
    assert len(lowered.file) < 2.7 * sum(weight.numel() for weight in model.parameters())
    ((actual,),) = device.run(lowered, [("forward", (x,))])
    expected = copy.deepcopy(model).float()(x.float())
    torch.testing.assert_close(actual.float(), expected, rtol=2**-8, atol=1e-5)


# Magnitudes of the first and the last row, and the bytes that a weight then takes.
RANGES = {
    "near 1": (1, 1, 2),
    "below those of float16": (2**-30, 2**-10, 2),
    "too far apart": (2**-30, 2**10, 4),
    "above those of float16": (1, 2**20, 4),
}


@pytest.mark.parametrize(("first", "last", "width"), **cases(RANGES))
def test_weights_of_bfloat16_are_stored_exactly(first, last, width):
    weight = wave(128, 128).sign() * (1 + wave(128, 128).abs() / 4)
    weight = (weight * torch.linspace(first, last, 128)[:, None]).bfloat16()
    model = Module(lambda m, x: nn.functional.linear(x, m.weight.float()), weight=weight)
    lowered = check_inside(model, torch.eye(128), rtol=0, atol=0)
    assert len(lowered.file) // weight.numel() == width


def test_a_tied_output_layer_is_not_cast_on_each_call():
    model = Module(lambda m, ids: m.table(ids) @ m.table.weight.T, table=nn.Embedding(2000, 64))
    lowered = check(model.bfloat16(), torch.tensor([3, 1999]), rtol=2**-7)
    assert lowered.plan["arena_bytes"] < 2000 * 64


# Functions of an input, and of the same numbers as they come out of a layer.
ROUNDED = {
    "a cast that the program asks for": lambda x, y: (y.float() * 1.001).bfloat16() - x,
    "a comparison": lambda x, y: y * 1.001 == x,
    "floor": lambda _, y: (y * 0.9999).floor(),
    "arithmetic that follows no layer": lambda x, y: (x + 256) - 256 + y,
}


@pytest.mark.parametrize("function", **cases(ROUNDED))
def test_what_depends_on_rounding_to_bfloat16_gets_it(function):
    model = Module(lambda m, x: function(x, x @ m.eye), eye=torch.eye(40).bfloat16())
    check(model, (wave(40, 40) * 4).round().bfloat16() / 4, rtol=0, atol=0)


# ---- Depthwise convolutions of more than 25 taps ----

DEPTHWISE = {
    "7x7": {"kernel_size": 7, "padding": 3},
    "9x9 with no bias": {"kernel_size": 9, "padding": 4, "bias": False},
    "no padding": {"kernel_size": (6, 11)},
    "little padding, and strides": {"kernel_size": (8, 7), "padding": 1, "stride": (2, 3)},
    "dilated": {"kernel_size": 7, "padding": (9, 2), "dilation": (3, 2)},
    "larger than the image": {"kernel_size": 31, "padding": 15},
    "as large as the image": {"kernel_size": (20, 23)},
}


@pytest.mark.parametrize("options", **cases(DEPTHWISE))
@pytest.mark.parametrize("sizes", ["static", "dynamic"])
def test_a_large_depthwise_filter(options, sizes):
    model = layers(nn.Sequential(nn.Conv2d(12, 12, groups=12, **options), nn.ReLU()))
    if sizes == "static":
        check_inside(model, wave(2, 12, 20, 23))
    else:
        shapes = ({2: Dim("height", min=22, max=40)},)
        check(model, wave(2, 12, 24, 23), shapes=shapes, others=[(wave(2, 12, 37, 23),)])


@pytest.mark.parametrize(
    ("side", "groups", "parts"), [(7, 12, 3), (9, 12, 4), (5, 12, 1), (7, 6, 1)]
)
def test_only_a_large_depthwise_filter_is_cut_into_parts(side, groups, parts):
    model = layers(nn.Conv2d(12, 12, side, padding=side // 2, groups=groups))
    program = deserialize_pte_binary(check_inside(model, wave(1, 12, 10, 10)).file).program
    blob = program.backend_delegate_data[0].data
    flatbuffer = blob[int.from_bytes(blob[10:14], "little") :]
    root = Table(flatbuffer, int.from_bytes(flatbuffer[:4], "little"))
    transposes = 2
    assert root.VectorLen(root.Offset(6)) == transposes + parts + (parts - 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_long_depthwise_filter_over_sequences(dtype):
    model = layers(nn.Conv1d(16, 16, 31, padding=15, groups=16).to(dtype))
    shapes = ({2: Dim("length", max=80)},)
    others = [(wave(1, 16, 3, dtype=dtype),)]
    tolerance = 1e-4 if dtype == torch.float32 else 4e-3
    x = wave(1, 16, 50, dtype=dtype)
    check(model, x, shapes=shapes, others=others, rtol=tolerance, atol=tolerance)


# ---- Norms, whose means are taken 16 channels at a time where the width allows ----


@pytest.mark.parametrize("width", [48, 64, 200, 768, 8192])
@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.RMSNorm])
def test_a_norm_is_right_on_flat_rows_and_keeps_nan_to_its_row(norm, width):
    x = wave(1, 12, width)
    x[0, 0] = 1234.5
    x[0, 1, -1] = torch.nan
    shapes = ({1: Dim("length", max=16)},)
    model = layers(norm(width, eps=1e-5))
    check_inside(model, x, shapes=shapes, others=[(x[:, :3].clone(),)])


# ---- Rows that a mask picks ----


def test_each_expert_is_a_partition_that_is_skipped_without_rows():
    def function(m, x):
        total = torch.zeros_like(x)
        for i, expert in enumerate(m.experts):
            (rows,) = torch.where(x[:, i] > 0)
            total.index_add_(0, rows, expert(x[rows]))
        return total

    experts = [nn.Sequential(nn.Linear(32, 48), nn.SiLU(), nn.Linear(48, 32)) for _ in range(3)]
    x = wave(20, 32)
    for_some = x.abs() * torch.tensor([1, -1] * 16)
    others = [(for_some,), (-x.abs(),), (x,)]
    lowered = check(Module(function, experts=nn.ModuleList(experts)), x, others=others)
    assert [each["nodes"] for each in lowered.plan["partitions"]].count(4) == 3
    assert not {"addmm", "linear", "mm"} & set(lowered.kernels)


def test_a_product_over_picked_rows_stays_outside():
    model = Module(lambda _, x: (picked := x[x[:, 0] > 0]).T @ picked)
    assert "mm" in check(model, wave(20, 32), others=[(-wave(20, 32).abs(),)]).kernels


# ---- The warning ----


def test_a_heavy_layer_outside_is_named_with_its_share_and_the_way_out():
    model = Module(
        lambda m, x: m.second(m.first(x).double()),
        first=nn.Linear(256, 256),
        second=nn.Linear(256, 768).double(),
    )
    (message,) = warnings(check(model, wave(16, 256)))
    assert message.startswith("75% of the arithmetic")
    assert message.endswith("Export the layer in float32.")


def test_a_light_layer_outside_is_no_warning():
    model = Module(
        lambda m, x: m.second(m.first(x).double()),
        first=nn.Linear(256, 256),
        second=nn.Linear(256, 2).double(),
    )
    assert not warnings(check(model, wave(64, 256)))

"""Each float operator, alone and between convolutions, where it meets channels-last tensors."""

import math

import pytest
import torch
from delegated import Module, cases, check, check_inside, layers, outside, wave
from torch import nn
from torch.export import Dim
from torch.nn import functional

ELEMENTWISE = {
    "abs": torch.abs,
    "neg": torch.neg,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "hardswish": functional.hardswish,
    "hardsigmoid": functional.hardsigmoid,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
    "elu": lambda x: functional.elu(x, 0.7),
    "selu": functional.selu,
    "relu": torch.relu,
    "relu6": functional.relu6,
    "clamp above": lambda x: x.clamp(max=0.5),
    "square": lambda x: x**2,
    "cube": lambda x: x**3,
    "add number": lambda x: x + 2,
    "subtract from number": lambda x: 2.5 - x,
    "divide by number": lambda x: x / 3,
    "times zero": lambda x: x * 0,
    "minus itself": lambda x: x - x,
    "add with alpha": lambda x: torch.add(x, x[:, :1], alpha=3),
    "multiply": lambda x: x * x[..., :1],
}
ROUNDING = {"floor": torch.floor, "ceil": torch.ceil, "reciprocal": torch.reciprocal}
# XNNPACK has these too, but gets some numbers wrong.
DISTRUSTED = {
    **{name: getattr(torch, name) for name in ("exp", "log", "sqrt", "rsqrt", "sin", "cos")},
    "rsqrt of a sum": lambda x: (x + 1.0).rsqrt(),
    "minimum": lambda x: torch.minimum(x, x.transpose(0, 1)[:1]),
    "maximum": lambda x: torch.maximum(x[..., :1], x),
}
ON_IMAGES = {
    "softmax of channels": lambda x: x.softmax(1),
    "softmax of columns": lambda x: x.softmax(-1),
    "global mean": lambda x: x.mean((2, 3), keepdim=True),
    "mean of channels": lambda x: x.mean(1, keepdim=True).expand(-1, 6, -1, -1),
    "mean of rows": lambda x: x - x.mean(2).unsqueeze(2),
    "mean apart": lambda x: x - x.mean((0, 2), keepdim=True),
    "layer norm": lambda x: functional.layer_norm(x, x.shape[-2:]),
    "rms norm": lambda x: functional.rms_norm(x, x.shape[-1:]),
    "transpose": lambda x: x.transpose(2, 3),
    "reshape": lambda x: x.reshape(-1, 6, 11, 9),
    "slice": lambda x: x[:, :, 1:-2, 3:],
    "select": lambda x: x * x[:, 2, None] + x[1],
    "cat": lambda x: torch.cat([x[:, 4:], x[:, :4].abs()], 1),
    "long cat": lambda x: torch.cat([x * i for i in range(2, 29)], -1),
    "pad": lambda x: functional.pad(x, (1, 2, 0, 3), value=-1.5),
    "crop": lambda x: functional.pad(x, (-1, 1)),
    "max pool": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "max pool, ceil": lambda x: functional.max_pool2d(x, (2, 4), (2, 3), (0, 1), ceil_mode=True),
    "max pool of planes": lambda x: functional.max_pool2d(x[0], 2)[None],
    "average pool": lambda x: functional.avg_pool2d(x, (2, 3)),
    "average pool, padded": lambda x: functional.avg_pool2d(x, 3, 2, 1),
    "average pool, ceil": lambda x: functional.avg_pool2d(x, 4, 3, 1, ceil_mode=True),
    "average of real elements": lambda x: functional.avg_pool2d(x, 4, 3, 2, True, False),
    "adaptive pool": lambda x: functional.adaptive_avg_pool2d(x, (3, 1)),
    "bilinear": lambda x: functional.interpolate(x, (13, 7), mode="bilinear"),
    "bilinear, corners": lambda x: functional.interpolate(x, None, 2, "bilinear", True),
    "bilinear to a row": lambda x: functional.interpolate(x, (1, 5), None, "bilinear", True),
    "nearest": lambda x: functional.interpolate(x, scale_factor=(2, 3)),
}
LAYERS = {
    "conv": lambda: nn.Conv2d(6, 4, (3, 2), (2, 1), (1, 2), (1, 3)),
    "grouped": lambda: nn.Conv2d(6, 4, 3, groups=2, bias=False),
    "depthwise": lambda: nn.Conv2d(6, 6, 3, padding=1, groups=6),
    "depthwise twice": lambda: nn.Conv2d(6, 12, 5, 2, 2, groups=6),
    "same padding": lambda: nn.Conv2d(6, 2, 4, padding="same"),
    "wide padding": lambda: nn.Conv2d(6, 2, 1, 3, 2),
    "transposed": lambda: nn.ConvTranspose2d(6, 4, (3, 4), 2, 1, (1, 0)),
    "transposed, grouped": lambda: nn.ConvTranspose2d(6, 9, 2, 3, groups=3, dilation=2),
    "conv1d": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(6, 4, 5, 2, 1), nn.MaxPool1d(2)),
    "transposed 1d": lambda: nn.Sequential(nn.Flatten(2), nn.ConvTranspose1d(6, 4, 5, 2, 1, 1)),
    "linear": lambda: nn.Sequential(nn.Linear(11, 7), nn.ReLU(), nn.Linear(7, 3, bias=False)),
    "prelu": lambda: nn.PReLU(6),
    "batch norm": lambda: nn.BatchNorm2d(6),
    "layer norm": lambda: nn.LayerNorm(11),
}
ALL = ELEMENTWISE | ON_IMAGES


def image(dtype=torch.float32):
    return wave(2, 6, 9, 11, dtype=dtype)


def randomized(module):
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and tensor.dim() == 1:
            tensor.uniform_(0.5, 1.5)
    return module


@pytest.mark.parametrize("function", **cases(ALL | ROUNDING))
def test_operator(function):
    check_inside(lambda x: function(x) * 2, image())


@pytest.mark.parametrize("function", **cases(ALL))
def test_between_convolutions(function):
    parts = {"first": nn.Conv2d(6, 6, 1), "last": nn.Conv2d(6, 3, 1)}
    check_inside(Module(lambda m, x: m.last(function(m.first(x))), **parts), image(), atol=1e-3)


@pytest.mark.parametrize("make", **cases(LAYERS))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_layer(make, dtype):
    tolerance = 1e-4 if dtype == torch.float32 else 2e-2
    model = layers(randomized(make()).to(dtype))
    check_inside(model, image(dtype), rtol=tolerance, atol=tolerance)


def test_float16():
    def all_of_them(x):
        return [function(x) * 2 for function in ALL.values()]

    check_inside(all_of_them, image(torch.float16), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("function", **cases(ELEMENTWISE | ROUNDING | DISTRUSTED))
def test_extreme_numbers(function):
    numbers = [math.nan, math.inf, 0.0, 1e-30, 1e-3, 0.5, 1, 20, 88, 100, 1e4, 1e9, 1e30]
    if function is functional.gelu:
        numbers.remove(math.inf)  # PyTorch itself gives NaN there, or not, by processor.
    column = torch.tensor(numbers + [-number for number in numbers])
    x = torch.stack([column.roll(shift) for shift in range(len(column))])
    check(function, x, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_one_extreme_element(number):
    x = image()
    x[1, 2, 3, 4] = number
    parts = {name: LAYERS[name]() for name in ("conv", "depthwise", "transposed", "linear")}
    functions = [ON_IMAGES[name] for name in ("softmax of columns", "global mean", "layer norm")]
    functions.append(lambda x: x @ x.mT)
    model = Module(lambda m, x: [each(x) for each in [*m.children(), *functions]], **parts)
    check_inside(model, x, atol=1e-3)


PRODUCTS = {
    "broadcast": (lambda x, y: x @ y, (2, 1, 9, 16), (3, 16, 12)),
    "transposed": (lambda x, y: x @ y.mT, (3, 9, 16), (3, 12, 16)),
    "both transposed": (lambda x, y: x.mT @ y.permute(1, 2, 0), (3, 16, 9), (12, 3, 16)),
    "varying weights": (lambda x, y: functional.linear(x, y, y[:, 0]), (2, 9, 32), (12, 32)),
    "addmm": (lambda x, y: torch.addmm(y[:1], x, y), (20, 16), (16, 24)),
    "with a vector": (lambda x, y: x @ y, (30, 40), (40,)),
    "with itself": (lambda x, y: (x @ x) + y, (24, 24), ()),
}


@pytest.mark.parametrize(("function", "left", "right"), **cases(PRODUCTS))
def test_product(function, left, right):
    check_inside(function, wave(*left), wave(*right), atol=1e-3)


def test_constant_operands_follow_the_order_of_dimensions():
    parts = {"conv": nn.Conv2d(6, 6, 1), "plane": wave(9, 11), "whole": wave(2, 6, 9, 11)}
    model = Module(lambda m, x: torch.cat([m.conv(x) * m.plane - m.whole, m.whole], 2), **parts)
    check_inside(model, image())


OUTSIDE = {
    "integers": (lambda x: x.long() + 1, "float32"),
    "bfloat16": (lambda x: x.bfloat16() * 2, "float32"),
    "rank": (lambda x: x.reshape(2, 2, 3, 3, 3, 11, 1).tanh(), "6 dimensions"),
    "strided slice": (lambda x: x[..., ::2], "strided"),
    "divisor": (lambda x: functional.avg_pool2d(x, 2, divisor_override=3), "divisor"),
    "empty range": (lambda x: x.clamp(1, -1), "range is empty"),
    "odd factor": (lambda x: functional.interpolate(x, None, 1.3, "bilinear"), ""),
    "varying filter": (lambda x: functional.conv2d(x, x[:, :, :3, :3]), "no constant"),
}


@pytest.mark.parametrize(("function", "reason"), **cases(OUTSIDE))
def test_stays_outside(function, reason):
    lowered = check(function, image(), atol=1e-3)
    assert outside(lowered)
    assert any(reason in remark["message"] for remark in lowered.remarks("partition"))


def test_empty_result_needs_no_call():
    lowered = check(lambda x: x[:0].tanh(), image())
    assert outside(lowered) == lowered.plan["partitions"] == []
    assert any("empty" in remark["message"] for remark in lowered.remarks("partition"))


def test_dynamic_images():
    model = nn.Sequential(
        *(nn.Conv2d(6, 8, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2, 1), nn.ConvTranspose2d(8, 4, 2, 2)),
        *(nn.AvgPool2d(3, 1, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3)),
    )
    shapes = ({0: Dim("batch", max=4), 2: Dim.AUTO, 3: Dim.AUTO},)
    others = [(wave(1, 6, 7, 8),), (wave(4, 6, 9, 11),), (wave(3, 6, 8, 7),)]
    check_inside(layers(model), image(), shapes=shapes, others=others)


@pytest.mark.parametrize("function", **cases(ALL))
def test_dynamic_batch(function):
    others = [(wave(5, 6, 9, 11),), (image(),)]
    shapes = ({0: Dim("batch", min=2, max=5)},)
    program = Module(lambda m, x: function(m.conv(x)), conv=nn.Conv2d(6, 6, 1))
    check(program, wave(3, 6, 9, 11), shapes=shapes, others=others, atol=1e-3)


def test_dynamic_sequences():
    model = layers(
        nn.Sequential(nn.Conv1d(6, 8, 3, 2, 1), nn.GELU(), nn.ConvTranspose1d(8, 4, 2, 2))
    )
    shapes = ({0: Dim("batch", max=4), 2: Dim.AUTO},)
    lowered = check(model, wave(2, 6, 50), shapes=shapes, others=[(wave(4, 6, 21),)])
    assert "convolution" not in outside(lowered)


def test_softmax_of_hidden_rows():
    x = wave(32, 32).triu()
    x[0], x[1] = -math.inf, torch.finfo(x.dtype).min
    check_inside(lambda x: x.softmax(-1), x.masked_fill(x == 0, -math.inf))


def test_dynamic_sizes_of_one_and_zero():
    def function(m, x, y):
        z = m.norm(m.linear(x) + y[:, None]).transpose(1, 2)
        return z.softmax(1)[:, 1:].relu(), torch.cat([z, z.neg()], 2), (z @ z.mT).sigmoid()

    rows, columns = Dim("rows", min=0, max=8), Dim("columns", min=0, max=40)
    others = [(wave(r, c, 8), wave(r, 4)) for r, c in [(1, 1), (8, 40), (0, 3), (3, 1)]]
    model = Module(function, linear=nn.Linear(8, 4), norm=nn.LayerNorm(4))
    shapes = ({0: rows, 1: columns}, {0: rows})
    check(model, wave(3, 5, 8), wave(3, 4), shapes=shapes, others=others, atol=1e-3)

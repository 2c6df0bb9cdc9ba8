"""Values on which XNNPACK's kernels, or the runtime's quantized ones, differ from PyTorch's."""

import math

import device
import pytest
import torch
from delegated import Module, cases, check, check_inside, layers, outside, wave
from executorch.kernels import quantized  # noqa: F401  (registers the runtime's kernels)
from torch import nn
from torch.export import Dim
from torch.nn import functional

OPS = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)

POOLS = {
    "max": lambda x: functional.max_pool2d(x, 2),
    "max, padded": lambda x: functional.max_pool2d(x, 3, 2, 1, ceil_mode=True).relu(),
    "max, wide": lambda x: functional.max_pool2d(x, 7, 1, 3),
    "max of lines": lambda x: functional.max_pool1d(x.flatten(2), 3),
    "average": lambda x: functional.avg_pool2d(x, 2).relu(),
    "average, padded": lambda x: functional.avg_pool2d(x, 3, 2, 1),
    "average of real elements": lambda x: functional.avg_pool2d(x, 4, 3, 2, True, False),
    "adaptive": lambda x: functional.adaptive_avg_pool2d(x, (3, 2)),
}


def speckled(dtype=torch.float32):
    """An image with NaN and both infinities, alone and side by side."""
    x = wave(2, 11, 12, 14, dtype=dtype)
    x.view(-1)[::37], x.view(-1)[::23], x.view(-1)[::29] = math.nan, math.inf, -math.inf
    x[0, 0], x[0, 1, :6], x[0, 2] = -math.inf, math.inf, wave(12, 14)
    return x


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("pool", **cases(POOLS))
def test_pools_pass_on_nan_and_infinity(pool, dtype):
    check_inside(pool, speckled(dtype), rtol=1e-3)


def test_a_dilated_maximum_passes_on_nan():
    check(lambda x: functional.max_pool2d(x, 2, 1, dilation=(2, 3)), speckled())


MEANS = {
    "everything": (lambda x: x.mean((0, 1, 2, 3), keepdim=True), (1, 1, 1024, 1024)),
    "pixels": (lambda x: x.permute(0, 3, 1, 2).mean((2, 3)), (1, 540, 960, 3)),
    "rows": (lambda x: x.mean(0), (500_000, 2)),
    "columns": (lambda x: x.mean(-1), (2, 500_000)),
}


@pytest.mark.parametrize(("function", "sizes"), **cases(MEANS))
def test_long_mean(function, sizes):
    steps = torch.full(sizes, 0.7)
    steps.view(-1)[steps.numel() // 2 :] = 0.1
    check_inside(function, torch.full(sizes, 0.7), others=[(steps,)], rtol=3e-5, atol=0)


def test_long_mean_of_dynamic_images():
    shapes = ({0: Dim("batch", max=2), 2: Dim("height", max=600), 3: Dim("width", max=900)},)
    others = [(torch.full((1, 3, 600, 900), 0.7),), (wave(2, 3, 1, 1),)]
    check_inside(lambda x: x.mean((2, 3)), wave(2, 3, 9, 11), shapes=shapes, others=others)


def test_a_long_mean_that_has_no_rows_stays_outside():
    assert outside(check(lambda x: x.mean(0), wave(10007, 2)))


@pytest.mark.parametrize("width", [14, 384, 3 * 100 * 100])
def test_layer_norm_of_flat_rows(width):
    x = torch.tensor([0.9, 255, -1e4 / 3, 0.1, 1e15]).repeat(10)[:, None].repeat(1, width)
    program = device.export(lambda x: functional.layer_norm(x, (width,), eps=1e-12), (x,))
    lowered = device.lower(program, "--delegate", "xnnpack")
    assert outside(lowered) == []
    assert device.run(lowered, [("forward", (x,))])[0][0].count_nonzero() == 0


def through(x, scale, zero_point, levels=INT8):
    steps = OPS.quantize_per_tensor(x, scale, zero_point, *levels)
    return OPS.dequantize_per_tensor(steps, scale, zero_point, *levels)


def per_channel(x, scale_dtype=torch.float32, zero_dtype=torch.int64, levels=INT8):
    steps = torch.arange(x.shape[1])
    parameters = ((steps + 1).to(scale_dtype) / 64, (steps % 9).to(zero_dtype), 1, *levels)
    return OPS.dequantize_per_channel(OPS.quantize_per_channel(x, *parameters), *parameters)


def per_token(x, scales, zero_points):
    levels = OPS.quantize_per_token(x, scales, zero_points, *INT8)
    return OPS.dequantize_per_token(levels, scales, zero_points, *INT8, torch.float32)


def as_chosen(x, scale, zero_point):
    levels = OPS.quantize_per_tensor.tensor(x, scale, zero_point, *INT8)
    return OPS.dequantize_per_tensor.tensor(levels, scale, zero_point, *INT8)


QUANTIZERS = {
    "int8": lambda x: through(x, 0.1, -128),
    "a narrower range": lambda x: through(x, 0.125, 3, (-16, 15, torch.int8)),
    "uint8": lambda x: through(x, 0.125, 7, (0, 255, torch.uint8)),
    "int16": lambda x: through(x, 0.125, -7, (-32768, 32767, torch.int16)),
    "uint16": lambda x: through(x, 0.125, 7, (0, 65535, torch.uint16)),
    "float16": lambda x: through(x.half(), 0.125, 1),
    "bfloat16": lambda x: through(x.bfloat16(), 0.125, 1),
    "to bfloat16": lambda x: OPS.dequantize_per_tensor(
        OPS.quantize_per_tensor(x, 0.5, 1, *INT8), 0.5, 1, *INT8, out_dtype=torch.bfloat16
    ),
    "float scales": per_channel,
    "double scales": lambda x: per_channel(x, torch.float64),
    "int32 zero points": lambda x: per_channel(x, zero_dtype=torch.int32),
    "uint8 channels": lambda x: per_channel(x, levels=(0, 255, torch.uint8)),
    "zero points beyond the range": lambda x: per_channel(x, levels=(-4, 3, torch.int8)),
    "tokens": lambda x: per_token(x, x.new_full((24, 1), 0.125), x.new_full((24, 1), 3)),
    "a float scale": lambda x: as_chosen(x, x.new_full((1,), 0.125), torch.tensor(3).int()),
}


def with_huge_numbers():
    """At both ends, since kernels treat the last few elements apart."""
    x = wave(24, 27)
    huge = torch.tensor([math.inf, 1e30, 3e9, 1e5])
    x[0, :8] = x[-1, -8:] = torch.cat([huge, -huge])
    return x


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
@pytest.mark.parametrize("function", **cases(QUANTIZERS))
def test_quantizing_huge_numbers(function, delegate):
    device.check(function, (with_huge_numbers(),), "--delegate", delegate)


CHOICES = {
    "tensor": lambda x: OPS.choose_qparams.tensor(x, -128, 127, 2**-12, torch.int8),
    "tokens": lambda x: OPS.choose_qparams_per_token_asymmetric(x, torch.int8),
}


@pytest.mark.parametrize("choose", **cases(CHOICES))
def test_choosing_scales(choose):
    x = wave(6, 20)
    others = [(x * 0,), (x * 1e-4,), (x.abs(),), (-x.abs() * 1e30,), (x * 0 + 0.7,)]
    device.check(choose, (x,), others=others, rtol=1e-6, atol=0)


def quantized_linear(weight, bias, scale, result_scale):
    def function(m, x):
        weight = OPS.dequantize_per_tensor(m.weight, 0.001, 0, *INT8)
        return through(functional.linear(through(x, scale, -128), weight, m.bias), result_scale, 0)

    return Module(function, weight=weight, bias=bias)


def test_a_bias_beyond_int32():
    model = quantized_linear((wave(16, 64) * 40).char(), wave(16) * 100, 1e-4, 2.5)
    check_inside(model, wave(16, 64).abs() / 150, atol=2.5)


def test_sums_beyond_int32():
    model = quantized_linear(torch.full((2, 70_000), 127).char(), torch.zeros(2), 1 / 255, 100.0)
    check_inside(model, torch.ones(1, 70_000), atol=100)


def test_float16_filters_take_two_bytes():
    model = layers(nn.Sequential(nn.Conv2d(128, 128, 1), nn.Flatten(2), nn.Linear(128, 128)).half())
    lowered = check_inside(model, wave(1, 128, 8, 16).half(), rtol=2e-3, atol=2e-3)
    assert len(lowered.file) < 1.1 * 2 * 2 * 128 * 128

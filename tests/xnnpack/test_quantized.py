"""Quantized programs, as PT2E and torchao leave them, with the delegate and without."""

import device
import pytest
import torch
from delegated import Module, cases, layers, outside, partitions, wave
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.kernels import quantized  # noqa: F401  (registers the runtime's kernels)
from torch import nn
from torch.export import Dim
from torchao import quantization as ao
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

DELEGATES = ["xnnpack", "none"]
OPS = torch.ops.quantized_decomposed


def check(program, delegate, *others, share=0.03):
    """Integer kernels round in other ways than PyTorch's simulation of them."""
    lowered = device.lower(program, "--delegate", delegate)
    calls = [program.example_inputs[0], *others]
    actual = device.run(lowered, [("forward", call) for call in calls])
    for ours, theirs in zip(actual, device.expected_results(program, lowered, calls)):
        largest = max(each.abs().max().item() for each in theirs)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=share * largest)
    return lowered


def pt2e(model, x, only=None, **options):
    quantizer = xnnpack_quantizer.XNNPACKQuantizer()
    config = xnnpack_quantizer.get_symmetric_quantization_config(**options)
    quantizer.set_operator_type(only, config) if only else quantizer.set_global(config)
    prepared = prepare_pt2e(device.export(model, (x,)).module(), quantizer)
    prepared(x)
    return torch.export.export(convert_pt2e(prepared), (x,))


def torchao(model, config, x, shapes=None, kind=nn.Linear):
    ao.quantize_(model, config, lambda module, _: isinstance(module, kind))
    return device.export(unwrap_tensor_subclass(model), (x,), shapes)


def network():
    def function(m, x):
        x = nn.functional.max_pool2d(m.stem(x).relu(), 2)
        y = nn.functional.relu6(m.depthwise(x))
        x = torch.cat([(x + y).relu(), x * y], 1)
        return m.head(nn.functional.adaptive_avg_pool2d(m.up(x), 1).flatten(1))

    return Module(
        function,
        stem=nn.Conv2d(3, 8, 3, padding=1),
        depthwise=nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False),
        up=nn.ConvTranspose2d(16, 8, 2, 2),
        head=nn.Linear(8, 5),
    )


def perceptron(width=256):
    model = nn.Sequential(nn.Linear(width, width, False), nn.ReLU(), nn.Linear(width, width))
    model[2].bias.data = wave(width) / 4
    return layers(model)


@pytest.mark.parametrize("per_channel", [False, True])
def test_static(per_channel):
    program = pt2e(network(), wave(2, 3, 12, 12), is_per_channel=per_channel)
    check(program, "none")
    lowered = check(program, "xnnpack")
    assert (outside(lowered), partitions(lowered)) == ([], 1)


@pytest.mark.parametrize("delegate", DELEGATES)
@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("per_channel", [False, True])
def test_linear_weights_take_a_byte(per_channel, is_dynamic, delegate):
    options = {"is_per_channel": per_channel, "is_dynamic": is_dynamic}
    program = pt2e(perceptron(), wave(2, 3, 256), torch.ops.aten.linear.default, **options)
    lowered = check(program, delegate)
    assert len(lowered.file) < 1.2 * 2 * 256 * 256
    assert delegate == "none" or (outside(lowered), partitions(lowered)) == ([], 1)


def test_a_program_in_core_aten():
    program = pt2e(perceptron(), wave(2, 3, 256), is_per_channel=True).run_decompositions()
    lowered = check(program, "xnnpack")
    assert (outside(lowered), partitions(lowered)) == ([], 1)


def test_dynamic_convolution():
    model = layers(nn.Conv2d(3, 8, 3, padding=1))
    program = pt2e(model, wave(2, 3, 12, 12), is_per_channel=True, is_dynamic=True)
    assert outside(check(program, "xnnpack")) == []


def dynamic(dtype, granularity, **options):
    return ao.Int8DynamicActivationIntxWeightConfig(dtype, granularity, **options)


# The bytes that a weight may take, and whether XNNPACK has a kernel for it.
SCHEMES = {
    "8da4w": (dynamic(torch.int4, ao.PerGroup(32)), 0.6, True),
    "8da4w per channel": (dynamic(torch.int4, ao.PerAxis(0)), 0.6, True),
    "8da8w": (dynamic(torch.int8, ao.PerAxis(0)), 1.1, True),
    "8 bits, weights only": (ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0)), 1.1, True),
    "4 bits, weights only": (ao.IntxWeightOnlyConfig(torch.int4, ao.PerAxis(0)), 0.6, True),
    "groups, weights only": (ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)), 0.65, True),
    "small groups": (dynamic(torch.int4, ao.PerGroup(16)), 1.5, False),
    "groups of bytes": (dynamic(torch.int8, ao.PerGroup(32)), 1.4, False),
    "zero points": (
        dynamic(torch.int4, ao.PerGroup(32), weight_mapping_type=ao.MappingType.ASYMMETRIC),
        0.85,
        True,
    ),
    "zero points, 8 bits": (
        ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0), ao.MappingType.ASYMMETRIC),
        1.2,
        True,
    ),
    "zero points, weights only": (
        ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC),
        0.85,
        True,
    ),
}


@pytest.mark.parametrize(("config", "width", "is_fused"), **cases(SCHEMES))
def test_torchao(config, width, is_fused):
    program = torchao(perceptron(), config, wave(1, 3, 256), ({1: Dim("length", max=8)},))
    assert len(check(program, "none", (wave(1, 1, 256),)).file) < 1.6 * 2 * 256 * 256
    lowered = check(program, "xnnpack", (wave(1, 8, 256),), (wave(1, 1, 256),))
    assert 0.85 * len(lowered.file) < lowered.plan["constant_bytes"] < width * 2 * 256 * 256
    assert (outside(lowered) == []) == is_fused


@pytest.mark.parametrize("scheme", ["8da4w", "zero points, weights only"])
@pytest.mark.parametrize(("dtype", "casts"), [(torch.float16, 0), (torch.bfloat16, 2)])
def test_four_bits_in_a_narrow_float(scheme, dtype, casts):
    config, width, _ = SCHEMES[scheme]
    lowered = check(
        torchao(perceptron().to(dtype), config, wave(1, 3, 256, dtype=dtype)), "xnnpack"
    )
    assert outside(lowered) == ["_to_copy"] * casts
    assert len(lowered.file) < width * 2 * 256 * 256


@pytest.mark.parametrize("mapping", [ao.MappingType.SYMMETRIC, ao.MappingType.ASYMMETRIC])
def test_weights_alone_in_groups_leave_the_input_precise(mapping):
    """One large feature would take all 8 bits of its token. The scales need no rounding."""
    layer = nn.Linear(256, 64)
    layer.weight.data[:, 0] = 0
    x = wave(2, 3, 256)
    x[..., 0] = 100
    x[1, 1, 7] = torch.nan
    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), mapping, torch.bfloat16)
    shapes = ({0: Dim("batch", max=4), 1: Dim("length", max=8)},)
    program = torchao(layers(layer), config, x, shapes)
    lowered = device.lower(program, "--delegate", "xnnpack")
    assert len(lowered.file) < 1.5 * 64 * 256
    ((actual,),) = device.run(lowered, [("forward", (x,))])
    torch.testing.assert_close(actual, program.module()(x), rtol=0, atol=0.01, equal_nan=True)


EMBEDDINGS = {
    "4 bits": (torch.int4, ao.PerGroup(32), ao.MappingType.SYMMETRIC, 0.7),
    "4 bits with zero points": (torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC, 0.7),
    "8 bits": (torch.int8, ao.PerAxis(0), ao.MappingType.SYMMETRIC, 1.1),
}


@pytest.mark.parametrize("delegate", DELEGATES)
@pytest.mark.parametrize(("dtype", "granularity", "mapping", "width"), **cases(EMBEDDINGS))
def test_an_embedding_unpacks_only_its_rows(dtype, granularity, mapping, width, delegate):
    config = ao.IntxWeightOnlyConfig(dtype, granularity, mapping)
    tokens = torch.tensor([[3, 1999, 0]])
    shapes = ({1: Dim("length", max=4)},)
    program = torchao(layers(nn.Embedding(2000, 128)), config, tokens, shapes, nn.Embedding)
    lowered = check(program, delegate, (tokens[:, :1],), share=1e-6)
    assert len(lowered.file) < width * 2000 * 128
    assert lowered.plan["arena_bytes"] < 16384


def through(x, scale, zero_point, least=-128, most=127, dtype=torch.int8, read_as=None):
    levels = OPS.quantize_per_tensor(x, scale, zero_point, least, most, dtype)
    return OPS.dequantize_per_tensor(levels, read_as or scale, zero_point, least, most, dtype)


UNFUSED = {
    "a narrower range": lambda x: through(through(x, 0.05, 0, -16, 15).relu(), 0.05, 0),
    "unsigned": lambda x: through(x * 2, 0.05, 128, 0, 255, torch.uint8) + 1,
    "read with another scale": lambda x: through(x * 2, 0.05, 3, read_as=0.2) + 1,
    "rescaled by a view": lambda x: through(through(x, 0.05, 3).mT, 0.02, -7),
    "rescaled by a clamp": lambda x: through(through(x, 0.05, 3).relu(), 0.02, -128),
    "scales far apart": lambda x: through(through(x, 0.03, 0) + through(x, 1e-6, 0), 0.03, 0),
    "a sum that is used as it is": lambda x: (y := through(x, 0.03, 0) * 2) + through(y, 0.5, 0),
    "integer arithmetic": lambda x: OPS.quantize_per_tensor(x, 0.3, 5, -128, 127, torch.int8) * 2,
}


@pytest.mark.parametrize("function", **cases(UNFUSED))
def test_what_must_not_be_fused(function):
    check(device.export(function, (wave(32, 32),)), "xnnpack", share=0.02)


def test_a_convolution_of_floats_with_quantized_weights():
    def function(m, x):
        weight = OPS.dequantize_per_channel(m.weight, m.scales, None, 0, -127, 127, torch.int8)
        return nn.functional.conv2d(x, weight)

    model = Module(function, weight=(wave(4, 3, 3, 3) * 40).char(), scales=wave(4).abs() / 100)
    program = device.export(model, (wave(2, 3, 12, 12),))
    assert outside(check(program, "xnnpack", share=1e-5)) == []

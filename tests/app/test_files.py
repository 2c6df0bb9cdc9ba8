"""What differs between Python on x86 and an app, or between processors."""

import copy

import device
import pytest
import test_kernel_faults
import test_operators
import test_quantized
import torch
from app import PROCESSORS, App, CallError, Output
from delegated import Module, cases, layers, wave
from executorch.exir.passes import _quant_patterns_and_replacements  # noqa: F401  (its operators)
from torch import nn
from torch.export import Dim
from torch.nn import functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(apps, program, *others, delegate="xnnpack", share=1e-4, processors=PROCESSORS):
    """Calls the program twice, and then on `others`. Errors count against the largest element."""
    lowered = device.lower(program, "--delegate", delegate)
    calls = [program.example_inputs[0]] * 2 + list(others)
    results = device.expected_results(program, lowered, calls)
    for processor in processors:
        apps[processor].load(lowered.file)
        for inputs, expected in zip(calls, results):
            for ours, theirs in zip(apps[processor].call(*inputs), expected, strict=True):
                largest = theirs.nan_to_num(0, 0, 0).abs().max().item() if theirs.numel() else 0
                torch.testing.assert_close(
                    ours,
                    theirs,
                    rtol=0,
                    atol=share * largest * theirs.is_floating_point(),
                    equal_nan=True,
                    msg=lambda text, processor=processor: f"On {processor}: {text}",
                )


def all_of(functions, x, **parts):
    model = Module(lambda m, x: [each(x) for each in [*functions, *m.children()]], **parts)
    return device.export(model, (x,))


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
@pytest.mark.parametrize(
    ("dtype", "share"), [(torch.float32, 1e-4), (torch.float16, 4e-3)], ids=str
)
def test_every_operator_of_the_delegate(apps, dtype, share, delegate):
    parts = {name: make().to(dtype) for name, make in test_operators.LAYERS.items()}
    program = all_of(test_operators.ALL.values(), test_operators.image(dtype), **parts)
    check(apps, program, delegate=delegate, share=share)


def test_pools_pass_on_nan(apps):
    check(apps, all_of(test_kernel_faults.POOLS.values(), test_kernel_faults.speckled()))


def test_float16_is_summed_in_float32(apps):
    parts = {"linear": nn.Linear(4096, 8), "conv": nn.Conv1d(4096, 8, 1)}
    parts = {name: layer.half() for name, layer in parts.items()}
    for layer in parts.values():
        layer.weight.data.abs_()
    model = Module(lambda m, x: (m.linear(x), m.conv(x.mT), x @ x.mT), **parts)
    check(apps, device.export(model, (wave(1, 4, 4096).abs().half() / 4,)), share=1e-3)


QUANTIZED = {
    "static": lambda: test_quantized.pt2e(
        test_quantized.network(), wave(2, 3, 12, 12), is_per_channel=True
    ),
    "dynamic": lambda: test_quantized.pt2e(
        test_quantized.perceptron(), wave(2, 3, 256), is_per_channel=True, is_dynamic=True
    ),
    **{
        name: lambda config=config: test_quantized.torchao(
            test_quantized.perceptron(), config, wave(1, 3, 256)
        )
        for name, (config, _, is_fused) in test_quantized.SCHEMES.items()
        if is_fused
    },
}


@pytest.mark.parametrize("make", **cases(QUANTIZED))
def test_quantized_layers(apps, make):
    program = make()
    (x,) = program.example_inputs[0]
    check(apps, program, (x * 0,), (x * 0 + 0.9,), (x * 1e6,), share=0.04)


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_quantizing_huge_numbers(apps, delegate):
    program = all_of(test_kernel_faults.QUANTIZERS.values(), test_kernel_faults.with_huge_numbers())
    check(apps, program, delegate=delegate, share=1e-6)


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_a_cache_lasts_from_call_to_call(apps, delegate):
    def step(m, x, position):
        m.cache.index_copy_(1, position, m.linear(x))
        return functional.scaled_dot_product_attention(x, m.cache, m.cache)

    model = Module(step, linear=nn.Linear(32, 32), cache=torch.zeros(2, 16, 32))
    first, *others = [(wave(2, 1, 32) * (i + 1) / 4, torch.tensor([i])) for i in range(4)]
    check(apps, device.export(model, first), *others, delegate=delegate)


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_outputs_are_handed_on_in_another_order(apps, delegate):
    model = Module(lambda m, x, h: (m.cell(x, h), x.tanh() + h), cell=nn.GRUCell(32, 32))
    expected = [wave(16, 32), wave(16, 32).cos()]
    app = apps["native"]
    app.load(device.lower(device.export(model, tuple(expected)), "--delegate", delegate).file)
    inputs = copy.deepcopy(expected)
    for _ in range(3):
        expected = list(model(*expected))
        torch.testing.assert_close(app.call(*inputs), expected, rtol=1e-4, atol=1e-4)
        inputs, expected = [Output(1), Output(0)], expected[::-1]


@pytest.mark.parametrize("name", ["embedding_byte", "embedding_4bit"])
def test_a_quantized_embedding_checks_its_indexes(apps, name):
    def function(m, tokens):
        return getattr(torch.ops.quantized_decomposed, name)(m.table, m.scales, None, -8, 7, tokens)

    model = Module(function, table=(wave(10, 8).abs() * 2).byte(), scales=wave(10).abs())
    tokens = torch.tensor([3, 9])
    app = apps["native"]
    app.load(device.lower(device.export(model, (tokens,))).file)
    for bad in (tokens + 1, -tokens):
        with pytest.raises(CallError):
            app.call(bad)
    torch.testing.assert_close(app.call(tokens), [model(tokens)])


def test_a_batch_of_no_images(apps):
    model = layers(
        nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(128, 4))
    )
    x = wave(4, 3, 10, 10)
    check(apps, device.export(model, (x,), ({0: Dim("batch", max=4)},)), (x[:0],), (x[:1],))


def test_a_product_over_nothing_fails_and_the_next_call_is_right(apps):
    x = wave(24, 32)
    program = device.export(lambda x: x.mT @ x, (x,), ({0: Dim("rows", max=24)},))
    app = apps["native"]
    app.load(device.lower(program, "--delegate", "xnnpack").file)
    app.call(x * 2)
    with pytest.raises(CallError):
        app.call(x[:0])
    torch.testing.assert_close(app.call(x), [x.mT @ x], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_the_weight_cache_frees_what_a_file_loaded(dtype):
    """The first layer runs twice, so it is shared. The cache lasts while any file uses it."""
    twice = nn.Linear(16, 16)
    stack = nn.Sequential(twice, twice, nn.Conv1d(256, 256, 4), nn.Flatten(), nn.Linear(3328, 64))
    x = wave(1, 256, 16, dtype=dtype)
    file = device.lower(device.export(layers(stack.to(dtype)), (x,)), "--delegate", "xnnpack").file
    heaps = []
    with App("native", "--weight-cache") as app:
        app.load(file)
        app.call(x)
        app.keep()
        for _ in range(4):
            app.load(file)
            app.call(x)
            heaps.append(app.heap_bytes())
    assert heaps[-1] - heaps[0] < len(file) / 10


def test_weights_of_bfloat16_large_depthwise_filters_and_wide_norms(apps):
    parts = {
        "linear": nn.Linear(128, 64).bfloat16().float(),
        "convolution": nn.Conv2d(16, 32, 3).bfloat16().float(),
        "depthwise": nn.Conv2d(16, 16, 7, padding=1, groups=16),
        "norm": nn.LayerNorm(128),
    }
    check(apps, all_of([], wave(1, 16, 6, 128), **parts))


@pytest.mark.parametrize("mapping", ["SYMMETRIC", "ASYMMETRIC"])
def test_weights_alone_in_groups_leave_the_input_precise(apps, mapping):
    """With the input in 8 bits, the error would be far beyond the bound."""
    ao = test_quantized.ao
    layer = nn.Linear(256, 64)
    layer.weight.data[:, 0] = 0
    x = wave(5, 256)
    x[:, 0] = 100
    config = ao.IntxWeightOnlyConfig(
        torch.int4, ao.PerGroup(32), ao.MappingType[mapping], torch.bfloat16
    )
    check(apps, test_quantized.torchao(layers(layer), config, x), share=2e-3)

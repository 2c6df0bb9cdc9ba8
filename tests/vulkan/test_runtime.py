"""Our files on ExecuTorch's Vulkan runtime. `make test-vulkan` names its library."""

import ctypes
import os
import random

import pytest
import torch
from device import Module, expected_results, export, run, wave
from quantized_cases import (
    QUANTIZED_CASES,
    export_llama,
    linear,
    llama,
    llama_in_four_bits,
    quantized,
    tied,
)
from torch import nn
from torch.export import Dim
from torch.nn import functional as f
from vulkan_cases import (
    CACHE_WRITES,
    CASES,
    MORE_CASES,
    Case,
    cache_writer,
    declined_between_partitions,
    decoder,
    full_hd,
    lower_to_vulkan,
)

ctypes.CDLL(None).dlopen(os.environ["EXECUTORCH_LIBRARIES"].encode(), os.RTLD_LAZY)


def assert_right(program, calls, names=None, flags=(), atol=3e-5):
    lowered = lower_to_vulkan(program, *flags)
    actual = run(lowered, [("forward", call) for call in calls])
    wrong = {}
    for results, expected in zip(actual, expected_results(program, lowered, calls), strict=True):
        for name, *pair in zip(names or range(len(results)), results, expected, strict=True):
            try:
                torch.testing.assert_close(*pair, rtol=1e-4, atol=atol)
            except AssertionError as error:
                wrong[name] = " ".join(str(error).split())
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    return lowered


def assert_case_right(case):
    calls = [case.inputs, *case.others, case.inputs]
    if case.others:  # the first call is the one in which nothing is resized
        calls.insert(0, case.others[0])
    return assert_right(case.export(), calls, case.functions)


def reasons(lowered):
    return [remark["message"] for remark in lowered.remarks("partition")]


@pytest.mark.parametrize("name", CASES | MORE_CASES | QUANTIZED_CASES)
def test_operators(name):
    lowered = assert_case_right((CASES | MORE_CASES | QUANTIZED_CASES)[name]())
    assert reasons(lowered) == []


def random_window(rng):
    """A convolution or a pool, with any arguments that PyTorch takes."""

    def pair(*choices):
        return (
            (rng.choice(choices),) * 2 if rng.random() < 0.6 else tuple(rng.choices(choices, k=2))
        )

    kernel, stride, dilation = pair(1, 2, 3, 3, 5), pair(1, 2, 3), pair(1, 1, 2)
    padding = tuple(rng.randint(0, size // 2) for size in kernel)
    groups, outputs = rng.choice([(1, 5), (1, 132), (2, 8), (2, 6), (8, 8), (8, 8), (8, 16)])
    bias, ceil, counts = (rng.random() < 0.5 for _ in range(3))
    wide_padding = pair(0, 1, 3)
    module = rng.choice(
        [
            nn.Conv2d(8, outputs, kernel, stride, padding, dilation, groups, bias),
            nn.Conv2d(8, outputs, kernel, stride, wide_padding, dilation, groups, bias),
            nn.ConvTranspose2d(8, 5, kernel, stride, padding, min(stride) - 1, bias=bias),
            nn.MaxPool2d(kernel, stride, padding, dilation, ceil_mode=ceil),
            nn.AvgPool2d(kernel, stride, padding, ceil, counts, rng.choice([None, None, 3])),
        ]
    )
    return nn.Sequential(module, nn.Hardtanh(-1, 2)) if rng.random() < 0.3 else module


@pytest.mark.parametrize("seed", range(6))
def test_random_windows(seed):
    rng = random.Random(seed)
    windows = {repr(window): window for window in (random_window(rng) for _ in range(30))}
    batch = 1 + seed % 2
    case = Case(windows, (wave(batch, 8, 20, 19),))
    if seed >= 4:
        case.shapes = ({2: Dim.AUTO, 3: Dim.AUTO},)
        # Guards on `ceil_mode` fix a size's remainder by each stride.
        case.others = [(wave(batch, 8, 14, 13),)]
    assert_case_right(case)


def assert_decodes_on_the_device(program, **options):
    steps = [([1, 2, 3], 0), ([4], 3), ([5], 4), ([6, 7, 8, 9, 1], 5), ([2], 10), ([3] * 15, 0)]
    calls = [(torch.tensor([tokens]), torch.tensor([start])) for tokens, start in steps]
    lowered = assert_right(program, calls, **options)
    assert (len(lowered.plan["partitions"]), lowered.plan["state_bytes"]) == (1, 0)
    assert reasons(lowered) == []


def test_decoding_keeps_its_cache_on_the_device():
    assert_decodes_on_the_device(decoder())


@pytest.mark.parametrize(("rounds_inputs", "atol"), [(False, 3e-5), (True, 0.3)])
def test_a_4_bit_llama(rounds_inputs, atol):
    """Its logits reach 60. The device does not round the inputs of a layer."""
    assert_decodes_on_the_device(llama_in_four_bits(rounds_inputs=rounds_inputs), atol=atol)


@pytest.mark.parametrize(("scheme", "atol"), [("int8", 0.3), ("int4", 1.5)])
def test_the_option_quantize(scheme, atol):
    """Against the model in floats."""
    assert_decodes_on_the_device(export_llama(llama()), flags=("--quantize", scheme), atol=atol)


@pytest.mark.parametrize("token", [-1, 20])
def test_a_token_outside_a_quantized_table_is_an_error(token):
    lowered = lower_to_vulkan(export(quantized(f.embedding, 20, 32, 4), (torch.tensor([1]),)))
    with pytest.raises(AssertionError, match="failed with error"):
        run(lowered, [("forward", (torch.tensor([token]),))])


def test_quantized_weights_too_long_for_a_texture():
    assert reasons(assert_case_right(Case({"wide": linear(65540, 8, 8)}, (wave(2, 8),)))) == []


def test_quantized_layers_that_the_host_runs():
    functions = {
        "zero points": quantized(
            lambda x, w: f.linear(x * wave(3, 1), w), 8, 2, 4, has_zero_points=True
        ),
        "half a word": quantized(tied, 8, 6, 8),
    }
    assert reasons(assert_case_right(Case(functions, (torch.tensor([7, 0]),)))) != []


@pytest.mark.parametrize("sizes", CACHE_WRITES, ids=str)
def test_a_cache_update_leaves_other_rows_alone(sizes):
    rows, *head = sizes
    counts = [rows] * 3 if isinstance(rows, int) else [2, 66, 1, 64, 7, 1]
    calls = [
        (wave(1, count, *head) + i, torch.tensor([(0, 70 - count, 2)[i % 3]]))
        for i, count in enumerate(counts)
    ]
    assert reasons(assert_right(cache_writer(*sizes), calls)) == []


def test_a_full_hd_frame():
    inputs = (wave(1, 3, 1080, 1920).abs() + 1,)
    assert reasons(assert_right(export(full_hd(), inputs), [inputs])) == []


def test_a_full_hd_frame_of_one_channel():
    assert (
        reasons(assert_case_right(Case({"gray": nn.Conv2d(1, 1, 1)}, (wave(1, 1, 1080, 1920),))))
        == []
    )


def test_moves_of_large_images():
    functions = {
        "slice": lambda x: x[1:, 3:] * 2,
        "cat": lambda x: torch.cat([x[2:], -x[:2]]) * x[:1],
        "pad": lambda x: f.pad(x, (1, 2, 3, 0), value=2.0) + 1,
        "small slice": lambda x: (x + 1)[:, :5, ::7].exp(),
        "softmax": lambda x: x[:, :1000, :8].softmax(0),
        "pool": lambda x: f.max_pool2d(x[:3, :500], 1),
    }
    assert reasons(assert_case_right(Case(functions, (wave(5, 1026, 1026),)))) == []


def test_a_size_of_zero_is_an_error():
    shapes = ({0: Dim("rows", max=8)},)
    program = export(lambda x: f.pad(x * 2, (0, 0, 1, 1)), (wave(4, 6),), shapes)
    with pytest.raises(AssertionError, match="failed with error"):
        run(lower_to_vulkan(program), [("forward", (wave(0, 6),))])


def test_a_large_output_of_dynamic_size():
    model = Module(lambda m, x: m.head(x), head=nn.Linear(4, 50000))
    program = export(model, (wave(3, 4),), ({0: Dim("rows", max=128)},))
    assert reasons(assert_right(program, [(wave(3, 4),), (wave(128, 4),), (wave(1, 4),)])) == []


def test_booleans_as_state_and_between_partitions():
    def step(m, x):
        m.seen.logical_or_(x > 1)
        is_positive = x > 0
        return torch.where(is_positive & m.seen, x.atan(), is_positive.cumsum(0))

    calls = [(wave(6),), (-wave(6),), (wave(6),)]
    assert_right(export(Module(step, seen=wave(6) < -2), calls[0]), calls)


def test_a_weight_that_the_host_reads_too():
    model = Module(lambda m, x: torch.atan2(m.w, f.linear(x, m.w)), w=wave(16, 16))
    assert_right(export(model, (wave(1, 16),)), [(wave(1, 16),)])


def test_state_on_the_device_is_assigned_all_at_once():
    def step(m, x, position):
        old = m.first.clone()
        m.first.copy_(m.second * 2)
        m.second.copy_(old + x)
        m.deep.mul_(x)
        m.cache.index_copy_(0, position, x[None])
        return old * 1.5, m.cache * m.deep.sum()

    buffers = {
        "first": wave(3),
        "second": -wave(3),
        "deep": wave(1, 2, 1, 2, 3),
        "cache": wave(4, 3),
    }
    calls = [(wave(3) / 3 + i / 8, torch.tensor([i])) for i in range(4)]
    lowered = assert_right(export(Module(step, **buffers), calls[0]), calls)
    assert lowered.plan["state_bytes"] == 0


def test_state_that_the_host_reads_stays_there():
    def step(m, x):
        m.kept.add_(x)
        m.shared.add_(m.kept)
        return m.shared.atan()

    program = export(Module(step, kept=wave(3), shared=wave(3)), (wave(3),))
    assert_right(program, [(wave(3),)] * 3)


def test_wide_integers_are_not_narrowed():
    def function(n, x):
        return n + 1, n.t().float() * x, n > 5, (x.argmax(0) + 2**31) * 4, (x * 1e12).long()

    inputs = (torch.tensor([[2**40, -(2**33)], [3, 2**32]]), wave(2, 2).round())
    lowered = assert_right(export(function, inputs), [inputs])
    assert any("may not fit" in reason for reason in reasons(lowered))


def test_a_call_that_nothing_takes_is_decomposed():
    assert_right(declined_between_partitions(), [(wave(1, 2, 7, 9),)])


@pytest.mark.parametrize(
    ("sizes", "kernels"), [((2, 65536), []), ((300000, 3), []), ((2, 65537), ["sum", "_to_copy"])]
)
def test_limits_of_sums(sizes, kernels):
    inputs = (wave(*sizes).abs().round(),)
    assert assert_right(export(lambda x: x.sum(1), inputs), [inputs]).kernels == kernels


def test_limits_of_textures():
    model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.ReLU(), nn.Linear(2998, 2))
    inputs = (wave(1, 1, 3000),)
    lowered = assert_right(export(Module(lambda m, x: m.net(x), net=model), inputs), [inputs])
    assert lowered.kernels == ["convolution"]


def test_partitions_pass_sizes_and_tensors_to_each_other():
    def function(x):
        y = f.max_pool2d(x * 2, 2).flatten(1)
        return (y.atan() + y).view(x.size(0), 4, -1).cumsum(1) / y.size(1)

    shapes = ({0: Dim("batch", max=5), 2: 2 * Dim("half", min=2, max=8)},)
    calls = [(wave(2, 4, 6, 4),), (wave(5, 4, 16, 4),), (wave(3, 4, 4, 4),)]
    assert_right(export(function, calls[0], shapes), calls)

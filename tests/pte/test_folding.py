"""Constants that are computed at compile time have the values that PyTorch gives them."""

import pytest
import torch
from device import Module, check, wave
from torch import nn

FORMULAS = {
    "functions": lambda t: t.sin() + t.cos() * t.tanh() - t.exp().log1p() + t.erf() * t.sigmoid(),
    "roots": lambda t: t.abs().sqrt() + t.square().add(1).rsqrt() / t.reciprocal() + t.expm1(),
    "rounding": lambda t: t.floor() + t.ceil() * t.trunc() - (t * 4).round().relu(),
    "extremes": lambda t: torch.maximum(t, t[0]).clamp(max=2) + torch.minimum(t, -t).clamp(-1),
    "choices": lambda t: torch.where((t > 0.1) & ~(t >= 2) | (t == t[0, 0]), t, -t) + (t != 0),
    "integers": lambda t: ((t.long() * 7 - 3) ** 2 ^ 5).to(torch.int8).short().float(),
    "halves": lambda t: (t * 3e4).half().float() + (t * 1e-6).half() + t.bfloat16(),
    "views": lambda t: t.t()[1:, ::2].reshape(-1).unfold(0, 2, 1).view(torch.int32).float(),
    "joins": lambda t: torch.cat([t, -t[1:3]]).slice_scatter(t[:2], 0, 1, 3),
    "lookups": lambda t: (
        t[torch.tensor([[-1, 0]]), torch.arange(2)] + t.index_select(1, torch.arange(2))
    ),
    "sums": lambda t: t.sum(0) + t.mean(1, keepdim=True) + t @ t.t() @ t,
    "ranges": lambda t: torch.arange(0.5, 2, 0.25) * torch.full((4, 1), 2.5) + torch.arange(6),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_of_constants_leaves_no_kernel(name):
    model = Module(lambda m, x: x * FORMULAS[name](m.table), table=wave(4, 6))
    assert check(model, (wave(1),)).kernels == ["mul"]


def test_a_product_with_one_goes_unless_it_converts():
    assert check(lambda x, n: ((x * 1.0).sin(), n * 1.0), (wave(2), torch.arange(2))).kernels == [
        "sin",
        "mul",
    ]


def test_every_half_and_its_neighbours_convert_exactly():
    halves = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.float16)
    between = halves.float() * (1 + 2.0**-11)

    def model(m, x):
        return (
            m.halves.float() * x,
            m.between.half() * x.half(),
            m.between.bfloat16() * x.bfloat16(),
        )

    lowered = check(Module(model, halves=halves, between=between), (torch.ones(1),), rtol=0, atol=0)
    assert lowered.kernels.count("_to_copy") == 2


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_batch_norm_and_weight_norm_go_into_a_large_convolution(kind):
    conv, norm = nn.utils.parametrizations.weight_norm(kind(48, 64, 3)), nn.BatchNorm2d(64)
    norm.running_mean, norm.running_var = wave(64), wave(64).abs() + 0.5
    norm.weight.data, norm.bias.data = wave(64) + 4, -wave(64)
    model = Module(lambda m, x: m.norm(m.conv(x)), conv=conv, norm=norm)
    assert check(model, (wave(1, 48, 4, 4),), rtol=1e-4, atol=1e-3).kernels == ["convolution"]


def test_batch_norm_stays_where_the_convolution_has_another_user():
    def model(m, x):
        y = m.conv(x)
        return m.norm(y) + y

    lowered = check(
        Module(model, conv=nn.Conv2d(2, 3, 1), norm=nn.BatchNorm2d(3)), (wave(1, 2, 2, 2),)
    )
    assert lowered.kernels.count("convolution") == 1 and len(lowered.kernels) == 3


def test_what_would_make_the_file_larger_is_not_folded():
    model = Module(lambda m, x: (m.row[:, None] * m.row * x).sum(0), row=wave(512))
    lowered = check(model, (wave(1),), rtol=1e-3, atol=1e-2)
    assert len(lowered.file) < 8192 and lowered.remarks("fold-constants")[0]["code"] == "grows"


def test_equal_constants_are_stored_once_and_ones_that_differ_late_are_not():
    late = wave(2**15)
    late[-1] += 1
    model = Module(lambda m, x: (x * m.a, x + m.b, x - m.c), a=wave(2**15), b=wave(2**15), c=late)
    assert check(model, (wave(1),)).plan["constant_bytes"] == 2 * 2**17

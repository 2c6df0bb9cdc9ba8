"""ExecuTorch does not promise that a kernel's result may overwrite an operand. For each kernel
whose rule says so, this shows it: the plan overwrites the operand, and the result is right."""

import pytest
import torch
import torch.nn.functional as F
from device import check, wave

SIDE = 33  # no multiple of a vector's length
UNARY = """acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal
rsqrt sigmoid sin sinh sqrt tan tanh sign abs neg relu ceil floor round trunc""".split()
BINARY = "add sub mul div atan2 maximum minimum pow fmod remainder".split()
WITH_NUMBER = "add sub mul div pow fmod".split()
BITWISE = "bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor eq ne lt le gt ge"


def rows():
    return torch.arange(0, SIDE, 4)


OF_FLOATS = [
    *(getattr(torch, name) for name in UNARY),
    *(lambda x, name=name: getattr(torch, name)(x, 1.5) for name in WITH_NUMBER),
    *(F.elu, F.gelu, F.leaky_relu, F.hardtanh),
    lambda x: x.clamp(-1, 1),
    lambda x: x.masked_fill(torch.arange(SIDE) > 4, 2),
    lambda x: torch.where(torch.arange(SIDE) > 4, x, torch.ones(())),
    *(
        lambda x, f=f, d=d: f(x, d)
        for f in (F.softmax, F.log_softmax, torch.cumsum)
        for d in (0, 1)
    ),
    lambda x: F.layer_norm(x, [SIDE]),
    lambda x: F.batch_norm(x, torch.ones(SIDE), torch.ones(SIDE) * 2),
    lambda x: x.index_put((rows(),), torch.ones(()), accumulate=True),
    lambda x: x.index_copy(1, rows(), torch.ones(SIDE, 9)),
    lambda x: x.scatter(0, rows()[None], 5.0),
    lambda x: x.scatter(0, rows()[None], torch.ones(1, 9)),
    lambda x: x.scatter_add(0, rows()[None], torch.ones(1, 9)),
    lambda x: x.slice_scatter(torch.ones(SIDE, 2), 1, 3, 5),
    lambda x: x.select_scatter(torch.ones(SIDE), 1, 3),
]


def check_each_in_place(functions, inputs, **tolerance):
    """Each function gets inputs of its own, which die there. An output may not lie in an input,
    so each result is copied once more."""

    def model(*given):
        count = len(inputs)
        return [f(*given[i * count : (i + 1) * count]).flip(0) for i, f in enumerate(functions)]

    copies = tuple(x.clone() for _ in functions for x in inputs)
    passes = check(model, copies, **tolerance).diagnostics["passes"]
    counters = next(p["counters"] for p in passes if p["name"] == "reinplace")
    assert counters["overwritten"] >= len(functions)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_kernels_of_one_tensor(dtype):
    functions = OF_FLOATS if dtype == torch.float32 else OF_FLOATS[: len(UNARY) + 11]
    share = max(8 * torch.finfo(dtype).eps, 1e-5)
    check_each_in_place(functions, [wave(SIDE, SIDE, dtype=dtype)], rtol=share, atol=10 * share)


@pytest.mark.parametrize("partner", [(SIDE, SIDE), (SIDE,), (SIDE, 1), ()])
@pytest.mark.parametrize("side", [1, -1])
def test_kernels_of_two_tensors(partner, side):
    inputs = [wave(SIDE, SIDE), wave(*partner).abs() + 1][::side]
    check_each_in_place([getattr(torch, name) for name in BINARY], inputs, rtol=1e-4, atol=1e-4)
    masks = [x > 1.5 for x in inputs]
    check_each_in_place([getattr(torch, name) for name in BITWISE.split()], masks)

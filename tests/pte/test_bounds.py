"""Sizes for which the export states no maximum, though one follows from the program."""

import pytest
import torch
import torch.nn.functional as F
from device import check, wave
from test_values import each, outcomes
from torch.export import Dim


@pytest.mark.parametrize(
    "model",
    [
        lambda x, counts: [piece * 2 for piece in x.split(counts.tolist())],
        lambda x, counts: [piece.sum(0) for piece in x.tensor_split(counts[:2].tolist())],
        lambda x, counts: x[counts[0].item() : counts[2].item()] + 1,
        lambda x, counts: x.narrow(0, counts[0].item(), counts[1].item()) + 1,
    ],
)
def test_slices_by_counts(model):
    counts = [(3, 3, 4), (0, 10, 0), (1, 0, 4)]
    calls = [(wave(sum(row), 3), torch.tensor(row)) for row in counts]
    check(model, calls[0], shapes=({0: Dim.AUTO}, None), others=calls)


def test_counts_that_do_not_add_up_fail_the_call():
    x = wave(10, 3)
    calls = [(x, torch.tensor(row)) for row in [(4, 6), (4, 5), (11, -1), (400, 6)]]
    model = each(lambda x, counts: x.split(counts.tolist())[0] * 2, lambda x, _: x + 1)
    found = outcomes(model, calls[0], calls, ({0: Dim.AUTO}, None))
    assert [results is None for results in found] == [False, True, True, True]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_a_fractional_scale_factor(mode):
    def model(x):
        scaled = [F.interpolate(x, scale_factor=s, mode=mode) + 1 for s in (0.3, 0.5, 1.1, 2.1)]
        return *scaled, F.interpolate(x, scale_factor=0.7, mode=mode, recompute_scale_factor=True)

    sizes = {2: Dim.DYNAMIC(max=150), 3: Dim.DYNAMIC(max=150)}
    calls = [(wave(1, 2, *plane),) for plane in [(20, 22), (7, 9), (8, 150), (150, 31)]]
    check(model, calls[0], shapes=(sizes,), others=calls[1:], rtol=1e-3, atol=1e-3)


def test_sizes_that_are_rounded_floats():
    def model(x):
        count = x.shape[0]
        return x.new_ones(torch.sym_int(count / 3)), x.new_ones(
            torch.sym_int(count * 2.7), torch.sym_int(count * 0.9)
        )

    check(model, (wave(9),), shapes=({0: Dim.DYNAMIC(max=30)},), others=[(wave(30),), (wave(10),)])

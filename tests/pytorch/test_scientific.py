"""The decompositions of passes/decompose/scientific, on what OpInfo's samples leave out."""

import itertools

import pytest
import scientific_programs
import torch
from catalog import Function, programs_in
from core_comparison import assert_same_results, decompose
from execution import Strided

PROGRAMS = programs_in(scientific_programs)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(url, name):
    exported = PROGRAMS[name].export()
    decomposed = decompose(url, exported, "target=functional")
    assert (decomposed.outside_core(), decomposed.remarks) == (set(), [])
    calls = [exported.example_inputs[0], *PROGRAMS[name].other_arguments()]
    assert_same_results(exported, decomposed, calls, [Strided])


def test_cumulative_reductions_up_to_the_maximum_size(url):
    def reductions(x):
        return x.cumprod(1), x.logcumsumexp(1), *x.cummax(1), *x.cummin(1)

    shapes = (({1: torch.export.Dim("length", max=9)},),)
    exported = torch.export.export(
        Function(reductions), (torch.randn(2, 5),), dynamic_shapes=shapes
    )
    decomposed = decompose(url, exported)
    assert decomposed.outside_core() == set()
    assert_same_results(exported, decomposed, [(torch.randn(2, n),) for n in (0, 1, 2, 8, 9)])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_shifts_by_every_count(url, dtype):
    limits = torch.iinfo(dtype)
    values = torch.tensor([limits.min, limits.min + 1, 0, 1, 5, limits.max], dtype=dtype)[:, None]
    counts = torch.arange(-2, limits.bits + 2).to(dtype)
    constants = (0, 3, limits.bits - 2, limits.bits - 1, limits.bits)

    def shifts(x, n):
        operators = torch.bitwise_left_shift, torch.bitwise_right_shift
        return [shift(x, by) for shift, by in itertools.product(operators, (n, *constants))]

    exported = torch.export.export(Function(shifts), (values, counts))
    decomposed = decompose(url, exported)
    assert decomposed.outside_core() == set()
    assert_same_results(exported, decomposed, [(values, counts)])

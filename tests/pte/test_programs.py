"""Whole programs on the runtime: our models, random programs of views and writes, and OpInfo's
samples. `RANDOM_PROGRAMS=0-2000` tries more seeds."""

import os
import random

import device
import pytest
import random_programs
import sweep
import torch
import torch.nn.functional as F
from catalog import SIZES, is_accepted, programs_in
from programs import models
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "0-60").split("-")))
PADDINGS = ["constant", "reflect", "replicate"]
# The runtime has no kernel for batch norm in training on an empty tensor.
REFUSED_SAMPLES = {"nn.functional.batch_norm": 1}
OPTIONAL_PASSES = ["fold-constants", "free-views", "reinplace", "cat-in-place", "update-state"]


def passes_guards(program, arguments):
    """`module()` leaves the recorded guards out under any path that has "executorch" in it."""
    names = SYMPY_INTERP | {"L": {"arguments": arguments}}
    return all(eval(code, names) for code in program._guards_code) and is_accepted(
        program, arguments
    )


def check(definition, *flags):
    """At the example's sizes, twice, and at smaller ones, for which memory is planned too."""
    program = definition.export()
    lowered = device.lower(program, *flags)
    calls = [definition.arguments(SIZES[0]) for _ in range(2)]
    calls += [other for other in definition.other_arguments()[:1] if passes_guards(program, other)]
    expected = device.expected_results(program, lowered, calls)
    actual = device.run(lowered, [("forward", call) for call in calls])
    torch.testing.assert_close(actual, expected, equal_nan=True, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", programs_in(models))
def test_model(name):
    check(programs_in(models)[name])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    definition, source = random_programs.generate(seed)
    print(source)
    skipped = random.Random(seed).sample(OPTIONAL_PASSES, seed % 3)
    check(definition, "--skip", ",".join(skipped))


@pytest.mark.parametrize("name", sweep.OPERATORS)
def test_kernel(name):
    """A call may be refused in an unusual dtype, but not in the usual one."""
    usual = torch.int64 if name.startswith("bitwise_") else torch.float32
    assert list(sweep.samples_of(sweep.operator(name), usual))
    found = sweep.sweep(name, usual)
    assert [verdict for verdict, _ in found] == ["refused"] * REFUSED_SAMPLES.get(name, 0), found

    other = random.Random(name).choice([dtype for dtype in sweep.DTYPES if dtype != usual])
    if name == "nn.functional.grid_sample":
        other = torch.float64  # in float16, PyTorch's own result is too coarse to compare with
    assert not [text for verdict, text in sweep.sweep(name, other) if verdict == "wrong"]


def test_kernels_that_differ_from_pytorch_are_avoided():
    large = torch.tensor([2**62 + 1, -(2**62) - 3, 7, -7, 0])
    small = torch.tensor([3, 5, -2, 2, -3])

    def model(a, b, x, image):
        return (
            (a % b, a % 4, a.fmod(b), a.div(b, rounding_mode="trunc"), b**31, b ** (b * 9)),
            (x // x[0], x.div(0.7, rounding_mode="floor"), x[:, :1] <= x, x[0] > 0),
            (*x.round().sort(dim=1, descending=True, stable=True), x[:, :0] @ x[:0]),
            F.interpolate(image, scale_factor=1.2),
            [F.pad(image, (-1, 2, 1, -2), mode) for mode in PADDINGS],
        )

    x = device.wave(4, 40)
    x[0, :2] = 0
    device.check(model, (large, small, x, device.wave(1, 2, 3, 4)))


def test_calls_that_no_kernel_takes_are_decomposed():
    def model(x, n):
        return x.cfloat(), n.cdouble(), torch.fft.irfft(x), torch.ops.aten.var.dim(x, [1], False)

    device.check(model, (device.wave(3, 5), torch.tensor([4, -7])))
    device.check(lambda x: (x.sum(-1), x.sum(0, keepdim=True)), (torch.tensor(2.5),))


def test_complex_numbers():
    def model(x, z, one):
        return (
            (z * z[0], one * one, x * z, z * 2, z * z.cdouble()),
            (z + one, x - z, z.sub(z[1], alpha=3), z + 1),
            (torch.where(x > 0, z, one), torch.where(x > 0, x, z), (z * 1e25).abs()),
        )

    z = torch.complex(*device.wave(2, 3, 5))
    device.check(model, (device.wave(3, 5), z, torch.tensor(1 - 2j)))

"""A build for arm64, which $ARM64_DEALIAS runs, writes the same bytes as this machine's."""

import os
import shlex
import subprocess

import pytest
import torch
from torch import nn

NAN, INFINITY = float("nan"), float("inf")


class Layers(nn.Module):
    """Its weights are folded, converted and reordered."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU())
        self.image(torch.randn(4, 3, 8, 8))
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.register_buffer("half_weight", torch.randn(16, 16).half())

    def forward(self, x):
        tokens = self.image(x).flatten(2).transpose(1, 2)
        return self.encoder(tokens) @ self.half_weight.float()


class Tables(nn.Module):
    """Constants that are computed with the C library's functions."""

    def forward(self, x):
        angles = torch.arange(64.0)[:, None] * 10000 ** -(torch.arange(64.0) / 64)
        tables = angles.sin(), angles.cos(), (-angles).exp(), (angles + 1).log(), angles.tanh()
        return [x + table for table in (*tables, angles * 0.1 + 0.3, (angles + 1).rsqrt())]


class Extremes(nn.Module):
    """The two processors differ in the NaN that they make, and in casts that overflow."""

    def __init__(self):
        super().__init__()
        values = [0, -0.0, -1.5, 200, 1e-42, 3e9, -3e9, 1e30, INFINITY, -INFINITY, NAN]
        self.register_buffer("values", torch.tensor(values))

    def forward(self, x):
        v = self.values
        reals = v / v, v - v, v.sqrt(), v.log(), v.sin(), v.half(), v.bfloat16()
        integers = (v.to(dtype) for dtype in (torch.int8, torch.uint8, torch.int32, torch.int64))
        return [x + each for each in (*reals, *integers)]


MODELS = {Layers: (1, 3, 8, 8), Tables: (64, 64), Extremes: (11,)}
REQUESTS = [
    *(f"--format=pte --delegate={name}" for name in ("none", "xnnpack", "vulkan")),
    "--opset=core",
]


def assert_same(binary, *arguments):
    here, there = (
        subprocess.run([*program, "compile", *arguments], capture_output=True)
        for program in ([binary], shlex.split(os.environ["ARM64_DEALIAS"]))
    )
    assert (there.returncode, there.stderr) == (here.returncode, here.stderr)
    is_same = there.stdout == here.stdout
    assert is_same, arguments
    return here


@pytest.mark.parametrize("model", MODELS)
def test_models(binary, model, tmp_path):
    torch.manual_seed(0)
    program = torch.export.export(model().eval(), (torch.randn(MODELS[model]),))
    torch.export.save(program, tmp_path / "model.pt2")
    for flags in REQUESTS:
        result = assert_same(binary, tmp_path / "model.pt2", *flags.split())
        assert result.returncode == 0, result.stderr


def test_quantization(binary, tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(700, 96).half(), nn.Linear(96, 70).half())
    program = torch.export.export(model, (torch.arange(3),))
    torch.export.save(program, tmp_path / "model.pt2")
    for output in "program", "diagnostics":
        flags = "--format=pte", "--quantize=int4", f"--output={output}"
        assert assert_same(binary, tmp_path / "model.pt2", *flags).returncode == 0


def test_fixtures_with_their_diagnostics_and_refusals(binary, fixtures):
    paths = [*fixtures.glob("*.json"), *fixtures.glob("*.pt2")]
    assert {assert_same(binary, path, "--output=full").returncode for path in paths} == {0, 1}

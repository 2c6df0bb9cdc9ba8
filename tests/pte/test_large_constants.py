"""Large constants are computed a piece at a time, in little memory, with PyTorch's values."""

import subprocess
import zipfile
from pathlib import Path

import device
import pytest
import torch
import torch.nn.functional as F
from device import Module, check, wave

RECIPES = {
    "cast": lambda t: t.half().float() * 0.5,
    "transposed": lambda t: (t * 2).permute(2, 0, 1),
    "of a transposed weight": lambda t: t.permute(2, 1, 0).contiguous() + 1,
    "inner slice": lambda t: (-t)[:, 3:90:2],
    "innermost select": lambda t: (t + 1)[..., 5] + t[..., 7],
    "across rows": lambda t: (t * t[:1, :, :1]).reshape(-1)[1001:-77:3],
    "reshaped": lambda t: (t - t[0, 0]).reshape(101, -1)[:, 13:2900].t(),
    "copied": lambda t: t.transpose(0, 1).reshape(-1, 97 * 2)[5:, ::3] * 2,
    "bitcast": lambda t: (t * 3).view(torch.int16)[:, 1:, 1::2].float(),
    "widened": lambda t: t.half().reshape(-1).view(torch.int32)[3::2].float(),
    "windows": lambda t: (t * 2).reshape(-1).unfold(0, 100, 150),
    "cat": lambda t: torch.cat([t[:, :40], -t[:, 7:8], t[:, 50:] * 2], 1)[3:, 1::2],
    "slice_scatter": lambda t: t.slice_scatter(t[:, 1:31] * 2, 1, 5, 95, 3).transpose(0, 1),
    "select_scatter": lambda t: t.select_scatter(t[:, 0] * 2, 1, 50).select_scatter(-t[1], 0, 29),
    "lookup": lambda t: (t * 2)[torch.tensor([29, 0]), torch.tensor([3, -1])],
    "sums": lambda t: t.abs().mean((0, 2)) + t.abs().transpose(1, 2).mean(1).mean(0),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_in_pieces(name):
    model = Module(lambda m, x: x * RECIPES[name](m.table), table=wave(30, 101, 97))
    check(model, (torch.ones(1),), "--max-request-memory=12M")


def test_the_limit_of_memory_holds_and_does_not_change_the_file():
    layer = Module(
        lambda m, x: x @ (m.weight.float() * 0.5).t(), weight=wave(2048, 2048, dtype=torch.bfloat16)
    )
    program = device.export(layer, (wave(1, 2048),))
    for delegate in ("none", "xnnpack"):
        lowered = device.lower(program, "--delegate", delegate)
        assert len(lowered.file) > 8 << 20  # XNNPACK stores these numbers as float16
        limited = device.lower(program, "--delegate", delegate, "--max-request-memory=6M")
        assert limited.file == lowered.file


def test_a_long_chain_of_small_folds_stops_at_its_budget():
    def model(m, x):
        table = m.table
        for _ in range(700):
            table = table + 1
        return x * table

    lowered = check(Module(model, table=wave(16384)), (wave(1),), "--max-request-memory=32M")
    assert 0 < lowered.kernels.count("add") < 500


def test_constants_from_no_weight_have_a_budget_in_all():
    def model(x):
        for value in range(100):
            x = torch.maximum(x, torch.full((65536,), value / 50))
        return x

    lowered = check(model, (wave(65536),))
    assert 1 << 20 < len(lowered.file) < 9 << 20


def bytes_read():
    """Linux adds what a child has read to its parent's count."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_a_slice_reads_only_its_part_of_a_weight(dim):
    def model(m, x):
        stack = m.stack.float()
        return sum(F.linear(x, stack.select(dim, e)) for e in range(40))

    stack = torch.randn(40, 256, 256).movedim(0, dim).contiguous().half()
    program = device.export(Module(model, stack=stack), (wave(1, 256),))
    before = bytes_read()
    lowered = device.lower(program, "--delegate", "xnnpack")
    assert bytes_read() - before < len(lowered.file) + 10 * stack.nbytes


def test_methods_that_share_a_weight_do_not_each_read_it(tmp_path):
    layer = Module(
        lambda m, x: F.linear(x, m.weight.float()), weight=torch.randn(1024, 1024).half()
    )
    torch.export.save(device.export(layer, (wave(1, 1024),)), tmp_path / "one.pt2")
    with (
        zipfile.ZipFile(tmp_path / "one.pt2") as one,
        zipfile.ZipFile(tmp_path / "many.pt2", "w") as many,
    ):
        for entry in one.namelist():
            is_of_a_method = entry.endswith(("/model.json", "_config.json"))
            for name in [f"/method{i}" for i in range(30)] if is_of_a_method else ["/model"]:
                folder, _, file = entry.rpartition("/")
                many.writestr(folder + f"/{file}".replace("/model", name), one.read(entry))
    before = bytes_read()
    command = [device.BINARY, "compile", tmp_path / "many.pt2", "-o", tmp_path / "many.pte"]
    subprocess.run(command, check=True, capture_output=True)
    assert bytes_read() - before < 5 * layer.weight.nbytes

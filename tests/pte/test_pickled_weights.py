"""Weights that an archive holds as pickles: torchao's, and all of PyTorch 2.8."""

import io
import os
import pickle
import subprocess
import zipfile

import pytest
import torch
from device import BINARY, Lowered, Module, check, export, run, wave
from torchao import quantization as ao

CONFIGS = {
    "int8 weights": ao.Int8WeightOnlyConfig,
    "int8 products": ao.Int8DynamicActivationInt8WeightConfig,
    "int4 weights": lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)),
    "8da4w": lambda: ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)),
}


@pytest.mark.parametrize("delegate", ["none", "xnnpack"])
@pytest.mark.parametrize("config", CONFIGS)
def test_weights_of_torchao(config, delegate):
    torch.manual_seed(0)
    model = Module(lambda m, x: m.layer(x) + m.layer(x.flip(1)), layer=torch.nn.Linear(64, 96))
    ao.quantize_(model, CONFIGS[config]())
    lowered = check(model, (wave(2, 64),), "--delegate", delegate, rtol=0, atol=0.05)
    assert lowered.plan["constant_bytes"] < 3 * 64 * 96  # with the blobs; floats take 4


def saved(tensors):
    torch.save(tensors, file := io.BytesIO())
    return file.getvalue()


def compile_with_one_pickle(folder, program, weights, compression=zipfile.ZIP_STORED):
    """The archive has its weights as PyTorch 2.8 stores them."""
    torch.export.save(program, new := io.BytesIO())
    with (
        zipfile.ZipFile(new) as source,
        zipfile.ZipFile(folder / "old.pt2", "w", compression) as old,
    ):
        for name in source.namelist():
            if "/data/weights/" not in name:
                old.writestr(name, source.read(name))
        old.writestr(name.partition("/")[0] + "/data/weights/model.pt", weights)
    command = [BINARY, "compile", folder / "old.pt2", "-o", folder / "old.pte", "--quiet"]
    return subprocess.run(command, capture_output=True, text=True)


def caching(cache, row):
    parts = {"layer": torch.nn.Linear(4, 4), "cache": cache, "row": row}
    return Module(lambda m, x: m.cache.add_(m.layer(x)) * m.row, **parts)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_one_pickle_of_weights_that_share_no_byte(tmp_path, compression):
    whole = wave(3, 4)
    model, x = caching(whole[:2], whole[2]), wave(2, 4)
    model.row.note = "an attribute changes how a tensor is pickled"
    program = export(model, (x,))
    weights = saved({**program.state_dict, "other": torch.ones(3, dtype=torch.float8_e5m2)})
    assert compile_with_one_pickle(tmp_path, program, weights, compression).stderr == ""
    actual = run(Lowered((tmp_path / "old.pte").read_bytes(), {}), [("forward", (x,))] * 2)
    torch.testing.assert_close(actual, [[model(x)], [model(x)]])


def test_one_pickle_shows_tied_weights(tmp_path):
    whole = wave(2, 4)
    program = export(caching(whole, whole[1]), (wave(2, 4),))
    done = compile_with_one_pickle(tmp_path, program, saved(program.state_dict))
    assert "`cache`, which shares its storage" in done.stderr


def holding(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", data)
    return file.getvalue()


def test_a_pickle_is_only_data(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    loop, doubling = {}, {}
    loop["again"] = loop
    for _ in range(14):
        doubling = dict.fromkeys("abcdefgh", doubling)
    program = export(Module(lambda m, x: x * m.weight, weight=wave(2)), (wave(2),))
    for weights, cause in [
        (saved({"weight": Call()}), "is missing"),
        (saved(loop), "nests too deep"),
        (saved(doubling), "repeats itself"),
        (saved({"weight": wave(2)})[:-30], "cannot be read"),
        (holding(pickle.dumps({}, 4)), "opcode"),
        (holding(b"\x80\x02h\x00."), "malformed"),
        (holding(b"N" * (17 << 20)), "over 16 MB"),
    ]:
        done = compile_with_one_pickle(tmp_path, program, weights)
        assert cause in done.stderr and "[weights_needed]" in done.stderr
    assert not (tmp_path / "made").exists()

"""`external_weights`: adapters that share one .ptd file."""

import json
import subprocess

import pytest
import torch
from models import TOKENS, Language, distance, export, run
from torch import nn

import dealias
from dealias._daemon import Daemon


class Adapted(nn.Module):
    def __init__(self, base, rank):
        super().__init__()
        self.base, self.norm = base, nn.LayerNorm(512)
        self.adapter = nn.Sequential(nn.Linear(512, rank), nn.Linear(rank, 512))

    def forward(self, tokens):
        y = self.norm(self.base(tokens))
        return y + self.adapter(y)


def data_of(lowered):
    return lowered.path.with_suffix(".ptd")


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
@pytest.mark.parametrize(("scheme", "tolerance"), [("none", 1e-5), ("int4", 0.12)])
def test_adapters_share_a_base(lower, delegate, scheme, tolerance):
    base = Language(tied=True)
    models = [Adapted(base, rank) for rank in (2, 4)]
    options = {"delegate": delegate, "quantize": scheme, "external_weights": "base"}
    options["keep_float"] = "adapter" if scheme != "none" else None
    files = [lower(export(model, TOKENS), **options) for model in models]
    assert data_of(files[0]).read_bytes() == data_of(files[1]).read_bytes()
    for model, lowered in zip(models, files, strict=True):
        whole = lower(export(model, TOKENS), **options | {"external_weights": None})
        assert whole.size - lowered.size > base.embed.weight.numel()
        assert distance(run(lowered, TOKENS, data=data_of(files[0])), model(TOKENS)) < tolerance


@pytest.mark.parametrize("delegate", ["xnnpack", "none"])
def test_another_base_or_none_fails_to_load(lower, delegate):
    x = torch.randn(64, 64)
    ours, other = (
        lower(export(nn.Linear(64, 64), x), delegate=delegate, external_weights="*") for _ in "ab"
    )
    for data in None, data_of(other):
        with pytest.raises(RuntimeError):
            run(ours, x, data=data)


def test_every_way_gives_the_same_files(lower, binary, url, tmp_path):
    program, archive = export(Language(), TOKENS), tmp_path / "model.pt2"
    torch.export.save(program, archive)
    paths = [lower(program, external_weights="up,embed", url=each).path for each in (None, url)]
    paths += [tmp_path / "command.pte", tmp_path / "file.pte"]
    command = [binary, "compile", archive, "--format=pte", "--external-weights=up,embed"]
    subprocess.run([*command, "-o", paths[2]], check=True, capture_output=True)
    dealias.compile_file(archive, paths[3], external_weights="up,embed", url=url)
    assert len({(p.read_bytes(), p.with_suffix(".ptd").read_bytes()) for p in paths}) == 1

    refused = subprocess.run(command, capture_output=True)
    assert (refused.returncode, refused.stdout) == (2, b"")
    route = "/v1/compile?format=pte&external_weights=up"
    with Daemon(url, None, 30).exchange(route, archive.read_bytes(), {}) as reply:
        assert (reply.status, json.load(reply)["code"]) == (406, "not_acceptable")


def test_a_refusal_leaves_no_file(lower, tmp_path):
    with pytest.raises(dealias.CompileError, match="`base` of external_weights matches no weight"):
        lower(export(Language(), TOKENS), external_weights="base")
    assert not list(tmp_path.iterdir())

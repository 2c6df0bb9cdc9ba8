"""`convert` checks its file, and `check` and `profile` take a checkpoint in place of an export."""

import dataclasses

import pytest
from checkpoints import save

import dealias
from dealias import _engine


def test_checkpoint_is_exported_again_with_the_sizes_of_the_file(tmp_path):
    save(tmp_path, "llama")
    path = dealias.convert(tmp_path, tmp_path / "m.pte", context=24, chunk=8).path
    report = dealias.check(tmp_path, path)
    assert (report.ok, report.finding) == (True, "")
    assert "model.layers.0.mlp" in dealias.profile(tmp_path, path).by_module


def test_wrong_file_is_removed(tmp_path, monkeypatch):
    right = _engine.Engine.lower

    def wrong(self, methods, *rest):
        graphs = [each.graph.replace(b"aten.silu", b"aten.sigmoid") for each in methods]
        methods = [dataclasses.replace(m, graph=graph) for m, graph in zip(methods, graphs)]
        return right(self, methods, *rest)

    monkeypatch.setattr(_engine.Engine, "lower", wrong)
    save(tmp_path, "llama")
    with pytest.raises(dealias.Error, match=r"differs is model\.layers\.0\.mlp\.act_fn"):
        dealias.convert(tmp_path, tmp_path / "m.pte")
    assert not (tmp_path / "m.pte").exists()
    assert dealias.convert(tmp_path, tmp_path / "m.pte", check=False).path.exists()

"""With opset=core, programs become Core ATen and still mean the same, at each of their sizes."""

import re
from pathlib import Path

import core_programs
import pytest
import torch
from catalog import programs_in
from core_comparison import assert_inference_agrees, assert_same_results, decompose
from execution import Strided, Textures
from programs import dynamic, models, views

PROGRAMS = programs_in(core_programs, models)
PASSES = Path(__file__).parents[2] / "passes"


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(url, binary, tmp_path, name):
    exported = PROGRAMS[name].export()
    calls = [exported.example_inputs[0], *PROGRAMS[name].other_arguments()]
    for target, backend in ("functional", Strided), ("executorch", Textures):
        decomposed = decompose(url, exported, f"target={target}")
        assert (decomposed.outside_core(), decomposed.remarks) == (set(), [])
        assert torch.ops.higher_order.wrap_with_autocast not in decomposed.calls()
        assert_same_results(exported, decomposed, calls, [backend])
    assert_inference_agrees(binary, tmp_path, [exported])


@pytest.mark.parametrize("name", programs_in(models))
def test_inference_on_pytorchs_decomposition(binary, tmp_path, name):
    assert_inference_agrees(binary, tmp_path, [PROGRAMS[name].export().run_decompositions()])


def test_inference_on_other_programs(binary, tmp_path):
    exports = [program.export() for program in programs_in(views, dynamic).values()]
    assert_inference_agrees(binary, tmp_path, exports)


def test_keep_reaches_into_decompositions(url):
    exported = PROGRAMS["gru_cell"].export()
    decomposed = decompose(url, exported, "keep=aten.linear")
    assert decomposed.outside_core() == {"aten.linear.default"}
    assert_same_results(exported, decomposed, [exported.example_inputs[0]])


def test_each_emitted_name_is_an_operator():
    """A name is looked up only when its line runs, and some lines seldom do."""
    schemas = "".join((PASSES / f"ops/{table}.txt").read_text() for table in ("aten", "fused"))
    known = {line.partition("(")[0] for line in schemas.splitlines()}
    call = re.compile(
        r'\b(?:emit\(\w+,|emit_tuple\(\w+,|builder_op\(\w+,|RENAMED\(|EACH\()\s*"([^"]+)"'
    )
    names = {name for path in PASSES.rglob("*.[ch]") for name in call.findall(path.read_text())}
    assert "sigmoid" in names
    assert names - known == set()

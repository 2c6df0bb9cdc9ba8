"""The README's examples give no warning, and their files run."""

import re
import subprocess
import warnings
from pathlib import Path

import torch
from executorch.runtime import Runtime

README = Path(__file__).parent.parent.parent / "README.md"


def assert_runs_as(path, program):
    inputs = program.example_inputs[0]
    results = Runtime.get().load_program(path).load_method("forward").execute(inputs)
    expected = torch.utils._pytree.tree_leaves(program.module()(*inputs))
    torch.testing.assert_close(list(results), expected, rtol=1e-4, atol=1e-4)


def test_python_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"^```python\n(.*?)^```", README.read_text(), re.M | re.S), {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        exec("".join(blocks), names)
    assert_runs_as(tmp_path / "model.pte", names["program"])


def test_command(binary, fixtures, tmp_path):
    source, output = fixtures / "example.pt2", tmp_path / "example.pte"
    done = subprocess.run([binary, "compile", source, "-o", output, "--quiet"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert_runs_as(output, torch.export.load(source))

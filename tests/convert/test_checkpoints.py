"""How checkpoints are loaded, what is said when they cannot be, and the command."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from checkpoints import load, save

import dealias
from dealias import _convert
from dealias._subcommands import run_convert


def refusal(model, folder, **options):
    with pytest.raises(dealias.Error) as caught:
        dealias.convert(model, folder / "m.pte", **options)
    assert not (folder / "m.pte").exists()
    return str(caught.value)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("team/misspelled", "neither a folder nor a model on the hub; check its spelling"),
        ("./no/such/folder", "neither a folder nor a model on the hub"),
        ("team/gated", "gated; accept its terms"),
    ],
)
def test_names_that_the_hub_refuses(name, message, tmp_path):
    assert message in refusal(name, tmp_path)


def test_wrong_arguments(tmp_path):
    assert "no config.json" in refusal(tmp_path, tmp_path)
    save(tmp_path, "llama")
    assert "name the folder" in refusal(tmp_path / "model.safetensors", tmp_path)
    assert "a folder that exists" in refusal(tmp_path, tmp_path / "missing")
    assert "the tasks are text-generation" in refusal(tmp_path, tmp_path, task="chat")
    assert "cannot do image-" in refusal(tmp_path, tmp_path, task="image-classification")
    assert "has 40 positions" in refusal(tmp_path, tmp_path, context=41)
    assert "positive integer" in refusal(tmp_path, tmp_path, chunk=0)
    assert "such as `score.weight`" in refusal(tmp_path, tmp_path, task="text-classification")


def test_a_model_of_no_known_task(tmp_path):
    save(tmp_path, "t5", transformers.AutoModelForSeq2SeqLM, d_ff=32)
    assert "no task for 'T5ForConditionalGeneration'" in refusal(tmp_path, tmp_path)


def test_damaged_and_quantized_checkpoints(tmp_path):
    save(tmp_path, "llama")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert f"cannot load {tmp_path}" in refusal(tmp_path, tmp_path)
    edit_config(tmp_path, quantization_config={"quant_method": "gptq", "bits": 4})
    assert "quantized already" in refusal(tmp_path, tmp_path)


def test_code_of_the_checkpoint_is_not_run(tmp_path):
    save(tmp_path, "llama", num_hidden_layers=1)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    kernels = ("attn_implementation", "_attn_implementation_internal", "experts_implementation")
    edit_config(tmp_path, auto_map=own, model_type="own", **dict.fromkeys(kernels, "team/kernel"))
    assert "never runs a checkpoint's own code" in refusal(tmp_path, tmp_path)
    edit_config(tmp_path, model_type="llama")
    assert "forward" in dealias.convert(tmp_path, tmp_path / "m.pte").plan
    assert not (tmp_path / "ran").exists()


def test_a_failed_export_names_the_line(tmp_path, monkeypatch, capsys):
    save(tmp_path, "llama", num_hidden_layers=1)
    llama = transformers.models.llama.modeling_llama
    monkeypatch.setattr(llama, "rotate_half", lambda x: x if x.sum() < 1e9 else -x)
    message = refusal(tmp_path, tmp_path)
    assert re.search(r"cannot export the model at modeling_llama.py:\d+, `.*rotate_half", message)
    assert "dealias.lower" in message
    assert "def forward" not in capsys.readouterr().err


def mapped_files():
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, _, _, _, inode, *_ = line.split()
        if inode != "0":
            yield range(*(int(address, 16) for address in addresses.split("-")))


def test_weights_reach_the_compiler_in_mapped_files(tmp_path, monkeypatch):
    """The checkpoint holds each expert apart, and the model holds them joined."""
    sizes = {"num_hidden_layers": 1, "num_key_value_heads": 2, "intermediate_size": 2048}
    save(tmp_path, "mixtral", dtype=torch.bfloat16, **sizes)

    def inspect(programs, *_, **__):
        files = list(mapped_files())
        for name, weight in programs["forward"].named_parameters():
            assert weight.dtype == torch.bfloat16, name
            assert any(weight.data_ptr() in file for file in files), name
        raise dealias.Error("inspected")

    monkeypatch.setattr(_convert, "lower", inspect)
    assert refusal(tmp_path, tmp_path) == "inspected"


def test_the_command(tmp_path, capsys):
    save(tmp_path, "llama", num_hidden_layers=1)
    words = [str(tmp_path), "-o", str(tmp_path / "m.pte"), "--context", "16"]
    assert run_convert([*words, "--delegate", "none", "--no-calibration"]) == 0
    printed = capsys.readouterr()
    assert "task: text-generation" in printed.out and "Xnnpack" not in printed.out
    assert re.search("loading .*exporting.*compiling", printed.err, re.S)
    module = load(dealias.Lowered(tmp_path / "m.pte", 0, {}))
    assert module.run_method("get_max_context_len", ()) == [16]
    assert run_convert([*words, "--task", "chat"]) == 2
    assert "dealias: error: there is no task 'chat'" in capsys.readouterr().err


def test_without_transformers_the_command_says_what_to_install(tmp_path):
    script = "from dealias._command import main; main()"
    command = [sys.executable, "-S", "-c", script, "convert", "team/chat", "-o", tmp_path / "m.pte"]
    environment = {"PYTHONPATH": str(Path(dealias.__file__).parents[1])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install" in done.stderr


@pytest.mark.parametrize("command", ["convert", "check", "profile"])
def test_the_plain_binary_says_that_it_needs_the_package(command, binary):
    done = subprocess.run([binary, command, "team/chat"], capture_output=True, text=True)
    assert done.returncode == 2 and "needs the Python package" in done.stderr


def test_a_large_model_is_checked_only_on_request(tmp_path, monkeypatch):
    save(tmp_path, "llama", num_hidden_layers=1)
    checked = []
    monkeypatch.setattr(_convert, "MOST_WEIGHTS_CHECKED", 1000)
    monkeypatch.setattr(_convert, "_check", lambda _, lowered, __: checked.append(lowered.path))
    dealias.convert(tmp_path, tmp_path / "default.pte")
    dealias.convert(tmp_path, tmp_path / "asked.pte", check=True)
    assert checked == [tmp_path / "asked.pte"]

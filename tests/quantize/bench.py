"""Prints, in Markdown, how fast and how well dealias and torchao put a model's layers in 4 bits."""

import copy
import tempfile
import time
from pathlib import Path

import torch
import transformers
from torch import nn
from torchao import quantization as ao

import dealias

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Chain(nn.Module):
    """Each layer feeds the next, whatever their widths, so only the last is an output layer."""

    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = layer(x[:, :1].expand(1, layer.in_features))
        return x


def with_dealias(layers):
    """From the export to the file. Returns the CPU time, and the error of each 4-bit weight."""
    program = torch.export.export(Chain(layers), (torch.ones(1, 1),))
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        lowered = dealias.lower(program, Path(folder, "model.pte"), quantize="int4")
        seconds = time.process_time() - start
    report = lowered.diagnostics["quantization"].values()
    return seconds, {i: w["relative_error"] for i, w in enumerate(report) if w["scheme"] == "int4"}


def with_torchao(layers, algorithm):
    config = ao.IntxWeightOnlyConfig(
        torch.int4, ao.PerGroup(32), intx_choose_qparams_algorithm=algorithm
    )
    copies = copy.deepcopy(layers)
    start = time.process_time()
    ao.quantize_(copies, config)
    seconds = time.process_time() - start
    pairs = zip(copies, layers, strict=True)
    return seconds, [(a.weight.dequantize() - b.weight).norm() / b.weight.norm() for a, b in pairs]


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    layers = nn.ModuleList(each for each in model.model.modules() if isinstance(each, nn.Linear))
    results = {"dealias": with_dealias(layers)}
    for algorithm in "hqq_scale_only", "affine":
        results[f"torchao, `{algorithm}`"] = with_torchao(layers, algorithm)
    own_seconds, compared = results["dealias"]
    print("| | CPU time | against dealias | mean relative error |\n| --- | ---: | ---: | ---: |")
    for name, (seconds, errors) in results.items():
        error = sum(float(errors[i]) for i in compared) / len(compared)
        print(f"| {name} | {seconds:.2f} s | {seconds / own_seconds:.1f} | {error:.4f} |")


if __name__ == "__main__":
    with torch.no_grad():
        main()

"""How fast and how well dealias, torchao and llama.cpp put layers in 4 bits. Prints Markdown.

Usage: quantizers.py PEERS, a folder for llama.cpp's files.
"""

import copy
import sys
import tempfile
import time
from pathlib import Path

import gguf
import llm_peers
import torch
from torch import nn
from torchao import quantization as ao

import dealias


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


def with_llama_cpp(model, peers):
    """From a file of float32 to another, with the embedding too."""
    source = llm_peers.gguf_file(peers, "F32")
    weights = llm_peers.renamed(model, for_gguf=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        start = time.process_time()
        llm_peers.quantize(source, path, "Q4_0")
        seconds = time.process_time() - start
        errors = {}
        for each in gguf.GGUFReader(path).tensors:
            rounded = torch.tensor(gguf.dequantize(each.data, each.tensor_type))
            errors[each.name] = (rounded - weights[each.name]).norm() / weights[each.name].norm()
    order = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down".split()
    blocks = range(len(model.model.layers))
    return seconds, [errors[f"blk.{block}.{name}.weight"] for block in blocks for name in order]


def best_of_three(measure, *arguments):
    return min((measure(*arguments) for _ in range(3)), key=lambda result: result[0])


def main(peers):
    peers.mkdir(parents=True, exist_ok=True)
    model = llm_peers.pretrained()
    layers = nn.ModuleList(each for each in model.model.modules() if isinstance(each, nn.Linear))
    results = {"dealias": best_of_three(with_dealias, layers)}
    for algorithm in "hqq_scale_only", "affine":
        results[f"torchao, `{algorithm}`"] = best_of_three(with_torchao, layers, algorithm)
    results["llama.cpp, Q4_0"] = best_of_three(with_llama_cpp, model, peers)
    own_seconds, compared = results["dealias"]
    print("| | CPU time | against dealias | mean relative error |\n| --- | ---: | ---: | ---: |")
    for name, (seconds, errors) in results.items():
        error = sum(float(errors[i]) for i in compared) / len(compared)
        print(f"| {name} | {seconds:.2f} s | {seconds / own_seconds:.1f} | {error:.4f} |")


if __name__ == "__main__":
    with torch.no_grad():
        main(Path(sys.argv[1]))

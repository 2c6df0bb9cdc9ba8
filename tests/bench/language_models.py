"""Tokens a second of SmolLM2-135M, beside ExecuTorch's `export_llm` and llama.cpp. Prints Markdown.

Usage: language_models.py PEERS OURS, two folders for the files.
"""

import functools
import sys
import time
from pathlib import Path

import llm_peers
import torch
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (export_llm's kernels)
from executorch.extension.pybindings import portable_lib
from executorch.kernels import quantized  # noqa: F401  (and those of its embedding)

import dealias

CHUNK, STEPS, NEAR, FAR, ROUNDS = 128, 32, 128, 1920, 4
COLUMNS = ["prompt", "long prompt", f"decode at {NEAR}", f"decode at {FAR:,}", "file, MB"]


def load_pte(path):
    portable_lib._unsafe_reset_threadpool(1)
    module = portable_lib._load_for_executorch(str(path))
    return lambda tokens, start: module.forward((torch.tensor([tokens]), torch.tensor([start])))


def speeds(model):
    """By the CPU time of one thread."""
    tokens = [(position * 7919) % 40000 + 100 for position in range(llm_peers.CONTEXT)]

    def rate(length, start, calls):
        began = time.process_time()
        for position in range(start, start + calls * length, length):
            model(tokens[position : position + length], position)
        return calls * length / (time.process_time() - began)

    prompt, near = rate(CHUNK, 0, 1), rate(1, NEAR, STEPS)
    long_prompt = rate(CHUNK, NEAR, (FAR - NEAR) // CHUNK)
    return [prompt, long_prompt, near, rate(1, FAR, STEPS)]


def subjects(peers, ours):
    """The name of each, its file, and the ways to load that, of which the fastest counts."""
    for scheme in ("int4", "int8"):
        path = ours / f"{scheme}.pte"
        dealias.convert(llm_peers.MODEL, path, context=llm_peers.CONTEXT, quantize=scheme)
        yield f"dealias, `{scheme}`", path, [load_pte]
    yield "`export_llm`, 4 bits", llm_peers.executorch_recipe(peers), [load_pte]
    attentions = [functools.partial(llm_peers.LlamaCpp, flash=flash) for flash in (False, True)]
    for kind in ("Q4_0", "Q8_0"):
        yield f"llama.cpp, {kind}", llm_peers.gguf_file(peers, kind), attentions


def main(peers, ours):
    torch.set_num_threads(1)
    for folder in (peers, ours):
        folder.mkdir(parents=True, exist_ok=True)
    rows = [
        " | ".join(["| tokens a second", *COLUMNS]) + " |",
        "| --- |" + " ---: |" * len(COLUMNS),
    ]
    # They take turns, so that all meet the same noise.
    loaded = [
        (name, path, [load(path) for load in loaders], [])
        for name, path, loaders in subjects(peers, ours)
    ]
    for _, _, models, runs in loaded * ROUNDS:
        runs += map(speeds, models)
    for name, path, _, runs in loaded:
        figures = [*map(max, zip(*runs, strict=True)), path.stat().st_size / 1e6]
        rows.append(f"| {name} | " + " | ".join(f"{figure:.0f}" for figure in figures) + " |")
    print("\n".join(rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

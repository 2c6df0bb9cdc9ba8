"""A model whose layers get different schemes. Running this file writes perceptron.pt2 anew."""

from pathlib import Path

import torch
from torch import nn

if __name__ == "__main__":
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Linear(32, 64), nn.Linear(64, 8)).half()
    program = torch.export.export(model, (torch.randn(1, 2).half(),))
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, Path(__file__).with_suffix(".pt2"))

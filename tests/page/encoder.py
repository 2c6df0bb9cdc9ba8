"""A model that XNNPACK takes in several partitions. Running this file writes encoder.pt2 anew."""

import re
from pathlib import Path

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(4, 8, 3, padding=1)
        self.mix = nn.Conv1d(8, 16, 3, stride=2, padding=1)
        self.head = nn.Conv1d(16, 8, 1)
        self.register_buffer("history", torch.zeros(1, 8, 512))

    def forward(self, x):
        features = self.stem(x).relu()
        running = features.cumsum(-1)
        mixed = self.mix(running).relu() * 0.5
        mirrored = mixed.flip(-1)
        scores = self.head(mixed + mirrored).sigmoid()
        self.history.copy_(torch.where(scores > 0.5, scores, self.history))
        return scores.argmax(1), features[:, :, ::2] + self.history


if __name__ == "__main__":
    torch.manual_seed(0)
    program = torch.export.export(Encoder(), (torch.randn(1, 4, 1024),))
    program.example_inputs = None
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            node.meta["stack_trace"] = re.sub(r'File "[^"]*/(site-packages|page)/', 'File "', trace)
    torch.export.save(program, Path(__file__).with_suffix(".pt2"))

import torch
from executorch.extension.pybindings import portable_lib
from torch import nn

TOKENS = torch.arange(0, 500, 41)[None]


class Language(nn.Module):
    def __init__(self, tied=False, width=128):
        super().__init__()
        self.embed = nn.Embedding(512, width)
        self.up, self.down = nn.Linear(width, 200), nn.Linear(200, width)
        self.mix = nn.Linear(width, width)
        self.head = nn.Linear(width, 512, bias=False)
        if tied:
            self.head.weight = self.embed.weight

    def forward(self, tokens):
        x = self.embed(tokens)
        return self.head(x + self.mix(self.down(self.up(x).relu())))


def export(model, *inputs, **options):
    return torch.export.export(model.eval(), inputs, **options)


def run(lowered, *inputs, data=None, method="forward"):
    module = portable_lib._load_for_executorch(str(lowered.path), data and str(data))
    return module.run_method(method, inputs)[0].clone()


def distance(result, expected):
    return ((result.float() - expected.float()).norm() / expected.float().norm()).item()

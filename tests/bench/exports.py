"""Real exports of models from `transformers`, and the time that PyTorch takes to rewrite them.

The layers are narrow and their weights random, which changes sizes in the graph but not its nodes.
"""

import copy
import io
import time
import zipfile
from dataclasses import dataclass

import torch
import transformers


@dataclass
class Export:
    name: str
    body: bytes
    pytorch_seconds: float
    pytorch_answer: bytes


class DecodingStep(torch.nn.Module):
    """Holds a static cache in buffers, the only state that an export may write."""

    PARTS = ("keys", "values", "cumulative_length")

    def __init__(self, model):
        super().__init__()
        self.model, config = model, model.config
        self.template = transformers.StaticCache(config, max_cache_len=64)
        heads = config.num_key_value_heads
        self.template.early_initialization(1, heads, config.head_dim, torch.float32, "cpu")
        for index, layer in enumerate(self.template.layers):
            for part in self.PARTS:
                self.register_buffer(f"{part}_{index}", getattr(layer, part))

    def forward(self, tokens):
        cache = copy.copy(self.template)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for index, layer in enumerate(cache.layers):
            for part in self.PARTS:
                setattr(layer, part, getattr(self, f"{part}_{index}"))
        return self.model(tokens, past_key_values=cache).logits


def llama():
    config = transformers.LlamaConfig(
        num_hidden_layers=32,
        hidden_size=64,
        intermediate_size=128,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=256,
    )
    step = DecodingStep(transformers.LlamaForCausalLM(config).eval().requires_grad_(False))
    return torch.export.export(step, (torch.tensor([[1]]),))


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32, 64, 128])
    model = transformers.ResNetForImageClassification(config).eval()
    return torch.export.export(model, (torch.randn(1, 3, 64, 64),), {"return_dict": False})


def graph_of(program):
    torch.export.save(program, saved := io.BytesIO())
    with zipfile.ZipFile(saved) as archive:
        (entry,) = (entry for entry in archive.namelist() if entry.endswith("/models/model.json"))
        return archive.read(entry)


def measured(name, program, runs):
    body, seconds = graph_of(program), []
    for _ in range(runs):
        start = time.process_time()
        answer = program.run_decompositions({})
        seconds.append(time.process_time() - start)
    return Export(name, body, min(seconds), graph_of(answer))


def export_all():
    """The small model goes first, so that PyTorch is warm for the one run on the large one."""
    return [measured("ResNet-50", resnet(), 2), measured("Llama, 32 layers", llama(), 1)]

"""A language model from `transformers` as a program that takes one token at a time."""

import copy

import torch
import transformers
from torchao import quantization
from torchao.utils import unwrap_tensor_subclass


class Decoder(torch.nn.Module):
    """Gives the logits that follow a token at a position. The cache lives in buffers."""

    def __init__(self, model, length):
        super().__init__()
        self.model, config = model, model.config
        self.template = transformers.StaticCache(config, max_cache_len=length)
        heads = config.num_key_value_heads
        self.template.early_initialization(1, heads, config.head_dim, torch.float32, "cpu")
        for index, layer in enumerate(self.template.layers):
            self.register_buffer(f"keys_{index}", layer.keys)
            self.register_buffer(f"values_{index}", layer.values)
        self.eval().requires_grad_(False)

    def forward(self, token, position):
        cache = copy.copy(self.template)
        cache.layers = [copy.copy(layer) for layer in cache.layers]
        for index, layer in enumerate(cache.layers):
            layer.keys = getattr(self, f"keys_{index}")
            layer.values = getattr(self, f"values_{index}")
            layer.cumulative_length = position.clone()
        return self.model(token, past_key_values=cache).logits


def step(token, position):
    return torch.tensor([[token]]), torch.tensor([position])


def in_four_bits(model):
    """Linear layers get 4-bit weights in groups of 32, and quantize their inputs to 8 bits.

    XNNPACK keeps the scales in bfloat16, so PyTorch is told to round them likewise.
    """
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        torch.int4, quantization.PerGroup(32), weight_scale_dtype=torch.bfloat16
    )
    quantization.quantize_(model, config)
    return unwrap_tensor_subclass(model).requires_grad_(False)

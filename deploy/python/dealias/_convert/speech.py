"""Whisper as ExecuTorch's `Seq2SeqRunner` calls it.

The runner hands the encoder's one result to every step of the decoder. That result is the keys and
values of cross-attention, so they are computed once, and the methods share no state.
"""

import copy
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from .cache import FixedCache, cache_keyword
from .task import BY_HAND, Exported, Job, expect_same, explaining
from .weights import Method

CONTEXT = 448


class Encoder(Method):
    """Maps features[1, bins, frames] to keys and values: [layers * 2 * heads, frames / 2, size]."""

    def forward(self, features: Tensor) -> Tensor:
        # A step of the decoder computes them, and the compiler drops the rest of it.
        token = torch.zeros(1, 1, dtype=torch.int64)
        result = self.call(features, decoder_input_ids=token, use_cache=True)
        return _keys_and_values(result[cache_keyword(self.checkpoint)])


class Decoder(Method):
    """Maps a token[1, 1], the encoder's result and the token's position[1] to logits."""

    def __init__(self, model: Any, example: Any, context: int) -> None:
        super().__init__(model)
        self.example, self.width = example, model.config.hidden_size
        self.cache = FixedCache(example.self_attention_cache, context)

    def forward(self, token: Tensor, encoded: Tensor, position: Tensor) -> Tensor:
        cache = copy.copy(self.example)
        cache.self_attention_cache = self.cache.at(position[0], 1)
        cross = cache.cross_attention_cache = copy.copy(cache.cross_attention_cache)
        cross.layers = [copy.copy(layer) for layer in cross.layers]
        parts = iter(encoded[None].chunk(2 * len(cross.layers), dim=1))
        for layer in cross.layers:
            layer.keys, layer.values = next(parts), next(parts)
        unread = torch.zeros(1, encoded.size(1), self.width)
        arguments = {"encoder_outputs": (unread,), cache_keyword(self.checkpoint): cache}
        logits: Tensor = self.call(decoder_input_ids=token, use_cache=True, **arguments).logits
        return logits


def _keys_and_values(cache: Any) -> Tensor:
    layers = cache.cross_attention_cache.layers
    return torch.cat([rows[0] for layer in layers for rows in (layer.keys, layer.values)])


def export(job: Job) -> Exported:
    model, config = job.model, job.model.config
    if not all(hasattr(config, name) for name in ("num_mel_bins", "max_source_positions")):
        raise Error(f"{type(model).__name__} does not take Whisper's features\n{BY_HAND}")
    context = job.context_or(CONTEXT, "max_target_positions")
    frames = 2 * config.max_source_positions
    features = torch.linspace(-1, 1, config.num_mel_bins * frames).view(1, -1, frames)
    text = torch.tensor([[config.decoder_start_token_id, 3, 4]])
    job.progress.begin("trying the model")
    with explaining("run"):
        expected = Method(model).call(features, decoder_input_ids=text, use_cache=True)
        example = expected[cache_keyword(model)]
        encoded = _keys_and_values(example)
        decoder = Decoder(model, example, text.size(1))
        for position, token in enumerate(text[0]):
            inputs = token.view(1, 1).clone(), encoded, torch.tensor([position])
            expect_same(decoder(*inputs)[0], expected.logits[:, position])
    programs = {
        "encoder": job.export(Encoder(model), (features,)),
        "text_decoder": job.export(Decoder(model, example, context), inputs),
    }
    constants = {
        "get_max_seq_len": context,
        "get_eos_ids": job.end_tokens(),
        "decoder_start_token_id": config.decoder_start_token_id,
    }
    return Exported(programs, constants)

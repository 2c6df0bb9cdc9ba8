"""Tiny checkpoints with random weights, and their files on ExecuTorch's runtime."""

import tokenizers
import torch
import transformers
from executorch.extension.pybindings import portable_lib

WORDS = 96
SMALL = {
    "vocab_size": WORDS,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 40,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "initializer_range": 0.15,
}


def save(folder, kind, auto=transformers.AutoModelForCausalLM, dtype=torch.float32, **settings):
    """Returns the model as PyTorch loads it in float32."""
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(kind, **SMALL | settings)
    auto.from_config(config).to(dtype).save_pretrained(folder)
    return auto.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)


def save_tokenizer(folder):
    """One token for each printable character."""
    alphabet = ["<pad>", "<s>", "</s>", *map(chr, range(33, 30 + WORDS))]
    model = tokenizers.models.BPE({token: id for id, token in enumerate(alphabet)}, [])
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)
    tokenizer.save_pretrained(folder)
    return tokenizer


def load(converted):
    """A default `Module`, whose methods share no arena."""
    return portable_lib._load_for_executorch(str(converted.path))


def assert_near(actual, expected, share=2e-4):
    torch.testing.assert_close(actual, expected, rtol=0, atol=share * expected.abs().max().item())

"""Language models, called as a chat app calls them."""

import itertools
import json

import pytest
import torch
import transformers
from checkpoints import WORDS, assert_near, load, save, save_tokenizer
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

import dealias

CONTEXT, CHUNK = 24, 9
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 2}
LONG_ROPE = {
    "original_max_position_embeddings": 32,
    "rope_parameters": {
        "rope_type": "longrope",
        "short_factor": [1.5] * 8,
        "long_factor": [4.0] * 8,
        "original_max_position_embeddings": 32,
    },
}
MODELS = {
    "grouped queries, tied and in bfloat16": (
        "llama",
        GROUPED | {"tie_word_embeddings": True, "dtype": torch.bfloat16},
    ),
    "a sliding window in one layer": (
        "gemma3_text",
        GROUPED | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "positions from the mask, in float16": (
        "opt",
        {"ffn_dim": 96, "word_embed_proj_dim": 64, "dtype": torch.float16},
    ),
    "attention that takes every row for a token": (
        "gpt_neo",
        {"attention_types": [[["global", "local"], 1]], "window_size": 10},
    ),
    "rotary frequencies that depend on the length": ("phi3", LONG_ROPE),
    "a mixture of experts": ("mixtral", GROUPED | EXPERTS | {"dtype": torch.bfloat16}),
    "a convolution": ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention"]}),
    "a state space": ("mamba", {"dtype": torch.bfloat16}),
}


def converse(module, model, share=2e-4):
    """Chunks and single tokens to the end of the cache, and then a new text."""
    for cuts in ([0, 9, 11, 12, 13, 20, 23, 24], [0, 1, 2, 8, 9]):
        text = torch.randint(3, WORDS, (1, cuts[-1]))
        expected = model(text).logits
        for start, end in itertools.pairwise(cuts):
            (logits,) = module.forward((text[:, start:end].clone(), torch.tensor([start])))
            assert_near(logits, expected[:, end - 1], share)


@pytest.mark.parametrize("name", MODELS)
def test_logits_are_pytorchs(name, tmp_path):
    kind, settings = MODELS[name]
    model = save(tmp_path, kind, **settings)
    converted = dealias.convert(tmp_path, tmp_path / "m.pte", context=CONTEXT, chunk=CHUNK)
    assert (converted.task, converted.tokenizer) == ("text-generation", None)
    converse(load(converted), model)


@pytest.mark.parametrize("name", ["a convolution", "a mixture of experts"])
def test_int4_calibrates_by_itself(name, tmp_path):
    kind, settings = MODELS[name]
    model = save(tmp_path, kind, **settings | {"initializer_range": 0.05})
    options = {"context": CONTEXT, "quantize": "int4", "keep_float": "*.q_proj.weight"}
    converted = dealias.convert(tmp_path, tmp_path / "m.pte", **options)
    weights = converted.diagnostics["quantization"]
    assert weights["model.layers.1.self_attn.q_proj.weight"]["scheme"] == "float"
    assert weights["model.layers.1.self_attn.v_proj.weight"]["calibrated"]
    of_the_layer = [each for name, each in weights.items() if "experts" in name or ".conv." in name]
    assert {each["scheme"] for each in of_the_layer} == {"int4"}
    converse(load(converted), model, share=0.4)


def test_calibration_can_be_turned_off(tmp_path):
    save(tmp_path, "llama", num_hidden_layers=1)
    converted = dealias.convert(tmp_path, tmp_path / "m.pte", quantize="int4", calibration=False)
    weight = converted.diagnostics["quantization"]["model.layers.0.mlp.up_proj.weight"]
    assert (weight["scheme"], weight["calibrated"]) == ("int4", False)


def test_a_call_past_the_context_fails_and_the_next_works(tmp_path):
    model = save(tmp_path, "llama")
    module = load(dealias.convert(tmp_path, tmp_path / "m.pte", context=CONTEXT, chunk=CHUNK))
    for length, start in ((2, CONTEXT - 1), (1, -1), (CHUNK + 1, 0)):
        with pytest.raises(RuntimeError):
            module.forward((torch.ones(1, length, dtype=torch.int64), torch.tensor([start])))
    converse(module, model)


def test_recurrent_state_cannot_go_back(tmp_path):
    save(tmp_path, "mamba", num_hidden_layers=1)
    module = load(dealias.convert(tmp_path, tmp_path / "m.pte"))
    tokens = torch.ones(1, 3, dtype=torch.int64)
    module.forward((tokens, torch.tensor([0])))
    with pytest.raises(RuntimeError):
        module.forward((tokens, torch.tensor([2])))
    module.forward((tokens, torch.tensor([3])))


def test_the_stock_runner_continues_a_text_as_pytorch_does(tmp_path, hub):
    hub["team/chat"] = tmp_path / "checkpoint"
    model = save(hub["team/chat"], "llama", **GROUPED)
    tokenizer = save_tokenizer(hub["team/chat"])
    converted = dealias.convert("team/chat", tmp_path / "m.pte", chunk=4)
    assert converted.tokenizer == tmp_path / "tokenizer.json"

    prompt, pieces = "three.chunks", []
    runner = TextLLMRunner(str(converted.path), str(converted.tokenizer))
    config = GenerationConfig(max_new_tokens=8, temperature=0.0, echo=False)
    runner.generate(prompt, config, pieces.append)
    tokens = tokenizer(prompt, return_tensors="pt").input_ids
    expected = model.generate(tokens, max_new_tokens=8, do_sample=False)[0, tokens.size(1) :]
    assert pieces == tokenizer.convert_ids_to_tokens(expected)


def test_constant_methods_come_from_the_config_and_the_caller(tmp_path):
    save(tmp_path, "llama")
    transformers.GenerationConfig(bos_token_id=1, eos_token_id=[2, 7]).save_pretrained(tmp_path)
    converted = dealias.convert(tmp_path, tmp_path / "m.pte", constant_methods={"version": 3})
    expected = {
        "get_max_seq_len": [40],
        "get_max_context_len": [40],
        "enable_dynamic_shape": [True],
        "get_eos_ids": [2, 7],
        "get_vocab_size": [WORDS],
        "version": [3],
    }
    module = load(converted)
    assert {name: module.run_method(name, ()) for name in expected} == expected


def test_another_tokenizer_is_not_replaced(tmp_path):
    save(tmp_path / "checkpoint", "llama", num_hidden_layers=1)
    save_tokenizer(tmp_path / "checkpoint")
    (tmp_path / "tokenizer.json").write_text("of another model")
    with pytest.warns(dealias.CompileWarning, match="m.tokenizer.json"):
        converted = dealias.convert(tmp_path / "checkpoint", tmp_path / "m.pte")
    assert (tmp_path / "tokenizer.json").read_text() == "of another model"
    assert len(json.loads(converted.tokenizer.read_text())["model"]["vocab"]) == WORDS


def test_a_context_past_the_change_of_frequencies_is_refused(tmp_path):
    save(tmp_path, "phi3", **LONG_ROPE)
    with pytest.raises(dealias.Error, match="after 32 tokens"):
        dealias.convert(tmp_path, tmp_path / "m.pte", context=33)


def test_a_model_that_our_cache_misleads_is_refused(tmp_path, monkeypatch):
    save(tmp_path, "llama")
    attention = transformers.models.llama.modeling_llama.LlamaAttention
    forward = attention.forward

    def with_the_cache_length(self, **arguments):
        result, weights = forward(self, **arguments)
        cache = arguments.get("cache", arguments.get("past_key_values"))
        return result * (cache.layers[self.layer_idx].keys.size(2) if cache else 1), weights

    monkeypatch.setattr(attention, "forward", with_the_cache_length)
    with pytest.raises(dealias.Error, match="the file would be wrong"):
        dealias.convert(tmp_path, tmp_path / "m.pte")
    assert not (tmp_path / "m.pte").exists()

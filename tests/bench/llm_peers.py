"""SmolLM2-135M as llama.cpp and ExecuTorch's `export_llm` build it. Each file is made once."""

import json
import subprocess
import sys

import gguf
import llama_cpp
import numpy
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048

# A layer's weight in transformers: its name in GGUF, and in ExecuTorch's Llama.
LAYER_NAMES = {
    "input_layernorm": ("attn_norm", "attention_norm"),
    "self_attn.q_proj": ("attn_q", "attention.wq"),
    "self_attn.k_proj": ("attn_k", "attention.wk"),
    "self_attn.v_proj": ("attn_v", "attention.wv"),
    "self_attn.o_proj": ("attn_output", "attention.wo"),
    "post_attention_layernorm": ("ffn_norm", "ffn_norm"),
    "mlp.gate_proj": ("ffn_gate", "feed_forward.w1"),
    "mlp.down_proj": ("ffn_down", "feed_forward.w2"),
    "mlp.up_proj": ("ffn_up", "feed_forward.w3"),
}


def pretrained():
    return transformers.AutoModelForCausalLM.from_pretrained(
        MODEL, dtype=torch.float32
    ).requires_grad_(False)


def renamed(model, for_gguf):
    """Both peers rotate neighbouring pairs of a head, and transformers its two halves."""
    body, width = model.model, model.config.head_dim
    ends = ("token_embd", "output_norm") if for_gguf else ("tok_embeddings", "norm")
    weights = {f"{ends[0]}.weight": body.embed_tokens.weight, f"{ends[1]}.weight": body.norm.weight}
    for index, layer in enumerate(body.layers):
        for name, (gguf_name, executorch_name) in LAYER_NAMES.items():
            weight = layer.get_submodule(name).weight
            if name.endswith(("q_proj", "k_proj")):
                weight = weight.unflatten(0, (-1, 2, width // 2)).transpose(1, 2).flatten(0, 2)
            new = f"blk.{index}.{gguf_name}" if for_gguf else f"layers.{index}.{executorch_name}"
            weights[f"{new}.weight"] = weight.detach().contiguous()
    return weights


def quantize(source, path, kind):
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    options.nthread = 1
    assert llama_cpp.llama_model_quantize(bytes(source), bytes(path), options) == 0


def gguf_file(folder, kind):
    """`kind` is F32, or a quantization of llama.cpp such as Q4_0."""
    path = folder / f"{kind}.gguf"
    if path.exists():
        return path
    if kind != "F32":
        quantize(gguf_file(folder, "F32"), path, kind)
        return path
    model, tokenizer = pretrained(), transformers.AutoTokenizer.from_pretrained(MODEL)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_types(
        [3 if i in tokenizer.added_tokens_decoder else 1 for i in range(config.vocab_size)]
    )
    writer.add_token_merges(
        [
            " ".join(pair)
            for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        ]
    )
    writer.add_add_bos_token(False)
    for name, weight in renamed(model, for_gguf=True).items():
        writer.add_tensor(name, weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class LlamaCpp:
    """Called with tokens and the position of the first; gives the logits after the last."""

    def __init__(self, path, flash):
        threads = {"n_threads": 1, "n_threads_batch": 1}
        self.model = llama_cpp.Llama(
            str(path), n_ctx=CONTEXT, flash_attn=flash, verbose=False, **threads
        )

    def __call__(self, tokens, position):
        self.model.n_tokens = position
        self.model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(self.model.ctx, -1)
        return torch.tensor(numpy.ctypeslib.as_array(logits, (self.model.n_vocab(),)))


def executorch_recipe(folder):
    """With its attention and cache kernels, 4-bit layers and an 8-bit embedding."""
    path = folder / "recipe.pte"
    if not path.exists():
        model = pretrained()
        config, weights = model.config, renamed(model, for_gguf=False)
        torch.save(
            weights | {"output.weight": weights["tok_embeddings.weight"]}, folder / "recipe.pth"
        )
        sizes = {
            "dim": config.hidden_size,
            "hidden_dim": config.intermediate_size,
            "n_heads": config.num_attention_heads,
            "n_kv_heads": config.num_key_value_heads,
            "n_layers": config.num_hidden_layers,
            "norm_eps": config.rms_norm_eps,
            "rope_theta": config.rope_parameters["rope_theta"],
            "vocab_size": config.vocab_size,
        }
        (folder / "recipe.json").write_text(json.dumps(sizes))
        settings = f"""
            base.model_class=smollm2 base.checkpoint=recipe.pth base.params=recipe.json
            model.use_kv_cache=True model.use_sdpa_with_kv_cache=True
            quantization.qmode=8da4w quantization.group_size=32
            quantization.embedding_quantize="8,0"
            export.max_seq_length=256 export.max_context_length={CONTEXT}
            export.output_name=recipe.pte
            backend.xnnpack.enabled=True backend.xnnpack.extended_ops=True"""
        print("running ExecuTorch's export_llm once, for some minutes", file=sys.stderr)
        command = [
            sys.executable,
            "-m",
            "executorch.extension.llm.export.export_llm",
            *settings.split(),
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return path

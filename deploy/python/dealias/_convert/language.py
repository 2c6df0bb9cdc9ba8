"""A language model as ExecuTorch's `TextLLMRunner` calls it."""

import inspect
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim, ExportedProgram

from .._errors import Error
from .cache import FixedCache
from .recurrence import Mixer, find_mixers, scanning
from .task import BY_HAND, Exported, Job, expect_same, explaining
from .weights import Method

CONTEXT = 2048
# The calls that a decoder is tried with: the second text starts over the remains of the first.
TRIAL = [(0, 2), (0, 3), (3, 5), (5, 6)]


class Decoder(Method):
    """Maps tokens[1, n] and the position of the first to the logits after the last."""

    def __init__(
        self, model: Any, example: Any, mixers: list[Mixer], context: int, explicit: bool
    ) -> None:
        super().__init__(model)
        self.cache = FixedCache(example, context)
        self.mixers, self.context, self.explicit = mixers, context, explicit
        self.keywords = set(inspect.signature(model.forward).parameters)

    def forward(self, tokens: Tensor, start: Tensor) -> Tensor:
        positions = torch.arange(tokens.size(1)) + start[0]
        cache = self.cache.at(start[0], positions)
        arguments = {"past_key_values": cache, "cache_params": cache, "logits_to_keep": 1}
        if self.explicit:
            mask = torch.ones(1, self.context, dtype=torch.int64)
            arguments |= {"attention_mask": mask, "position_ids": positions[None]}
        arguments = {name: value for name, value in arguments.items() if name in self.keywords}
        with scanning(self.mixers, cache):
            logits: Tensor = self.call(tokens, use_cache=True, **arguments).logits
        return logits[:, -1]


def export(job: Job) -> Exported:
    context = job.context_or(CONTEXT)
    chunk = min(job.chunk, context)
    _fix_rotary_frequencies(job.model, context)
    program = _export_decoder(job, context, chunk)
    constants = {
        "get_max_seq_len": chunk,
        "get_max_context_len": context,
        "enable_dynamic_shape": chunk > 1,
        "use_kv_cache": True,
        "use_sdpa_with_kv_cache": False,
        "get_vocab_size": job.model.config.get_text_config(decoder=True).vocab_size,
        "get_bos_id": job.model.generation_config.bos_token_id,
        "get_eos_ids": job.end_tokens() or None,
    }
    known = {name: value for name, value in constants.items() if value is not None}
    return Exported({"forward": program}, known)


def _export_decoder(job: Job, context: int, chunk: int) -> ExportedProgram:
    model, length = job.model, TRIAL[-1][1]
    job.progress.begin("trying the model")
    keywords = {"past_key_values", "cache_params"} & {*inspect.signature(model.forward).parameters}
    if not keywords:
        raise Error(f"{type(model).__name__} does not use the cache of transformers\n{BY_HAND}")
    vocabulary = model.get_input_embeddings().weight.size(0)
    text = torch.linspace(vocabulary // 8, vocabulary // 2, length).long()[None]
    with explaining("run"):
        expected = Method(model).call(text, use_cache=False).logits
        example = transformers.DynamicCache(config=model.config)
        arguments = dict.fromkeys(keywords, example) | {"use_cache": True}
        mixers = find_mixers(model, example, lambda: Method(model).call(text, **arguments))

    def attempt(explicit: bool) -> ExportedProgram:
        with explaining("run"):
            decoder = Decoder(model, example, mixers, length + 2, explicit)
            for start, end in TRIAL:
                logits = decoder(text[:, start:end], torch.tensor([start]))
                expect_same(logits, expected[:, end - 1])
        shapes = ({1: Dim("tokens", min=1, max=chunk)} if chunk > 1 else None, None)
        inputs = text[:, : min(chunk, 3)].clone(), torch.tensor([0])
        return job.export(Decoder(model, example, mixers, context, explicit), inputs, shapes)

    # Most models make their mask and positions from the cache. The others must be given both.
    try:
        return attempt(explicit=False)
    except Error as first:
        try:
            return attempt(explicit=True)
        except Error:
            raise first from first.__cause__


def _fix_rotary_frequencies(model: Any, context: int) -> None:
    """Some models switch frequencies once a text passes a length, which an export cannot follow."""
    for module in model.modules():
        kind = getattr(module, "rope_type", None)
        if kind == "longrope":
            limit = module.config.rope_parameters["original_max_position_embeddings"]
            if context > limit:
                raise Error(
                    f"the model changes its rotary embedding after {limit} tokens, which outdates "
                    "its cache; give a context of at most that"
                )
        if kind in ("longrope", "dynamic"):
            module.rope_type = "default"

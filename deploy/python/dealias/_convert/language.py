"""A language model as ExecuTorch's `TextLLMRunner` calls it."""

import contextlib
import inspect
import operator
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim, ExportedProgram

from .._errors import Error
from .cache import FixedCache, cache_keyword
from .recurrence import Mixer, finding_mixers, scanning
from .sampling import sample_calls
from .task import Exported, Job, expect_same, explaining
from .weights import Method

CONTEXT = 2048
ASSERT = torch.ops.aten._assert_scalar.default
# The calls that a decoder is tried with: the second text starts over the remains of the first.
TRIAL = [(0, 2), (0, 3), (3, 5), (5, 6)]


class Decoder(Method):
    """Maps tokens[1, n] and the position of the first to the logits after the last."""

    next_position: Tensor

    def __init__(
        self, model: Any, example: Any, mixers: list[Mixer], context: int, trimmed: bool
    ) -> None:
        super().__init__(model)
        # PyTorch bounds a trimmed cache's start by room for two tokens, hence the spare row.
        self.cache = FixedCache(example, context + trimmed)
        self.mixers, self.trimmed = mixers, trimmed
        if mixers:
            self.register_buffer("next_position", torch.zeros(1, dtype=torch.int64))
        self.keyword = cache_keyword(model)
        can_skip = "logits_to_keep" in inspect.signature(model.forward).parameters
        self.options = {"use_cache": True} | ({"logits_to_keep": 1} if can_skip else {})

    def forward(self, tokens: Tensor, start: Tensor) -> Tensor:
        if self.mixers:
            follows = (start == 0) | (start == self.next_position)
            torch._assert_async(follows, "a recurrent layer can only continue, or start at 0")
            self.next_position.copy_(start + tokens.size(1))
        cache = self.cache.at(start[0], tokens.size(1), self.trimmed)
        with scanning(self.mixers, cache):
            logits: Tensor = self.call(tokens, **self.options, **{self.keyword: cache}).logits
        return logits[:, -1]


def export(job: Job) -> Exported:
    context = job.context_or(CONTEXT)
    if context < TRIAL[-1][1]:
        raise Error(f"the context must hold at least {TRIAL[-1][1]} tokens")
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
    calls = sample_calls(job, context, chunk) if job.calibrate else None
    tokens = program.example_inputs[0][0]
    next_token = tokens[:, :1], torch.tensor([min(tokens.size(1), context - 1)])
    return Exported({"forward": program}, known, calls, [next_token])


def _export_decoder(job: Job, context: int, chunk: int) -> ExportedProgram:
    model, length = job.model, TRIAL[-1][1]
    job.progress.begin("trying the model")
    vocabulary = model.get_input_embeddings().weight.size(0)
    text = torch.linspace(vocabulary // 8, vocabulary // 2, length).long()[None]
    with explaining("run"):
        example = transformers.DynamicCache(config=model.config)
        arguments = {cache_keyword(model): example, "use_cache": True}
        with finding_mixers(model, example) as mixers:
            expected = Method(model).call(text, **arguments).logits

    def attempt(trimmed: bool) -> ExportedProgram:
        with explaining("run"):
            decoder = Decoder(model, example, mixers, context, trimmed)
            for start, end in TRIAL:
                logits = decoder(text[:, start:end], torch.tensor([start]))
                expect_same(logits, expected[:, end - 1])
        shapes = ({1: Dim("tokens", min=1, max=chunk)} if chunk > 1 else None, None)
        inputs = text[:, : min(chunk, 3)].clone(), torch.tensor([0])
        return job.export(Decoder(model, example, mixers, context, trimmed), inputs, shapes)

    # Most models mask the rows that are not filled yet. Older ones take every row for a token, or
    # read the position as a size.
    with contextlib.suppress(Error):
        program = attempt(trimmed=False)
        if not program.graph.find_nodes(op="call_function", target=torch.ops.aten.item.default):
            return program
    return _allow_single_tokens(attempt(trimmed=True))


def _allow_single_tokens(program: ExportedProgram) -> ExportedProgram:
    """PyTorch traces as if a chunk had two tokens or more, and asserts so of sizes equal to it."""
    for node in program.graph.find_nodes(op="call_function", target=ASSERT):
        condition = node.args[0]
        if getattr(condition, "target", None) is operator.ge and condition.args[1] == 2:
            program.graph.erase_node(node)
    return program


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

"""Text that a language model writes by itself, as the calls on which it is calibrated."""

from typing import Any

import torch
from torch import Tensor

from .task import Job, explaining
from .weights import Method

# Many short texts take fewer steps than one long one, and differ more.
TEXTS, STEPS = 16, 32
# The texts are joined, and cut into documents of this many tokens.
DOCUMENT = 256


def sample_calls(job: Job, keyword: str, context: int, chunk: int) -> list[tuple[Tensor, ...]]:
    """`keyword` is the one under which the model takes its cache."""
    first = job.tokenizer("").input_ids[:1] if job.tokenizer is not None else []
    with explaining("run"):
        tokens = _sample(job, keyword, first, min(STEPS, context - 2)).flatten()
    calls = []
    for body in tokens.split(min(DOCUMENT, context) - len(first)):  # type: ignore[no-untyped-call]
        document = torch.cat([torch.tensor(first, dtype=torch.int64), body])[None]
        for start in range(0, document.size(1), chunk):
            calls.append((document[:, start : start + chunk].clone(), torch.tensor([start])))
    return calls


def _sample(job: Job, keyword: str, first: list[int], steps: int) -> Tensor:
    """Each text opens with a random token. The seed is fixed, so that the file is too."""
    random = torch.Generator().manual_seed(0)
    vocabulary = job.model.get_input_embeddings().weight.size(0)
    # Tokenizers number the common words first, after the bytes and the special tokens.
    tokens = torch.randint(vocabulary // 32, vocabulary // 8 + 1, (TEXTS, 1), generator=random)
    tokens = torch.cat([torch.tensor([first] * TEXTS, dtype=torch.int64), tokens], 1)
    model, cache = Method(job.model), None
    texts: list[Tensor] = []
    job.progress.begin("writing text for calibration")
    for step in range(steps):
        result: Any = model.call(tokens, use_cache=True, **{keyword: cache})
        tokens = torch.multinomial(result.logits[:, -1].softmax(-1), 1, generator=random)
        cache = result[keyword]
        texts.append(tokens)
        job.progress.count("writing text for calibration", step + 1, steps, "steps")
    return torch.cat(texts, 1)

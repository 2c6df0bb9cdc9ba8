"""Text that a language model writes by itself, as the calls on which it is calibrated."""

import torch
import transformers
from torch import Tensor

from .cache import cache_keyword
from .task import Job, explaining
from .weights import Method

# Many short texts take fewer steps than one long one, and differ more.
TEXTS, STEPS = 16, 32
# The texts are joined, and cut into documents of this many tokens.
DOCUMENT = 256


def sample_calls(job: Job, context: int, chunk: int) -> list[tuple[Tensor, ...]]:
    first = job.tokenizer("").input_ids[:1] if job.tokenizer is not None else []
    with explaining("run"):
        tokens = _sample(job, first, min(STEPS, context - 2)).flatten()
    calls: list[tuple[Tensor, ...]] = []
    for body in tokens.split(min(DOCUMENT, context) - len(first)):  # type: ignore[no-untyped-call]
        document = torch.cat([torch.tensor(first, dtype=torch.int64), body])[None]
        for start in range(0, document.size(1), chunk):
            calls.append((document[:, start : start + chunk].clone(), torch.tensor([start])))
    return calls


def _sample(job: Job, first: list[int], steps: int) -> Tensor:
    """Each text opens with a random token. The seed is fixed, so that the file is too."""
    random = torch.Generator().manual_seed(0)
    vocabulary = job.model.get_input_embeddings().weight.size(0)
    # Tokenizers number the common words first, after the bytes and the special tokens.
    tokens = torch.randint(vocabulary // 32, vocabulary // 8 + 1, (TEXTS, 1), generator=random)
    tokens = torch.cat([torch.tensor([first] * TEXTS, dtype=torch.int64), tokens], 1)
    model, cache = Method(job.model), transformers.DynamicCache(config=job.model.config)
    arguments = {cache_keyword(job.model): cache, "use_cache": True}
    texts: list[Tensor] = []
    job.progress.begin("writing text for calibration")
    for step in range(steps):
        logits = model.call(tokens, **arguments).logits
        tokens = torch.multinomial(logits[:, -1].softmax(-1), 1, generator=random)
        texts.append(tokens)
        job.progress.count("writing text for calibration", step + 1, steps, "steps")
    return torch.cat(texts, 1)

"""Models that are called once: text encoders and image classifiers."""

import json
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim

from .._errors import Error
from .checkpoint import find_file
from .task import Exported, Job
from .weights import Method

CONTEXT = 512
IMAGE_SIZE = 224


class TextEncoder(Method):
    """Gives the model's first result: the last hidden state, or logits."""

    def forward(self, tokens: Tensor, mask: Tensor, types: Tensor | None = None) -> Any:
        pairs = {} if types is None else {"token_type_ids": types}
        return self.call(tokens, attention_mask=mask, **pairs)[0]


class ImageClassifier(Method):
    def forward(self, pixels: Tensor) -> Any:
        return self.call(pixels).logits


def export_text(job: Job, takes_pairs: bool = False) -> Exported:
    job.model.config.use_cache = False
    context = job.context_or(CONTEXT)
    ones = torch.ones(min(job.batch, 2), min(context, 3), dtype=torch.int64)
    inputs: tuple[Tensor, ...] = (ones, ones.clone())
    if takes_pairs and getattr(job.model.config, "type_vocab_size", 0) > 1:
        inputs += (ones.clone(),)
    shape = {0: _up_to("batch", job.batch), 1: _up_to("tokens", context)}
    program = job.export(TextEncoder(job.model), inputs, (shape,) * len(inputs))
    return Exported({"forward": program}, {"get_max_seq_len": context})


def export_image(job: Job) -> Exported:
    if job.context:
        raise Error("an image classifier has no context; leave it out")
    channels = getattr(job.model.config, "num_channels", 3)
    pixels = torch.zeros(min(job.batch, 2), channels, *_image_size(job.model))
    shapes = ({0: _up_to("batch", job.batch)},)
    return Exported({"forward": job.export(ImageClassifier(job.model), (pixels,), shapes)})


def _up_to(name: str, most: int) -> Any:
    return Dim(name, min=1, max=most) if most > 1 else None


def _image_size(model: Any) -> tuple[int, int]:
    """What the checkpoint's preprocessor gives, or else what its config says."""
    path = find_file(model.name_or_path, "preprocessor_config.json")
    settings = json.loads(path.read_bytes()) if path else {}
    crop = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = crop or settings.get("size") or getattr(model.config, "image_size", IMAGE_SIZE)
    if isinstance(size, dict):
        size = [size.get(side, size.get("shortest_edge")) for side in ("height", "width")]
    height, width = (size, size) if isinstance(size, int) else size
    return height, width

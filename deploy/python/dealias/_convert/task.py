"""What the tasks have in common: their settings, their result, and how they export."""

import contextlib
import io
import itertools
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram

from .._errors import Error, printable
from .._progress import Progress
from .._serializer import collections_paused

BY_HAND = (
    "Export the model yourself with torch.export.export, and give the result to dealias.lower; "
    "or try a newer release of transformers."
)


@dataclass(frozen=True)
class Job:
    model: Any
    tokenizer: Any  # None if the checkpoint has none
    context: int | None
    chunk: int
    batch: int
    calibrate: bool
    progress: Progress

    def context_or(self, default: int, attribute: str = "max_position_embeddings") -> int:
        known = getattr(self.model.config.get_text_config(decoder=True), attribute, None) or 0
        if self.context and 0 < known < self.context:
            raise Error(f"the model has {known} positions; give a context of at most that")
        return self.context or (min(default, known) if known > 0 else default)

    def end_tokens(self) -> list[int]:
        ids = [self.model.generation_config.eos_token_id]
        ids += [self.tokenizer.eos_token_id] if self.tokenizer is not None else []
        lists = (each if isinstance(each, list) else [each] for each in ids if each is not None)
        return list(dict.fromkeys(itertools.chain(*lists)))

    def export(
        self, method: Any, inputs: tuple[Tensor, ...], shapes: Any = None
    ) -> ExportedProgram:
        lists = (each for each in method.modules() if isinstance(each, torch.nn.ModuleList))
        layers = max(lists, key=len, default=torch.nn.ModuleList())
        self.progress.begin("exporting")
        with contextlib.ExitStack() as hooks, explaining("export"), collections_paused():
            for done, layer in enumerate(layers):

                def show(*_: object, done: int = done) -> None:
                    self.progress.count("exporting", done + 1, len(layers), "layers")

                hooks.enter_context(layer.register_forward_hook(show))
            # On some failures PyTorch prints the whole graph.
            with contextlib.redirect_stderr(io.StringIO()):
                return torch.export.export(method, inputs, dynamic_shapes=shapes, strict=False)


@dataclass(frozen=True)
class Exported:
    programs: dict[str, ExportedProgram]
    constant_methods: dict[str, object] = field(default_factory=dict)
    calibration: list[tuple[Tensor, ...]] | None = None
    further_calls: list[tuple[Tensor, ...]] | None = None  # for the check, after the example


@contextlib.contextmanager
def explaining(action: str) -> Iterator[None]:
    """Turns a failure in the model's code into a message with its cause and its line."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).name.startswith("modeling_")]
        place = "".join(f" at {Path(f.filename).name}:{f.lineno}, `{f.line}`" for f in own[-1:])
        paragraph = str(error).strip().partition("\n\n")[0]
        cause = printable(f"{type(error).__name__}: {' '.join(paragraph.split()):.400}")
        raise Error(f"PyTorch cannot {action} the model{place}: {cause}\n{BY_HAND}") from error


def expect_same(actual: Tensor, expected: Tensor) -> None:
    """A model may keep its state or count its positions in a way that our cache does not follow."""
    error = float((actual - expected).abs().max() / expected.abs().max())
    if not error <= 1e-3:
        raise Error(
            f"with a cache of fixed size the model's logits differ from its own by {error:.1%}, so "
            f"the file would be wrong\n{BY_HAND}"
        )

"""Weights stay where the checkpoint is mapped, in its dtype, and the model computes in float32."""

import math
import mmap
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

HALVES = (torch.bfloat16, torch.float16)
PIECE = 1 << 18  # elements


class Method(torch.nn.Module):
    """A way to call a model. Its weights keep the names that they have in the model."""

    checkpoint: Any

    def __init__(self, model: Any) -> None:
        super().__init__()
        vars(self)["checkpoint"] = model  # and not a submodule
        self._modules.update(model._modules)
        self._parameters.update(model._parameters)
        self._buffers.update(model._buffers)

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """An export holds a cast of each half weight, which the compiler folds piece by piece."""
        model = self.checkpoint
        if not torch.compiler.is_exporting():
            with Widening():
                return model(*args, **kwargs)
        named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers()]
        wide = {name: tensor.float() for name, tensor in named if tensor.dtype in HALVES}
        # The tracer has replaced our references to the model's top-level weights, and not its own.
        for name in (*model._parameters, *model._buffers):
            if (tensor := getattr(self, name)) is not None:
                wide[name] = _widen(tensor)
        return torch.func.functional_call(model, wide, args, kwargs, tie_weights=False)


class Widening(TorchFunctionMode):
    """Every half tensor passes for float32, and is converted only for the call that reads it."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.embedding:
            return function(*args, **kwargs).float()
        if getattr(function, "__name__", None) == "__get__":
            value = function(*args)
            return torch.float32 if isinstance(value, torch.dtype) and value in HALVES else value
        if function is functional.linear and not kwargs and args[1].dtype in HALVES:
            return _linear(*args)
        args, kwargs = pytree.tree_map_only(Tensor, _widen, (args, kwargs))
        return function(*args, **kwargs)


def _widen(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALVES else tensor


def _linear(operand: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """One buffer serves all pieces. Fresh ones would fragment the heap as much as a whole copy."""
    rows = max(1, PIECE // weight.size(1))
    operand, buffer = _widen(operand), torch.empty(rows, weight.size(1))
    result = operand.new_empty(*operand.shape[:-1], len(weight))
    for start in range(0, len(weight), rows):
        piece = weight[start : start + rows]
        wide = buffer[: len(piece)].copy_(piece)
        result[..., start : start + rows] = functional.linear(operand, wide)
    return result if bias is None else result + bias


class JoiningOnDisk(TorchFunctionMode):
    """transformers joins the experts of a layer as it loads them. Here it does so in a mapped file,
    which has no name, and goes when the tensor does."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (torch.cat, torch.stack) and args and not args[0][0].is_meta:
            like = function([part.to("meta") for part in args[0]], *args[1:], **kwargs)
            if like.numel() >= PIECE:
                kwargs = kwargs | {"out": self.empty(like.shape, like.dtype)}
        return function(*args, **kwargs)

    def empty(self, shape: torch.Size, dtype: torch.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        with tempfile.TemporaryFile(dir=self.folder) as file:
            # A full disk must fail here. A write to the mapping would end the process.
            for done in range(0, size, PIECE):
                file.write(bytes(min(PIECE, size - done)))
            file.flush()
            return torch.frombuffer(mmap.mmap(file.fileno(), size), dtype=dtype).view(shape)

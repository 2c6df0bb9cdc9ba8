"""A cache of transformers whose tensors have fixed sizes, and are the buffers of a module."""

import copy
import functools
import inspect
import mmap
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .._errors import Error
from .task import BY_HAND

# The attributes of a layer that attention uses. Any other tensor in it is recurrent state.
ROWS = ("keys", "values")
CONSTANTS = ("_sliding_window_tensor",)


class FixedCache(torch.nn.Module):
    """Takes its kinds of layers and their sizes from `example`, a cache that the model filled."""

    def __init__(self, example: Any, context: int) -> None:
        super().__init__()
        self.example, self.context = example, context
        self.layers = torch.nn.ModuleList(_Buffers(layer, context) for layer in example.layers)

    def at(self, start: Tensor, count: int, trimmed: bool = False) -> Any:
        """The cache for `count` tokens from the position `start`, of which 0 begins a new text.

        The model is shown all rows, or if `trimmed` only those up to the last token's.
        """
        positions = torch.arange(count) + start
        call = {"positions": positions, "start": start, "visible": self.context}
        if trimmed:
            first: Any = start.item()
            torch._check(first >= 0)
            torch._check(first + count <= self.context)
            call |= {"start": first, "visible": first + count}
        cache = copy.copy(self.example)
        cache.layers = []
        for example, buffers in zip(self.example.layers, self.layers, strict=True):
            rows = dict(buffers.named_buffers())
            state = [rows.pop(f"state_{index}") for index in range(len(state_of(example)))]
            for tensor in state:
                tensor.masked_fill_(start == 0, 0)
            kind: type = type(example)
            layer: Any = object.__new__(_fixed(kind))
            vars(layer).update(vars(with_state(example, state)))
            vars(layer).update(rows | call)
            cache.layers.append(layer)
        return cache


def cache_keyword(model: Any) -> str:
    """The name under which a model takes and returns its cache varies by family and release."""
    for keyword in ("cache", "past_key_values", "cache_params"):
        if keyword in inspect.signature(model.forward).parameters:
            return keyword
    raise Error(f"{type(model).__name__} does not use the cache of transformers\n{BY_HAND}")


def state_of(layer: Any) -> list[Tensor]:
    """What a convolution or a state-space layer remembers."""
    return [leaf for leaf in pytree.tree_leaves(_attributes(layer)) if isinstance(leaf, Tensor)]


def with_state(layer: Any, state: Iterable[Tensor]) -> Any:
    tensors: Iterator[Tensor] = iter(state)
    result = copy.copy(layer)
    vars(result).update(pytree.tree_map_only(Tensor, lambda _: next(tensors), _attributes(layer)))
    return result


def _attributes(layer: Any) -> dict[str, Any]:
    ours = (*ROWS, *CONSTANTS, "start", "positions")
    return {name: value for name, value in vars(layer).items() if name not in ours}


class _Buffers(torch.nn.Module):
    def __init__(self, layer: Any, context: int) -> None:
        super().__init__()
        for name in ROWS:
            if (rows := getattr(layer, name, None)) is not None:
                self.register_buffer(name, _zeros(*rows.shape[:-2], context, rows.size(-1)))
        for index, tensor in enumerate(state_of(layer)):
            self.register_buffer(f"state_{index}", tensor.new_zeros(tensor.shape))


def _zeros(*sizes: int) -> Tensor:
    """They take no memory until they are written."""
    pages = mmap.mmap(-1, 4 * torch.Size(sizes).numel(), flags=mmap.MAP_PRIVATE)
    return torch.frombuffer(pages, dtype=torch.float32).view(sizes)


class _FixedLayer:
    """Keeps a token's keys and values in the row of its position.

    The model's own mask hides later rows, which may be an earlier text's, and those that have left
    a sliding window.
    """

    _layer_type = None  # or transformers would register the subclass for all models
    is_compileable = True
    is_written = False
    keys: Tensor
    values: Tensor
    positions: Tensor
    start: Tensor | int
    visible: int

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self.keys.index_copy_(-2, self.positions, keys)
        self.values.index_copy_(-2, self.positions, values)
        self.is_written = True
        return self.keys[..., : self.visible, :], self.values[..., : self.visible, :]

    def get_seq_length(self) -> Tensor | int:
        return self.start + self.positions.size(0) if self.is_written else self.start

    def get_mask_sizes(self, *_: Any) -> tuple[int, int]:
        return self.visible, 0


@functools.cache
def _fixed(kind: type) -> type:
    return type(kind.__name__, (_FixedLayer, kind), {})

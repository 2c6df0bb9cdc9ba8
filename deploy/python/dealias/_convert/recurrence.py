"""Convolutional and state-space layers on any number of tokens.

transformers calls such a layer a mixer. It continues from a mixer's state only for one token at a
time, so a chunk becomes a `scan` over its tokens. The body of a loop is neither delegated nor
quantized, so the linear layers at the mixer's two ends, which hold most of its weights, stay
outside it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module
from torch.utils import _pytree as pytree

from .cache import state_of, with_state


@dataclass(frozen=True)
class Mixer:
    module: Module
    layer: int  # of the cache
    before: list[Module]  # the linear layers that read its input
    after: list[Module]  # the one that gives its result, if there is one


@dataclass
class _Call:
    module: Module
    operand: Tensor | None
    states_before: list[int]
    states_after: list[int]
    result: object


@contextlib.contextmanager
def finding_mixers(model: Module, cache: Any) -> Iterator[list[Mixer]]:
    """Watches the block fill the empty cache, and then fills the list.

    A mixer is the innermost module whose call makes all the state of a layer.
    """
    mixers: list[Mixer] = []
    calls: list[_Call] = []
    entered: list[list[int]] = []

    def count() -> list[int]:
        return [len(state_of(layer)) for layer in cache.layers]

    def leave(module: Module, args: Any, kwargs: Any, result: object) -> None:
        calls.append(_Call(module, _first_tensor(args, kwargs), entered.pop(), count(), result))

    empty = count()
    with contextlib.ExitStack() as hooks:
        if any(hasattr(layer, "conv_states") for layer in cache.layers):
            for module in model.modules():
                enter = module.register_forward_pre_hook(lambda *_: entered.append(count()))
                hooks.enter_context(enter)
                hooks.enter_context(module.register_forward_hook(leave, with_kwargs=True))
        yield mixers
    for layer, (first, last) in enumerate(zip(empty, count(), strict=False)):
        if first != last:
            whole = (c for c in calls if c.states_before[layer] == first)
            mixer = next(c for c in whole if c.states_after[layer] == last)
            inside = {each for each in mixer.module.modules() if isinstance(each, Linear)}
            linear = [call for call in calls if call.module in inside]
            before = [call.module for call in linear if call.operand is mixer.operand]
            after = [call.module for call in linear if call.result is mixer.result]
            mixers.append(Mixer(mixer.module, layer, before, after))


def scanning(mixers: list[Mixer], cache: Any) -> contextlib.AbstractContextManager[None]:
    return _replacing_forward({m.module: functools.partial(_scan, m, cache) for m in mixers})


def _scan(mixer: Mixer, cache: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    hidden = _first_tensor(args, kwargs)
    assert hidden is not None
    layer = cache.layers[mixer.layer]
    state = state_of(layer)
    chunks = [hidden, *(linear(hidden) for linear in mixer.before)]
    weights = dict(mixer.module.named_parameters()) | dict(mixer.module.named_buffers())

    def step(*operands: Tensor) -> list[Tensor]:
        """The body may use no tensor but its operands."""
        rest = iter(operands)
        cache.layers[mixer.layer] = with_state(layer, [next(rest).clone() for _ in state])
        token, *projections = (next(rest)[None, None] for _ in chunks)
        forwards: dict[Module, Callable[..., Any]] = {linear: lambda x: x for linear in mixer.after}
        for linear, projection in zip(mixer.before, projections, strict=True):
            forwards[linear] = functools.partial(lambda result, _: result.clone(), projection)
        forwards[mixer.module] = functools.partial(type(mixer.module).forward, mixer.module)
        arguments = pytree.tree_map(lambda x: token if x is hidden else x, (args, kwargs))
        with _replacing_forward(forwards):
            own = dict(zip(weights, rest, strict=True))
            result = torch.func.functional_call(mixer.module, own, *arguments, tie_weights=False)
        return [*state_of(cache.layers[mixer.layer]), result[0, 0].clone()]

    rows = [chunk[0] for chunk in chunks]
    *new_state, results = torch.ops.higher_order.scan(step, state, rows, (*weights.values(),))
    cache.layers[mixer.layer] = layer
    for old, new in zip(state, new_state, strict=True):
        old.copy_(new)
    return torch.nn.Sequential(*mixer.after)(results[None])  # type: ignore[no-any-return]


def _first_tensor(args: Any, kwargs: Any) -> Tensor | None:
    return next((each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)), None)


@contextlib.contextmanager
def _replacing_forward(forwards: Mapping[Module, Callable[..., Any]]) -> Iterator[None]:
    earlier = {module: module.forward for module in forwards}
    try:
        for module, forward in forwards.items():
            module.forward = forward
        yield
    finally:
        for module, forward in earlier.items():
            module.forward = forward

"""A program that cannot be compiled gets an error that names the cause and the way out."""

import json

import pytest
import torch
from catalog import Function
from comparison import ask, post, saved_graph


def problem_with(url, text):
    reply = ask(url, "", text)
    assert reply.status >= 400
    return json.loads(reply.body)


def exported(function, *arguments):
    return saved_graph(torch.export.export(Function(function), arguments))


def test_all_unknown_operators_are_named_at_once(url):
    library = torch.library.Library("unheard", "DEF")
    names = ("first", "second", "third")
    for name in names:
        library.define(f"{name}(Tensor x) -> Tensor")
        library.impl(name, torch.sin, "CompositeExplicitAutograd")
    ops = torch.ops.unheard
    text = exported(lambda x: ops.third(ops.first(ops.second(ops.first(x)))), torch.ones(2))
    problem = problem_with(url, text)
    assert problem["code"] == "unknown_operator"
    assert [problem["detail"].count(f"unheard.{name}") for name in names] == [1, 1, 1]


def test_quantization_needs_no_schemas(url):
    import torch.ao.quantization.fx._decomposed

    quantize = torch.ops.quantized_decomposed.quantize_per_tensor.default
    text = exported(lambda x: quantize(x.mul_(2), 0.1, 0, -128, 127, torch.int8), torch.ones(2))
    assert b"quantize_per_tensor" in post(url, text, [], "opaque")


def test_jvp_is_refused_by_name(url):
    def derivative(x, direction):
        return torch.func.jvp(torch.sin, (x,), (direction,))

    program = torch.export.export(Function(derivative), (torch.ones(2), torch.ones(2)), strict=True)
    problem = problem_with(url, saved_graph(program))
    assert problem["code"] == "unsupported_operator"
    assert "torch.func.jvp" in problem["detail"]

    # The way out that the message gives.
    assert "make_fx" in problem["detail"]
    traced = torch.fx.experimental.proxy_tensor.make_fx(derivative)(torch.ones(2), torch.ones(2))
    post(
        url, saved_graph(torch.export.export(traced, (torch.ones(2), torch.ones(2)))), [], "opaque"
    )


def test_an_integer_above_int64_is_no_dimension(url):
    text = exported(lambda x: x.cumsum(-1), torch.ones(2))
    problem = problem_with(url, text.replace(b'"as_int": -1', b'"as_int": %d' % 2**63))
    assert problem["code"] == "invalid_program"
    assert "`dim`" in problem["detail"]


@pytest.mark.parametrize("strict", [False, True])
def test_a_cache_that_is_no_module_points_to_strict_export_unless_it_is_one(url, strict):
    class Cache:
        keys = torch.zeros(3)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cache = Cache()

        def forward(self, x):
            return self.cache.keys.add_(x) * 2

    program = torch.export.export(Model(), (torch.ones(3),), strict=strict)
    problem = problem_with(url, saved_graph(program))
    assert problem["code"] == "constant_written"
    assert ("strict=True" in problem["detail"]) != strict

"""The ways in which a program gets from PyTorch to dealias and back."""

import concurrent.futures
import contextlib
import gc
import json
import re
import subprocess

import pytest
import torch
from catalog import program
from comparison import TARGETS, assert_keeps_promise, post, saved_graph
from execution import trace
from programs import dynamic, models, regions

import dealias
from dealias._program import Request

SAMPLES = {
    "tied_weights": models.Decoder,
    "dynamic": dynamic.computed_bounds,
    "subgraphs": regions.nested_branches,
    "custom_operator": regions.custom_write_through_a_view,
}


def assert_same_meaning(compiled, original, target="opaque"):
    assert_keeps_promise(compiled, target)
    arguments = original.example_inputs[0]
    trace(compiled, arguments).assert_matches(trace(original, arguments))


@pytest.fixture(params=["engine", "daemon"])
def where(request):
    return request.getfixturevalue("url") if request.param == "daemon" else None


def graph_of(text):
    """Without what the client keeps to itself."""
    return json.loads(
        text, object_hook=lambda each: {key: each[key] for key in each.keys() - {"metadata"}}
    )["graph_module"]


@pytest.mark.parametrize("name", SAMPLES)
def test_our_serializer_writes_what_pytorchs_does(name):
    original = SAMPLES[name].export()
    assert graph_of(Request(original).text) == graph_of(saved_graph(original))


@pytest.mark.parametrize("name", SAMPLES)
def test_compile_gives_a_program_that_can_be_saved(where, tmp_path, name):
    original = SAMPLES[name].export()
    listing = str(original)
    result = dealias.compile(original, url=where)
    assert str(original) == listing
    assert re.match(r"opaque: nodes \d+ -> \d+, writes \d+ -> 0, ", str(result))
    assert result.diagnostics["after"]["writes"] == 0
    torch.export.save(result.program, tmp_path / "compiled.pt2")
    assert_same_meaning(torch.export.load(tmp_path / "compiled.pt2"), original)


@pytest.mark.parametrize("name", SAMPLES)
def test_pytorch_loads_compiled_archives(url, binary, tmp_path, name):
    original = SAMPLES[name].export()
    source, remote, local = (tmp_path / f"{stem}.pt2" for stem in ("source", "remote", "local"))
    schemas = Request(original).op_schemas
    torch.export.save(original, source, extra_files={"op_schemas.json": json.dumps(schemas)})
    dealias.compile_file(source, remote, url=url)
    subprocess.run([binary, "compile", source, "-o", local], check=True)
    for archive in (remote, local):
        assert_same_meaning(torch.export.load(archive), original)


def test_weights_are_neither_sent_nor_copied(url):
    original = torch.export.export(torch.nn.Linear(1000, 1000), (torch.ones(1000),))
    assert len(Request(original).text) < 10_000
    compiled = dealias.compile(original, url=url).program
    assert compiled.state_dict["weight"] is original.state_dict["weight"]


def test_nodes_keep_their_metadata(url):
    original = models.Decoder.export()
    for node in original.graph.nodes:
        node.meta["custom"] = {"origin": node.name}
    origins = {node.name: node.meta for node in original.graph.nodes}
    for node in dealias.compile(original, url=url).program.graph.nodes:
        if node.op == "call_function":
            origin = origins[node.meta["custom"]["origin"]]
            for key in ("stack_trace", "nn_module_stack", "torch_fn"):
                assert node.meta.get(key) == origin.get(key)


def test_guards_on_sizes_stay(url):
    original = program(("dynamic",))(lambda x: x.view(2, -1)[0].neg_() * 1).export()
    with pytest.raises(AssertionError, match="Guard failed"):
        dealias.compile(original, url=url).program.module()(torch.ones(7))


def test_refusal_quotes_the_users_line(where):
    class Tied(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("whole", torch.zeros(4))
            self.register_buffer("part", self.whole[:2])

        def forward(self, x):
            self.part.add_(x)
            return self.whole * 2

    line = Tied.forward.__code__.co_firstlineno + 1
    with pytest.raises(dealias.CompileError) as raised:
        dealias.compile(torch.export.export(Tied(), (torch.ones(2),)), url=where)
    assert raised.value.code == "shared_state_written"
    assert f"test_client.py:{line}: error: " in str(raised.value)
    assert str(raised.value).endswith("\n    self.part.add_(x)")


@pytest.mark.parametrize("version", ["2.8", "2.9", "2.15", "2.16"])
def test_export_of_another_pytorch(url, fixtures, version):
    """These are the example too, so they take the weights of its archive."""
    original = torch.export.load(fixtures / "example.pt2")
    text = (fixtures / f"pytorch-{version}.json").read_bytes()
    assert json.loads(text)["torch_version"].startswith(version)
    for target in TARGETS:
        answer = json.loads(post(url, text, [], target))
        assert_same_meaning(Request(original).load(answer), original, target)


class Halves(torch.nn.Module):
    def __init__(self, split, device="cpu"):
        super().__init__()
        for name, part in zip(
            ("keys", "values"), split(torch.zeros(4, 2, 2, device=device)), strict=True
        ):
            self.register_buffer(name, part)

    def forward(self, x):
        self.keys.add_(x)
        return self.values * 2


@pytest.mark.parametrize(
    ("split", "device", "tied"),
    [
        (lambda whole: whole.chunk(2), "cpu", False),
        (lambda whole: whole.unbind(1), "cpu", False),
        (lambda whole: (whole[:3], whole[2:]), "cpu", True),
        (lambda whole: (whole[:, 0], whole[:, :, 1]), "cpu", True),
        (lambda whole: (whole, whole.clone()), "meta", False),
    ],
)
def test_only_buffers_with_a_byte_in_common_are_tied(url, binary, tmp_path, split, device, tied):
    original = torch.export.export(Halves(split, device), (torch.ones(2, device=device),))
    source, output = tmp_path / "in.pt2", tmp_path / "out.pt2"
    torch.export.save(original, source)
    assert subprocess.run([binary, "compile", source, "-o", output]).returncode == tied
    refusal = pytest.raises(dealias.CompileError, match="shared_state_written")
    with refusal if tied else contextlib.nullcontext():
        dealias.compile(original, url=url)
    with refusal if tied else contextlib.nullcontext():
        dealias.compile_file(source, output, url=url)


def test_threads_compile_at_once(where):
    originals = [sample.export() for sample in SAMPLES.values()] * 2
    with concurrent.futures.ThreadPoolExecutor(len(originals)) as pool:
        results = list(pool.map(lambda original: dealias.compile(original, url=where), originals))
    assert gc.isenabled()
    for result, original in zip(results, originals, strict=True):
        assert_same_meaning(result.program, original)


def test_what_pytorch_cannot_serialize_is_our_error(url):
    original = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
    (node,) = (node for node in original.graph.nodes if node.op == "call_function")
    node.args = (object(),)
    with pytest.raises(
        dealias.Error, match=r"cannot serialize.*Unsupported argument.*relu"
    ) as raised:
        dealias.compile(original, url=url)
    assert "\n" not in str(raised.value)


def test_undeclared_view_of_a_custom_operator_is_declared(url):
    library = torch.library.Library("client_test", "DEF")
    library.define("rows(Tensor x) -> (Tensor, Tensor)")
    library.impl("rows", lambda x: (x * 2, x[0]), "CompositeImplicitAutograd")

    class Writes(torch.nn.Module):
        def forward(self, x):
            y = x.clone()
            torch.ops.client_test.rows(y)[1].add_(1)
            return y

    original = torch.export.export(Writes(), (torch.ones(2, 2),))
    assert Request(original).op_schemas == ["client_test::rows(Tensor x) -> (Tensor, Tensor(*))"]
    with pytest.raises(dealias.CompileError, match="client_test"):
        dealias.compile(original, url=url)


def test_release_of_pytorch_is_bounded(monkeypatch):
    original = torch.export.export(torch.nn.ReLU(), (torch.ones(2),))
    monkeypatch.setattr(torch, "__version__", "2.7.1+cpu")
    with pytest.raises(dealias.Error, match=r"supports PyTorch 2\.8 to"):
        dealias.compile(original)
    monkeypatch.setattr(torch, "__version__", "3.0.0a0")
    with pytest.warns(UserWarning, match="untested"):
        dealias.compile(original)

"""What can be checked without the Vulkan runtime: our graphs, decoded with ExecuTorch's schema,
against the registry of operators that its own compiler uses."""

import functools
import json
import math
import struct
import subprocess
import tempfile
from importlib import resources
from pathlib import Path

import pytest
import torch
from device import Module, export, wave
from dispatches import MOST_GROUPS, cache_update, most_groups
from executorch.backends.vulkan import op_registry
from executorch.backends.vulkan.serialization.vulkan_graph_schema import VkMemoryLayout
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import VulkanDelegateHeader
from executorch.exir._serialize._program import deserialize_pte_binary
from quantized_cases import (
    QUANTIZED_CASES,
    export_llama,
    linear,
    llama,
    llama_in_four_bits,
    quantized,
    tied,
)
from torch import nn
from torch.export import Dim
from torch.nn import functional as f
from vulkan_cases import (
    CACHE_WRITES,
    CASES,
    cache_writer,
    declined_between_partitions,
    decoder,
    full_hd,
    layer,
    lower_to_vulkan,
)

PACKAGE = resources.files("executorch")
FEATURES = {
    key.partition("::")[2] if isinstance(key, str) else key.__name__: features
    for key, features in op_registry.vulkan_supported_ops.items()
}
ALIASES = {
    "update_cache.default": "update_cache",
    "llama.custom_sdpa.default": "custom_sdpa",
    # The runtime has this operator, but ExecuTorch's compiler never writes it.
    "et_vk.linear_q8csw.default": "et_vk.linear_q8ta_q8csw.default",
}
PROGRAMS = {
    name: lambda make=make: make().export() for name, make in (CASES | QUANTIZED_CASES).items()
}
PROGRAMS |= {"decoder": decoder, "4-bit llama": lambda: llama_in_four_bits(rounds_inputs=True)}
QUANTIZED_PRODUCTS = {"et_vk.linear_q8csw.default", "et_vk.linear_q4gsw.default"}
DTYPES = {"INT32": torch.int32, "FLOAT32": torch.float32}
PREPACK, CONVERSION = "et_vk.prepack.default", "aten.clone.default"


class Graph:
    def __init__(self, blob):
        header = VulkanDelegateHeader.from_bytes(blob[: VulkanDelegateHeader.EXPECTED_LENGTH])
        assert header.is_valid()
        assert header.bytes_offset + header.bytes_size == len(blob)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "graph.bin")
            path.write_bytes(blob[header.flatbuffer_offset :][: header.flatbuffer_size])
            schema = PACKAGE / "backends/vulkan/serialization/schema.fbs"
            flags = ["--json", "--strict-json", "--defaults-json", "-o", folder]
            subprocess.run([PACKAGE / "data/bin/flatc", *flags, schema, "--", path], check=True)
            text = path.with_suffix(".json").read_text()
        graph = json.loads(text.replace(": inf", ": Infinity").replace(": -inf", ": -Infinity"))
        self.values, self.calls, self.constants = (
            graph["values"],
            graph["chain"],
            graph["constants"],
        )
        self.inputs, self.outputs = graph["input_ids"], graph["output_ids"]
        self.weights = blob[header.bytes_offset :]

    def tensors(self, *ids):
        """By id: the tensors on the device among these values, and in their lists."""
        found = {}
        for i in ids:
            kind, value = self.values[i]["value_type"], self.values[i]["value"]
            if kind == "ValueList":
                found |= self.tensors(*value["items"])
            elif kind == "VkTensor" and value["constant_id"] < 0:
                found[i] = value
        return found

    def arguments(self, call):
        return [self.values[i]["value"] for i in call["args"]]

    def names(self):
        return [call["name"] for call in self.calls]


def graphs_of(lowered):
    program = deserialize_pte_binary(lowered.file).program
    delegates = program.execution_plan[0].delegates
    assert {delegate.id for delegate in delegates} <= {"VulkanBackend"}
    return [Graph(program.backend_delegate_data[d.processed.index].data) for d in delegates]


@functools.cache
def graph_of_case(name):
    lowered = lower_to_vulkan(PROGRAMS[name]())
    assert lowered.remarks("partition") == []
    (graph,) = graphs_of(lowered)
    return graph


def allows(choices, tensor):
    is_buffer = tensor["storage_type"] == "BUFFER"
    layouts = choices.valid_buffer_layouts if is_buffer else choices.valid_texture_layouts
    return VkMemoryLayout[tensor["memory_layout"]] in layouts


def check_call(graph, call):
    features = FEATURES[ALIASES.get(call["name"], call["name"])]
    *operands, result = call["args"]
    places = [(features.inputs_storage, features.inputs_dtypes, *p) for p in enumerate(operands)]
    for storages, dtypes, position, i in [
        *places,
        (features.outputs_storage, features.outputs_dtypes, 0, result),
    ]:
        for tensor in graph.tensors(i).values():
            # A reduction picks its storage by its dimensions; that of a last one takes buffers.
            is_row = features.pick_io_storage_fn is op_registry.pick_storage_for_reduce
            if is_row:
                dims = graph.values[operands[1]]["value"]
                assert dims.get("items", [dims.get("int_val")]) == [-1]
            choices = op_registry.utils.CONTIGUOUS_BUFFER if is_row else storages[position]
            assert allows(choices, tensor), (call, tensor)
            assert DTYPES[tensor["datatype"]] in dtypes[position], (call, tensor)
    storages = {tensor["storage_type"] for tensor in graph.tensors(*call["args"]).values()}
    assert len(storages) <= 1 or call["name"] == CONVERSION


@pytest.mark.parametrize("name", PROGRAMS)
def test_calls_are_in_the_registry(name):
    graph = graph_of_case(name)
    for call in graph.calls:
        if call["name"] != PREPACK:
            check_call(graph, call)


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_tensor_is_overwritten_while_it_is_needed(name):
    graph = graph_of_case(name)
    holders = {}

    def place(i, tensor):
        return tensor["mem_obj_id"] if tensor["mem_obj_id"] >= 0 else f"own {i}"

    def write(*ids):
        holders.update({place(i, tensor): i for i, tensor in graph.tensors(*ids).items()})

    def read(*ids):
        assert all(holders[place(i, tensor)] == i for i, tensor in graph.tensors(*ids).items())

    write(*graph.inputs)
    for call in graph.calls:
        write(call["args"][-1])
        read(*call["args"])
    read(*graph.outputs)
    inline = [c for c in graph.constants if "named_key" not in c]
    assert all(c["offset"] + c["length"] <= len(graph.weights) for c in inline)


def assert_any_device_runs(graph):
    assert {name: n for name, n in most_groups(graph).items() if n > MOST_GROUPS} == {}
    # These shaders read their levels as 32-bit words.
    levels = {call["args"][1] for call in graph.calls if call["name"] in QUANTIZED_PRODUCTS}
    for i, value in enumerate(graph.values):
        if value["value_type"] == "VkTensor" and i not in levels:
            assert value["value"]["datatype"] in DTYPES


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_tensor_needs_8_bit_storage(name):
    assert_any_device_runs(graph_of_case(name))


def blank(*sizes):
    return torch.empty(sizes)


THREADS = 64 * MOST_GROUPS
# A function, the sizes of its input, and whether all of it runs on the device.
LARGE = {
    "the longest buffer": (torch.exp, (THREADS,), True),
    "a longer buffer": (torch.exp, (THREADS + 1,), False),
    "a frame": (full_hd(), (1, 3, 1080, 1920), True),
    "a frame to a small image": (nn.AvgPool2d(8), (1, 3, 1080, 1920), True),
    "a frame to one channel": (nn.Conv2d(3, 1, 1), (1, 3, 1080, 1920), True),
    "a frame and a constant one": (layer(torch.add, w=blank(3, 1080, 1920)), (3, 1080, 1920), True),
    "a permuted frame": (lambda x: x.permute(2, 0, 1) * 2, (1080, 1920, 3), False),
    "a compared frame": (lambda x: torch.where(x > 0, x, 1), (3, 1080, 1920), False),
    "a batch of frames": (nn.Conv2d(3, 4, 3), (2, 3, 1080, 1920), False),
    "a broadcast": (lambda x: x[:, None] * x, (3000,), False),
    "cat": (lambda x: torch.cat([x, -x]).exp(), (3_000_000,), False),
    "cat of frames": (lambda x: torch.cat([x, -x], 1).exp(), (1, 3, 1080, 1920), False),
    "pointwise": (nn.Conv2d(1, 24, 1), (1, 1, 1100, 1200), True),
    "depthwise": (nn.Conv2d(12, 12, 7, groups=12), (1, 12, 1080, 1920), False),
    "unfolded windows": (nn.Conv2d(3, 4, 2), (1, 3, 1080, 1920), False),
    "softmax of many rows": (lambda x: x.softmax(1), (MOST_GROUPS + 1, 2), False),
    "softmax of many heads": (lambda x: x.softmax(3), (256, 256, 2, 2), False),
    "softmax of channels": (lambda x: x.softmax(1), (1, 3, 512, 512), True),
    "norm": (nn.LayerNorm(2), (MOST_GROUPS + 1, 2), True),
    "argmax": (lambda x: x.argmax(1), (MOST_GROUPS + 1, 2), False),
    "many matrices": (lambda x: torch.bmm(x, x), (MOST_GROUPS + 1, 2, 2), False),
    "many logits": (nn.Linear(4, 50000), (128, 4), True),
    "a large weight": (nn.Linear(2100, 2100), (1, 2100), True),
    "long weights": (
        layer(lambda w, x: x @ w, w=blank(2, 300000, 2)),
        (2, 1, 300000),
        False,
    ),
    "a large table": (layer(lambda m, x: m(x.argmax(1)), nn.Embedding(70000, 64)), (2, 9), False),
    "a large constant": (layer(lambda w, x: w @ x, w=blank(2100, 2100)), (2100, 2), False),
    "large state": (layer(lambda s, x: s.add_(x) * 2, s=torch.zeros(3, 1080, 1920)), (1,), True),
}


@pytest.mark.parametrize("name", LARGE)
def test_no_dispatch_has_too_many_groups(name):
    function, sizes, is_on_device = LARGE[name]
    parts = {"layer": function} if isinstance(function, nn.Module) else {}
    lowered = lower_to_vulkan(export(Module(lambda _, x: function(x), **parts), (blank(*sizes),)))
    for graph in graphs_of(lowered):
        assert_any_device_runs(graph)
    outside = [r["message"] for r in lowered.remarks("partition") if r["code"] == "outside"]
    assert (outside == []) == is_on_device, outside


@pytest.mark.parametrize("sizes", CACHE_WRITES, ids=str)
def test_a_cache_update_has_no_spare_thread_to_clear_a_row(sizes):
    (graph,) = graphs_of(lower_to_vulkan(cache_writer(*sizes)))
    (call,) = (call for call in graph.calls if call["name"] == "update_cache.default")
    grid, group = cache_update(graph.arguments(call)[0])
    assert grid[1] % group[1] == 0


def test_softmax_never_reads_the_least_float():
    """Its shader seeks the maximum from -3.402823e38 up. This replays the calls before it."""
    (graph,) = graphs_of(lower_to_vulkan(export(lambda x: x.softmax(0), (wave(4),))))
    given = torch.tensor([torch.finfo(torch.float32).min, -math.inf, -1e38, 0.1])
    values = {graph.inputs[0]: given}
    for call in graph.calls[:-1]:
        ids, arguments = call["args"], graph.arguments(call)
        numbers = [argument["double_val"] for argument in arguments if "double_val" in argument]
        if call["name"] == PREPACK:
            offset = graph.constants[arguments[0]["constant_id"]]["offset"]
            values[ids[-1]] = torch.tensor(struct.unpack_from("f", graph.weights, offset))
        elif call["name"] == "aten.clamp.default":
            values[ids[-1]] = values[ids[0]].clamp(*numbers)
        else:
            assert call["name"] == "aten.add.Tensor"
            values[ids[-1]] = values[ids[0]] + values[ids[1]] * numbers[0]
    read = values[graph.calls[-1]["args"][0]]
    assert -3.402823e38 < read[0] < -3.4e38
    assert read[1:].equal(given[1:])


@pytest.mark.parametrize("least", [0, 2])
def test_a_size_that_may_be_zero_is_checked_on_the_host(least):
    shapes = ({0: Dim("rows", min=least, max=8)},)
    lowered = lower_to_vulkan(export(torch.exp, (wave(4, 6),), shapes))
    assert ("takes no empty tensor" in json.dumps(lowered.plan)) == (least == 0)


def test_a_weight_is_stored_once():
    """For two methods, three partitions in each, and a kernel of the host."""

    def function(m, x):
        for _ in range(3):
            x = f.linear(x, m.weight).cumsum(0)
        return x, torch.atan2(m.weight, x[0])

    model = Module(function, weight=wave(256, 256))
    programs = {name: export(model, (wave(rows, 256),)) for name, rows in [("a", 2), ("b", 3)]}
    lowered = lower_to_vulkan(programs)
    assert len(graphs_of(lowered)) == 3
    assert lowered.file.count(model.weight.numpy().tobytes()) == 1


def products_of(graph):
    return [name for name in graph.names() if "linear" in name or "mm" in name]


def test_a_4_bit_llama_keeps_its_weights_in_4_bits():
    assert products_of(graph_of_case("4-bit llama")) == ["et_vk.linear_q4gsw.default"] * 8


def test_the_option_quantize_leaves_no_product_in_floats():
    lowered = lower_to_vulkan(export_llama(llama()), "--quantize", "int4")
    assert lowered.remarks("partition") == []
    (graph,) = graphs_of(lowered)
    assert_any_device_runs(graph)
    assert set(products_of(graph)) == QUANTIZED_PRODUCTS
    assert "0 <= index < 40" in json.dumps(lowered.plan)


@pytest.mark.parametrize(("bits", "span", "width"), [(8, None, 1.1), (4, 32, 0.7)])
def test_a_quantized_table_that_is_tied_is_stored_once(bits, span, width):
    model = quantized(tied, 1024, 256, bits, span)
    lowered = lower_to_vulkan(export(model, (torch.tensor([1, 2]),)))
    assert lowered.remarks("partition") == []
    assert len(lowered.file) < width * 1024 * 256
    assert "0 <= index < 1024" in json.dumps(lowered.plan)


@pytest.mark.parametrize(
    ("sizes", "inputs", "calls"),
    [
        ((50001, 8, 8), 2, ["linear_q8csw", "linear", "cat"]),
        ((50001, 8, 8), 128, ["linear"]),  # too many results to join
        ((1 << 20, 16, 4, 4), 1, ["linear_q4gsw"] * 2 + ["cat"]),  # too many scales to upload
        ((8, 64, 8, 32), 2, ["linear"]),
    ],
    ids=str,
)
def test_what_one_quantized_shader_cannot_take_stays_on_the_device(sizes, inputs, calls):
    lowered = lower_to_vulkan(export(linear(*sizes), (blank(inputs, sizes[1]),)))
    assert lowered.remarks("partition") == []
    (graph,) = graphs_of(lowered)
    assert_any_device_runs(graph)
    assert [name.split(".")[1] for name in graph.names() if "slice" not in name] == calls


def test_a_convolutional_region_has_no_conversion_and_few_objects():
    def network(m, x):
        for block in m.blocks:
            x = x + block(x).relu() * 0.5
        return m.head(x.mean((2, 3)))

    blocks = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1) for _ in range(6))
    model = Module(network, blocks=blocks, head=nn.Linear(8, 3))
    (graph,) = graphs_of(lower_to_vulkan(export(model, (wave(1, 8, 6, 6),))))
    assert graph.names().count("et_vk.conv_with_clamp.default") == 6
    assert graph.names().count(CONVERSION) == 1
    tensors = graph.tensors(*range(len(graph.values))).values()
    assert len({t["mem_obj_id"] for t in tensors if t["storage_type"] == "TEXTURE_3D"} - {-1}) == 3


def test_a_position_is_a_symbolic_integer_and_a_cache_is_no_argument():
    """The inputs are the tokens, their start, and their end, which the host has for a guard."""
    graph = graph_of_case("decoder")
    tokens, *positions = (graph.values[i] for i in graph.inputs)
    assert tokens["value"]["dims"] == [1, 15]
    assert positions == [{"value_type": "SymInt", "value": {"value": at}} for at in (0, 15)]
    assert len(graph.outputs) == 1


def test_a_call_that_nothing_takes_is_decomposed_within_one_partition():
    graphs = graphs_of(lower_to_vulkan(declined_between_partitions()))
    assert [len(graph.inputs) for graph in graphs] == [1]


def test_a_cache_that_two_methods_share_stays_on_the_host():
    def step(m, x):
        return m.total.add_(x) * 2

    program = export(Module(step, total=wave(4)), (wave(4),))
    lowered = lower_to_vulkan({"forward": program, "again": program}, "--shared-arenas")
    assert lowered.plan["state_bytes"] == 16 + 16, "the cache and its marker"
    assert len(graphs_of(lowered)[0].inputs) == 2


@pytest.mark.parametrize(
    ("function", "operand", "reason"),
    [
        (lambda x: (x * 2).view(torch.int32) + 1, wave(4), "cannot bitcast"),
        (lambda x: x + 1, torch.arange(4), "may not fit in the device's 32 bits"),
        (lambda x: x + 1, wave(4).double(), "only float32"),
        (lambda x: x.abs() ** math.pi, wave(4), "power differs"),
        (lambda x: torch.max_pool2d(x, 2), torch.zeros(1, 2, 2050), "2048 texels"),
        (lambda x: x[:, None] * x, torch.zeros(6000), "128 MiB"),
    ],
)
def test_what_the_device_cannot_do_runs_on_the_host(function, operand, reason):
    lowered = lower_to_vulkan(export(function, (operand,)))
    remarks = lowered.remarks("expand") + lowered.remarks("partition")
    assert any(reason in remark["message"] for remark in remarks)

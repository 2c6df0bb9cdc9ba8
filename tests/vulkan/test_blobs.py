"""What can be checked without the Vulkan runtime: our graphs, decoded with ExecuTorch's schema,
against the registry of operators that its own compiler uses."""

import functools
import json
import math
import subprocess
import tempfile
from importlib import resources
from pathlib import Path

import pytest
import torch
from device import Module, export, wave
from executorch.backends.vulkan import op_registry
from executorch.backends.vulkan.serialization.vulkan_graph_schema import VkMemoryLayout
from executorch.backends.vulkan.serialization.vulkan_graph_serialize import VulkanDelegateHeader
from executorch.exir._serialize._program import deserialize_pte_binary
from torch import nn
from vulkan_cases import CASES, declined_between_partitions, decoder, lower_to_vulkan

PACKAGE = resources.files("executorch")
FEATURES = {
    key.partition("::")[2] if isinstance(key, str) else key.__name__: features
    for key, features in op_registry.vulkan_supported_ops.items()
}
ALIASES = {"update_cache.default": "update_cache", "llama.custom_sdpa.default": "custom_sdpa"}
DTYPES = {"BOOL": torch.bool, "INT32": torch.int32, "FLOAT32": torch.float32}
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
        self.weight_bytes = header.bytes_size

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

    def names(self):
        return [call["name"] for call in self.calls]


def graphs_of(lowered):
    program = deserialize_pte_binary(lowered.file).program
    delegates = program.execution_plan[0].delegates
    assert {delegate.id for delegate in delegates} == {"VulkanBackend"}
    return [Graph(program.backend_delegate_data[d.processed.index].data) for d in delegates]


@functools.cache
def graph_of_case(name):
    lowered = lower_to_vulkan(decoder() if name == "decoder" else CASES[name]().export())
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


@pytest.mark.parametrize("name", [*CASES, "decoder"])
def test_calls_are_in_the_registry(name):
    graph = graph_of_case(name)
    for call in graph.calls:
        if call["name"] != PREPACK:
            check_call(graph, call)


@pytest.mark.parametrize("name", [*CASES, "decoder"])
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
    assert all(c["offset"] + c["length"] <= graph.weight_bytes for c in graph.constants)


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
    graph = graph_of_case("decoder")
    assert [graph.values[i]["value_type"] for i in graph.inputs] == ["VkTensor", "SymInt"]
    assert len(graph.outputs) == 1


def test_a_partition_takes_a_value_that_is_decomposed_after_it_is_formed():
    graphs = graphs_of(lower_to_vulkan(declined_between_partitions()))
    assert [len(graph.inputs) for graph in graphs] == [1, 1]


def test_a_cache_that_two_methods_share_stays_on_the_host():
    def step(m, x):
        return m.total.add_(x) * 2

    program = export(Module(step, total=wave(4)), (wave(4),))
    lowered = lower_to_vulkan({"forward": program, "again": program})
    assert lowered.plan["state_bytes"] == 16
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
    assert any(reason in remark["message"] for remark in lowered.remarks("partition"))

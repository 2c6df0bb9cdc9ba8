"""Each row of the table in docs/consumers.md, on programs that the consumer takes untouched."""

import copy

import hazards
import onnxruntime
import pytest
import torch
from catalog import programs_in
from execution import assert_equal, tensors_in
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from lowered import Lowered, export
from programs import models

import dealias

PROGRAMS = programs_in(hazards, models)
# Every consumer takes these.
COMMON = [
    "every_element",
    "static_columns",
    "dynamic_columns",
    "dynamic_halves",
    "packed_attention",
    "equal_outputs",
]
DATA_DEPENDENT = ["position_read_by_each_layer", "float_read_twice", "mask_made_twice"]


@pytest.fixture
def compiled(url):
    def compile_named(name, target):
        original = export(PROGRAMS[name])
        return original, dealias.compile(original, target, url=url).program

    return compile_named


def argument_sets(name, original):
    """ExecuTorch plans memory for the example, so the other size is a smaller one."""
    return [original.example_inputs[0], *PROGRAMS[name].other_arguments()[:1]]


def results(program, arguments):
    return tensors_in(copy.deepcopy(program).module()(*copy.deepcopy(arguments)))


@pytest.mark.parametrize("target", ["functional", "opaque", "executorch"])
@pytest.mark.parametrize("name", [*DATA_DEPENDENT, "routed_to_experts", "routed_to_some_experts"])
def test_pytorch_traces_it_again(compiled, name, target):
    original, ours = compiled(name, target)
    arguments = original.example_inputs[0]
    assert_equal(results(ours.run_decompositions(), arguments), results(original, arguments), name)


def test_module_of_a_written_input_named_input(compiled):
    _, ours = compiled("WrittenInputNamedInput", "opaque")
    given = torch.tensor([-1.0, 0.0, 1.0, 2.0])
    assert_equal(ours.module()(given), torch.tensor([0.0, 0.0, 1.0, 2.0]).tanh(), "the result")
    assert given.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("target", ["opaque", "executorch"])
@pytest.mark.parametrize("name", COMMON + DATA_DEPENDENT)
def test_portable_kernels(compiled, name, target):
    original, ours = compiled(name, target)
    lowered = Lowered(ours)
    for arguments in argument_sets(name, original):
        lowered.assert_runs_like(original, arguments)


def test_equal_outputs_need_no_clone(compiled):
    _, ours = compiled("equal_outputs", "executorch")
    assert not ours.graph.find_nodes(op="call_function", target=torch.ops.aten.clone.default)


@pytest.mark.parametrize("name", [*COMMON, "position_read_by_each_layer", "Decoder", "BoxDecoder"])
def test_xnnpack(compiled, name):
    original, ours = compiled(name, "executorch")
    lowered = Lowered(ours, XnnpackPartitioner())
    assert lowered.partitions > 0
    for arguments in argument_sets(name, original):
        lowered.assert_runs_like(original, arguments)


@pytest.mark.parametrize("name", [*COMMON, "BoxDecoder"])
def test_vulkan_gets_no_more_partitions(compiled, name):
    """The wheel has no Vulkan runtime, so these are only lowered."""
    original, ours = compiled(name, "vulkan")
    untouched, lowered = Lowered(original, VulkanPartitioner()), Lowered(ours, VulkanPartitioner())
    assert 0 < lowered.partitions <= untouched.partitions
    assert lowered.instructions <= untouched.instructions


def test_vulkan_takes_a_cache_only_after_dealias(compiled):
    original, ours = compiled("CacheAtPosition", "vulkan")
    with pytest.raises(Exception, match=r"data-dependent|An error occurred when running"):
        Lowered(original, VulkanPartitioner())
    assert Lowered(ours, VulkanPartitioner()).partitions > 0


@pytest.mark.parametrize("name", [*COMMON, "position_read_by_each_layer", "Encoder", "BoxDecoder"])
def test_onnx(compiled, name):
    original, ours = compiled(name, "functional")
    model = torch.onnx.export(ours, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for arguments in argument_sets(name, original):
        feed = {given.name: a.numpy() for given, a in zip(session.get_inputs(), arguments)}
        actual = [torch.from_numpy(result) for result in session.run(None, feed)]
        assert_equal(actual, results(original, arguments), name)


def test_onnx_lacks_the_copy_variants(compiled):
    _, ours = compiled("packed_attention", "opaque")
    with pytest.raises(torch.onnx.OnnxExporterError, match="_copy"):
        torch.onnx.export(ours, verbose=False)

"""Runs the runtime's kernels on OpInfo's inputs, to find where one differs from PyTorch.

`python tests/pte/sweep.py [OPERATOR...]` tries every dtype, and prints each call that is wrong.
Such a call needs a rule in passes/backends/portable/ that keeps it from the kernel.
"""

import sys
import warnings

import device
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

# Those that reach a kernel of the runtime more or less directly.
OPERATORS = """
abs acos acosh add addmm amax amin any argmax argmin as_strided asin asinh atan atan2 atanh
bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm cat cdist
ceil clamp constant_pad_nd cos cosh cumsum diagonal div.floor_rounding div.no_rounding_mode
div.trunc_rounding eq erf exp expand expm1 fft.irfft fft.irfftn fft.rfft fft.rfftn flip floor fmod
full_like gather ge gt index_copy index_put index_select isinf isnan le log log10 log1p log2
log_softmax logical_and logical_not logical_or logical_xor lt masked_fill masked_scatter
max.binary max.reduction_no_dim max.reduction_with_dim mean min.binary min.reduction_with_dim mm mul
ne neg nonzero permute pow prod reciprocal remainder repeat roll round rsqrt scatter scatter_add
select select_scatter sigmoid sign sin sinh slice slice_scatter softmax sort sqrt sub sum tan tanh
topk tril trunc unfold var where __getitem__ nn.functional.adaptive_avg_pool2d
nn.functional.avg_pool1d nn.functional.avg_pool2d nn.functional.batch_norm nn.functional.conv1d
nn.functional.conv2d nn.functional.conv3d nn.functional.conv_transpose1d
nn.functional.conv_transpose2d nn.functional.conv_transpose3d nn.functional.elu
nn.functional.embedding nn.functional.gelu nn.functional.grid_sample nn.functional.group_norm
nn.functional.hardtanh nn.functional.interpolate.bilinear nn.functional.interpolate.nearest
nn.functional.layer_norm nn.functional.leaky_relu nn.functional.max_pool2d nn.functional.pad.reflect
nn.functional.pad.replicate nn.functional.pdist nn.functional.relu
""".split()
DTYPES = (torch.float32, torch.int64, torch.bool, torch.float16, torch.uint8)
DTYPES += (torch.float64, torch.bfloat16, torch.int32, torch.complex64)
MOST_SAMPLES = 16


def is_tensor(leaf):
    return isinstance(leaf, torch.Tensor)


def samples_of(op, dtype):
    """Each as its flattened arguments, their structure, and what PyTorch gives."""
    torch.manual_seed(0)
    found = list(op.sample_inputs("cpu", dtype)) if dtype in op.supported_dtypes("cpu") else []
    for sample in found[:: len(found) // MOST_SAMPLES + 1]:
        leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        leaves = [leaf.contiguous() if is_tensor(leaf) else leaf for leaf in leaves]
        yield leaves, structure


def call(op, leaves, structure):
    first, args, kwargs = pytree.tree_unflatten(leaves, structure)
    return pytree.tree_leaves(op.op(first, *args, **kwargs))


def compare(op, samples):
    """Runs all the samples as one program, since exporting takes most of the time."""

    def model(*tensors):
        given = iter(tensors)
        filled = [([next(given) if is_tensor(x) else x for x in xs], tree) for xs, tree in samples]
        return [call(op, *sample) for sample in filled]

    inputs = tuple(leaf.clone() for leaves, _ in samples for leaf in leaves if is_tensor(leaf))
    try:
        program = device.export(model, inputs)
    except Exception as error:
        raise device.RefusedError(
            {"code": "export", "detail": "PyTorch cannot export it"}
        ) from error
    lowered = device.lower(program)
    [actual] = device.run(lowered, [("forward", inputs)])
    [expected] = device.expected_results(program, lowered, [inputs])
    for ours, theirs in zip(actual, expected, strict=True):
        is_exact = not (theirs.is_floating_point() or theirs.is_complex())
        share = 0 if is_exact else max(1e-4, 4 * torch.finfo(theirs.dtype).eps)
        largest = theirs.abs().double().nan_to_num(0, 0, 0).max() if share and theirs.numel() else 0
        error = share * max(min(float(largest), 1e4), 0.1)
        torch.testing.assert_close(ours, theirs, equal_nan=True, rtol=share, atol=error)


def findings(op, samples):
    """("wrong" or "refused", text) for each sample that is not right."""
    try:
        compare(op, samples)
    except (AssertionError, device.RefusedError) as error:
        is_refused = isinstance(error, device.RefusedError)
        if len(samples) > 1:
            half = len(samples) // 2
            return findings(op, samples[:half]) + findings(op, samples[half:])
        leaves, structure = samples[0]
        shown = [f"{x.dtype}{list(x.shape)}" if is_tensor(x) else x for x in leaves]
        text = f"{pytree.tree_unflatten(shown, structure)}: {' '.join(str(error).split())}"
        return [("refused" if is_refused else "wrong", text.replace("torch.", ""))]
    return []


def operator(name):
    return next(op for op in op_db if op.full_name == name)


def sweep(name, dtype):
    op = operator(name)
    samples = list(samples_of(op, dtype))
    return findings(op, samples) if samples else []


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or OPERATORS:
        for dtype in DTYPES:
            for verdict, text in sweep(name, dtype):
                print(verdict, name, text, flush=True)

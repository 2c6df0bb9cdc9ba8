"""Usage: whole_job.py BUILD. Prints how long both compilers take to a .pte file, in Markdown."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import compilers
import torch
import transformers
from torchao import quantization
from torchao.utils import unwrap_tensor_subclass

import dealias
from dealias._convert.language import Decoder


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.model(x).logits


class Step(Decoder):
    def call(self, *args, **kwargs):
        """Widens nothing: ExecuTorch's compiler fails on a cast of torchao's bfloat16 scales."""
        return self.checkpoint(*args, **kwargs)


def resnet():
    config = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    return Logits(transformers.ResNetForImageClassification(config)), (torch.randn(1, 3, 224, 224),)


def encoder():
    config = transformers.BertConfig(
        vocab_size=4096,
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
    )
    return Logits(transformers.BertForSequenceClassification(config)), (torch.arange(64)[None],)


def llama(quantize=lambda model: model):
    config = transformers.LlamaConfig(
        vocab_size=4096,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=4,
        num_attention_heads=9,
        num_key_value_heads=3,
    )
    model = quantize(transformers.LlamaForCausalLM(config)).eval().requires_grad_(False)
    token, position = torch.tensor([[1]]), torch.tensor([0])
    example = model(token).past_key_values
    return Step(model, example, mixers=[], context=1024, trimmed=False), (token, position)


def in_four_bits(model):
    """By torchao, which both compilers take. XNNPACK keeps the scales in bfloat16."""
    config = quantization.Int8DynamicActivationIntxWeightConfig(
        torch.int4, quantization.PerGroup(32), weight_scale_dtype=torch.bfloat16
    )
    quantization.quantize_(model, config)
    return unwrap_tensor_subclass(model)


MODELS = {
    "ResNet-18": resnet,
    "BERT, 6 layers": encoder,
    "Llama step, 4 layers": llama,
    "the same in 4 bits": lambda: llama(in_four_bits),
}


def timed(work, *arguments):
    start = compilers.cpu_seconds()
    with contextlib.redirect_stdout(io.StringIO()):
        result = work(*arguments)
    return compilers.cpu_seconds() - start, result


def faster(ours, theirs):
    ratio = theirs / ours
    shown = f"{ratio:,.{0 if ratio >= 100 else 1}f}\N{MULTIPLICATION SIGN}"
    return f"{theirs:.1f} s ÷ {ours:.3f} s = **{shown}**"


def share(ours, theirs, unit):
    return f"{ours:,.1f} ÷ {theirs:,.1f} {unit} = **{ours / theirs:.2f}**"


def describe(make, build, folder):
    archive, *paths = (folder / name for name in ("model.pt2", "ours.pte", "theirs.pte"))
    model, inputs = make()
    exporting, program = timed(torch.export.export, model, inputs)
    torch.export.save(program, archive)
    commands = (
        compilers.run_dealias(build, archive, paths[0]),
        compilers.run_executorch(archive, paths[1]),
    )
    ours = timed(dealias.lower, program, paths[0])[0]
    theirs = timed(compilers.lower_with_executorch, program, paths[1])[0]

    devices = [compilers.Device(path) for path in paths]
    expected = model(*inputs)
    for _ in range(21):
        for device in devices:
            torch.testing.assert_close(
                device(*inputs), expected, rtol=0, atol=0.08 * expected.abs().max().item()
            )
    return {
        "from a `.pt2` file": faster(*(cost.seconds for cost in commands)),
        "from a live program": faster(ours, theirs),
        "from a module, with `torch.export`": faster(exporting + ours, exporting + theirs),
        "peak memory, from a file": share(*(cost.peak_bytes / 1e6 for cost in commands), "MB"),
        "size of the file": share(*(path.stat().st_size / 1e6 for path in paths), "MB"),
        "a call on the runtime": share(*(device.latency * 1e3 for device in devices), "ms"),
    }


def main():
    torch.manual_seed(0)
    torch.export.export(torch.nn.Linear(1, 1), (torch.ones(1),))  # loads the tracer
    with tempfile.TemporaryDirectory() as folder:
        columns = [describe(make, Path(sys.argv[1]), Path(folder)) for make in MODELS.values()]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    compilers.print_table("The whole job, to a .pte file", ["", *MODELS], rows)


if __name__ == "__main__":
    main()

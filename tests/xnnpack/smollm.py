"""Usage: smollm.py BUILD [--alone]. Prints the figures of docs/smollm.md, in Markdown.

With --alone, ExecuTorch's compiler is left out. Fails unless our float file generates PyTorch's
tokens, and our 4-bit file is about as near to PyTorch as PyTorch is to itself.
"""

import sys
from pathlib import Path

import compilers
import torch
import transformers
from decoder import Decoder, in_four_bits, step

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What does a compiler do?"
TOKENS = 32
CONTEXT = 1024
# How much further from PyTorch's logits a 4-bit file may be than PyTorch's own single steps are.
ALLOWANCE = 1.5


def generate(decoders, prompt):
    """The greedy tokens of each decoder. They take turns, so that all meet the same load."""
    texts = [list(prompt) for _ in decoders]
    for position in range(len(prompt) + TOKENS - 1):
        for decoder, text in zip(decoders, texts):
            logits = decoder(*step(text[position], position))
            if position + 1 == len(text):
                text.append(logits.argmax().item())
    return [text[len(prompt) :] for text in texts]


class Reference:
    """PyTorch's greedy answer, and its logits from one call on the whole text."""

    def __init__(self, model, prompt):
        given = torch.tensor([prompt])
        greedy = {"max_new_tokens": TOKENS, "do_sample": False, "eos_token_id": None}
        text = model.generate(given, attention_mask=torch.ones_like(given), **greedy)
        self.text = text[0].tolist()
        self.logits = model(text[:, :-1]).logits[0]

    def compare(self, decoder):
        """Feeds the text to a decoder. Returns how many tokens of the answer it picks before the
        first that it does not, and the root mean square of the difference in logits."""
        steps = (decoder(*step(token, position)) for position, token in enumerate(self.text[:-1]))
        logits = torch.stack([each.flatten().clone() for each in steps])
        picked = logits.argmax(-1).tolist()[-TOKENS:]
        same = next((i for i in range(TOKENS) if picked[i] != self.text[i - TOKENS]), TOKENS)
        return same, (logits - self.logits).square().mean().sqrt().item()


def describe_file(cost, path, device):
    return {
        "build, CPU time": f"{cost.seconds:,.2f} s",
        "build, peak memory": f"{cost.peak_bytes / 1e6:,.0f} MB",
        "file": f"{path.stat().st_size / 1e6:,.1f} MB",
        "tokens a second": f"{1 / device.latency:,.1f}",
    }


def describe_agreement(same, distance):
    return {
        "tokens that are PyTorch's": f"{same} of {TOKENS}",
        "distance from PyTorch's logits": f"{distance:.2g}",
    }


def measure(title, model, tokenizer, build, alone):
    """Returns whether our tokens are PyTorch's, and our distance over that of PyTorch's steps."""
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    reference = Reference(model, prompt)
    decoder = Decoder(model, CONTEXT)

    stem = build / "smollm" / title.replace(" ", "-")
    stem.parent.mkdir(exist_ok=True)
    archive = stem.with_suffix(".pt2")
    torch.export.save(torch.export.export(decoder, step(1, 0)), archive)
    paths = {"dealias": stem.with_suffix(".pte")}
    costs = [compilers.run_dealias(build, archive, paths["dealias"])]
    if not alone:
        paths["ExecuTorch"] = stem.with_suffix(".executorch.pte")
        costs.append(compilers.run_executorch(archive, paths["ExecuTorch"]))

    devices = [compilers.Device(path) for path in paths.values()]
    generated = generate(devices, prompt)
    columns = [describe_file(*each) for each in zip(costs, paths.values(), devices)] + [{}]
    agreements = [reference.compare(each) for each in (*devices, decoder)]
    for column, agreement in zip(columns, agreements):
        column.update(describe_agreement(*agreement))
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    compilers.print_table(title, ["", *paths, "PyTorch, in steps"], rows)
    print(f"\n> {tokenizer.decode(generated[0])!r}", flush=True)
    return generated[0] == reference.text[-TOKENS:], agreements[0][1] / agreements[-1][1]


def main():
    build, alone = Path(sys.argv[1]), "--alone" in sys.argv[2:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    same, _ = measure("float32", model.requires_grad_(False), tokenizer, build, alone)
    if not same:
        sys.exit("Our float file generated other tokens than PyTorch.")
    _, distance = measure("4 bits", in_four_bits(model), tokenizer, build, alone)
    if distance > ALLOWANCE:
        sys.exit(f"Our 4-bit file is {distance:.1f} times as far from PyTorch as its own steps.")


if __name__ == "__main__":
    main()

"""Usage: smollm.py BUILD [--alone]. Prints the figures of docs/smollm.md, in Markdown.

With --alone, ExecuTorch's compiler is left out. Fails unless our file generates PyTorch's tokens.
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


def generate(decoders, prompt):
    """The greedy tokens of each decoder. They take turns, so that all meet the same load."""
    texts = [list(prompt) for _ in decoders]
    for position in range(len(prompt) + TOKENS - 1):
        for decoder, text in zip(decoders, texts):
            logits = decoder(*step(text[position], position))
            if position + 1 == len(text):
                text.append(logits.argmax().item())
    return [text[len(prompt) :] for text in texts]


def describe(cost, path, device, tokens, expected):
    same = next((i for i, (a, b) in enumerate(zip(tokens, expected)) if a != b), TOKENS)
    return {
        "build, CPU time": f"{cost.seconds:,.2f} s",
        "build, peak memory": f"{cost.peak_bytes / 1e6:,.0f} MB",
        "file": f"{path.stat().st_size / 1e6:,.1f} MB",
        "tokens a second": f"{1 / device.latency:,.1f}",
        "tokens that are PyTorch's": f"{same} of {TOKENS}",
    }


def measure(title, model, tokenizer, build, alone):
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    given = torch.tensor([prompt])
    greedy = {"max_new_tokens": TOKENS, "do_sample": False, "eos_token_id": None}
    expected = model.generate(given, attention_mask=torch.ones_like(given), **greedy)
    expected = expected[0, len(prompt) :].tolist()

    stem = build / "smollm" / title.replace(" ", "-")
    stem.parent.mkdir(exist_ok=True)
    archive = stem.with_suffix(".pt2")
    torch.export.save(torch.export.export(Decoder(model, CONTEXT), step(1, 0)), archive)
    paths = {"dealias": stem.with_suffix(".pte")}
    costs = [compilers.run_dealias(build, archive, paths["dealias"])]
    if not alone:
        paths["ExecuTorch"] = stem.with_suffix(".executorch.pte")
        costs.append(compilers.run_executorch(archive, paths["ExecuTorch"]))

    devices = [compilers.Device(path) for path in paths.values()]
    generated = generate(devices, prompt)
    columns = [describe(*each, expected) for each in zip(costs, paths.values(), devices, generated)]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    compilers.print_table(title, ["", *paths], rows)
    print(f"\n> {tokenizer.decode(generated[0])!r}", flush=True)
    return generated[0] == expected


def main():
    build, alone = Path(sys.argv[1]), "--alone" in sys.argv[2:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    agrees = measure("float32", model, tokenizer, build, alone)
    agrees &= measure("4 bits", in_four_bits(model), tokenizer, build, alone)
    sys.exit(None if agrees else "Our file generated other tokens than PyTorch.")


if __name__ == "__main__":
    main()

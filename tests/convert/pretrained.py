"""Usage: pretrained.py FOLDER [CHECK...]. Converts real models from the hub, compares each file
with PyTorch, and prints the figures of docs/convert.md."""

import os
import subprocess
import sys
import wave
from pathlib import Path

import numpy
import torch
import transformers
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
from executorch.extension.pybindings import portable_lib

COMMAND = [sys.executable, "-c", "from dealias._command import main; main()", "convert"]


def convert(name, folder, *flags):
    path = folder / name.partition("/")[2] / f"{''.join(flags).strip('-') or 'float32'}.pte"
    path.parent.mkdir(parents=True, exist_ok=True)
    start = sum(os.times()[2:4])
    subprocess.run([*COMMAND, name, "-o", path, *flags], check=True, stdout=subprocess.DEVNULL)
    seconds, size = sum(os.times()[2:4]) - start, path.stat().st_size / 1e6
    print(f"{' '.join([name, *flags])}: {seconds:.0f} s of CPU time, {size:.0f} MB", flush=True)
    return path


def load(path):
    return portable_lib._load_for_executorch(str(path))


def compare(actual, expected):
    error = (actual - expected).abs().max() / expected.abs().max()
    print(f"    off by {error:.1e} of the largest value", flush=True)
    assert error < 1e-4


def chat(folder):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    messages = [{"role": "user", "content": "What does a compiler do?"}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def answer(*flags):
        path, pieces = convert(name, folder, *flags), []
        runner = TextLLMRunner(str(path), str(path.with_name("tokenizer.json")))
        config = GenerationConfig(max_new_tokens=48, temperature=0.0, echo=False)
        runner.generate(prompt, config, pieces.append)
        print(f"    {''.join(pieces)!r}", flush=True)
        return "".join(pieces)

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    inputs = tokenizer(prompt, return_tensors="pt")
    text = model.generate(**inputs, max_new_tokens=48, do_sample=False)
    assert answer() == tokenizer.decode(text[0, inputs.input_ids.size(1) :])
    assert "code" in answer("--quantize=int4")


def speech(folder):
    name, recording = "openai/whisper-tiny", folder / "speech.wav"
    subprocess.run(
        ["espeak-ng", "-s140", "-w", recording, "The weather is fine today."], check=True
    )
    with wave.open(str(recording)) as file:
        samples = numpy.frombuffer(file.readframes(file.getnframes()), "int16") / 2**15
        times = numpy.arange(0, len(samples), file.getframerate() / 16000)
    audio = numpy.interp(times, numpy.arange(len(samples)), samples)
    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features

    module = load(convert(name, folder))
    (encoded,) = module.run_method("encoder", (features.contiguous(),))
    text = module.run_method("decoder_start_token_id", ())
    while text[-1] not in module.run_method("get_eos_ids", ()):
        inputs = torch.tensor([text[-1:]]), encoded, torch.tensor([len(text) - 1])
        text.append(module.run_method("text_decoder", inputs)[0].argmax().item())
    heard = processor.decode(text, skip_special_tokens=True)
    print(f"    {heard!r}", flush=True)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    assert heard == processor.decode(model.generate(features)[0], skip_special_tokens=True)


def embeddings(folder):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = ["A cat.", "A compiler turns one program into another.", "Hello"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = tokenizer(sentences, padding=True, return_tensors="pt")
    (actual,) = load(convert(name, folder)).forward((inputs.input_ids, inputs.attention_mask))
    compare(actual, transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state)


def images(folder):
    name, pixels = "microsoft/resnet-50", torch.randn(3, 3, 224, 224)
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    compare(load(convert(name, folder)).forward((pixels,))[0], model(pixels).logits)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for check in (chat, speech, embeddings, images):
        if check.__name__ in sys.argv[2:] or not sys.argv[2:]:
            check(Path(sys.argv[1]))

"""Speech, text encoders and image classifiers."""

import json

import pytest
import torch
import transformers
from checkpoints import WORDS, assert_near, load, save

import dealias


def test_whisper_as_the_speech_runner_calls_it(tmp_path):
    sizes = {"num_mel_bins": 8, "max_source_positions": 10, "max_target_positions": 12}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 96}
    auto = transformers.AutoModelForSpeechSeq2Seq
    model = save(tmp_path, "whisper", auto, decoder_start_token_id=1, init_std=0.15, **sizes)
    module = load(dealias.convert(tmp_path, tmp_path / "m.pte"))
    assert module.run_method("get_eos_ids", ()) == [2]
    for length in (12, 3):
        features, text = torch.randn(1, 8, 20), torch.randint(WORDS, (1, length))
        expected = model(features, decoder_input_ids=text).logits
        (encoded,) = module.run_method("encoder", (features,))
        assert encoded.dim() == 3
        for position in range(length):
            inputs = text[:, position, None].clone(), encoded, torch.tensor([position])
            (logits,) = module.run_method("text_decoder", inputs)
            assert_near(logits, expected[:, position, None])


@pytest.mark.parametrize(
    ("kind", "saved_as", "task", "takes_types"),
    [
        ("bert", "AutoModelForMaskedLM", "feature-extraction", False),
        ("bert", "AutoModelForSequenceClassification", "text-classification", True),
        ("roberta", "AutoModelForTokenClassification", "token-classification", False),
    ],
)
def test_text_encoders_take_any_batch_and_length(kind, saved_as, task, takes_types, tmp_path):
    model = save(tmp_path, kind, getattr(transformers, saved_as))
    model = model.base_model if task == "feature-extraction" else model
    converted = dealias.convert(tmp_path, tmp_path / "m.pte", batch=3, context=32)
    assert converted.task == task
    module = load(converted)
    for shape in ((1, 1), (3, 32), (1, 7), (2, 1)):
        mask = torch.ones(shape, dtype=torch.int64)
        mask[0, 4:] = 0
        inputs = {"input_ids": torch.randint(3, WORDS, shape), "attention_mask": mask}
        inputs |= {"token_type_ids": torch.randint(2, shape)} if takes_types else {}
        assert_near(module.forward((*inputs.values(),))[0], model(**inputs)[0])


@pytest.mark.parametrize(
    ("kind", "settings", "preprocessor", "size"),
    [
        ("vit", {"image_size": 16, "patch_size": 8}, None, (16, 16)),
        (
            "resnet",
            {"depths": [1, 1], "hidden_sizes": [8, 16], "embedding_size": 8},
            {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 24}},
            (32, 24),
        ),
    ],
)
def test_image_classifiers_take_any_batch(kind, settings, preprocessor, size, tmp_path):
    model = save(tmp_path, kind, transformers.AutoModelForImageClassification, **settings)
    if preprocessor:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    module = load(dealias.convert(tmp_path, tmp_path / "m.pte"))
    for batch in (1, 8):
        pixels = torch.randn(batch, 3, *size)
        assert_near(module.forward((pixels,))[0], model(pixels).logits)

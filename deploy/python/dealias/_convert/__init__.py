"""`dealias.convert`: from a checkpoint of transformers to exports, and on to `lower`.

Each task has one way to call a model, for all families.
"""

import functools
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from .. import lower
from .._errors import CompileWarning, Error, Unavailable
from .._files import replacing
from .._inspect import has_runtime
from .._progress import LOG, Progress
from .._results import Converted, Lowered
from . import checkpoint, encoders, language, speech
from .task import BY_HAND, Exported, Job

# A check holds the file and all weights in float32, and nothing else here does.
MOST_WEIGHTS_CHECKED = 250_000_000

# As the hub names them: the class that loads a model, and the way to export it.
TASKS: dict[str, tuple[str, Callable[[Job], Exported]]] = {
    "text-generation": ("AutoModelForCausalLM", language.export),
    "automatic-speech-recognition": ("AutoModelForSpeechSeq2Seq", speech.export),
    "image-classification": ("AutoModelForImageClassification", encoders.export_image),
    "text-classification": (
        "AutoModelForSequenceClassification",
        functools.partial(encoders.export_text, takes_pairs=True),
    ),
    "token-classification": ("AutoModelForTokenClassification", encoders.export_text),
    "feature-extraction": ("AutoModel", encoders.export_text),
}


def convert(
    name: str, destination: Path, task: str | None, sizes: dict[str, Any], options: dict[str, Any]
) -> Converted:
    if task is not None and task not in TASKS:
        raise Error(f"there is no task {task!r}; the tasks are {', '.join(TASKS)}")
    calibration = options.pop("calibration", None)
    is_ours = calibration is None or calibration is True
    calibrate = is_ours and options.get("quantize") == "int4"
    check = options.pop("check", None)
    exported, task, tokenizer = export(name, destination.parent, task, sizes, calibrate)
    given = options.get("constant_methods") or {}
    constants = exported.constant_methods | (json.loads(given) if isinstance(given, str) else given)
    options = options | {"constant_methods": constants or None}
    if calibration is not False:
        options["calibration"] = exported.calibration if is_ours else calibration
    lowered = lower(exported.programs, destination, **options)
    if _should_check(check, exported) and has_runtime() and destination.is_file():
        _check(exported, lowered, options)
    return Converted(**vars(lowered), task=task, tokenizer=_save(tokenizer, destination))


def export(
    name: str, folder: Path, task: str | None, sizes: dict[str, Any], calibrate: bool
) -> tuple[Exported, str, Any]:
    """Also gives the task and the tokenizer. `folder` has room for temporary files."""
    with Progress() as progress, torch.no_grad():
        progress.begin(f"loading {name}")
        config = checkpoint.load_config(name)
        task = task or _task_of(config)
        auto, run = getattr(transformers, TASKS[task][0]), TASKS[task][1]
        if not _classes_for(task, config):
            raise Error(f"a {config.model_type} model cannot do {task}; name another task")
        tokenizer = checkpoint.load_tokenizer(name)
        model, missing = checkpoint.load_model(name, config, auto, folder)
        exported = run(Job(model, tokenizer, progress=progress, calibrate=calibrate, **sizes))
        checkpoint.check_weights(exported.programs.values(), missing)
        progress.begin("compiling")
    return exported, task, tokenizer


def _should_check(wish: object, exported: Exported) -> bool:
    if wish is not None:
        return str(wish).lower() != "false"
    counts = (sum(map(torch.numel, each.parameters())) for each in exported.programs.values())
    if max(counts) > MOST_WEIGHTS_CHECKED:
        LOG.info("not checking a file of this size; --check does, with the model in memory")
        return False
    return True


def _check(exported: Exported, lowered: Lowered, options: dict[str, Any]) -> None:
    """A wrong file is removed. One that is only as wrong as its quantization gets a warning."""
    from .._inspect.checker import check_briefly

    try:
        report = check_briefly(exported.programs, lowered, exported.further_calls, options)
    except Unavailable:  # such as the Vulkan backend
        return
    if report.cause == "quantization":
        warnings.warn(str(report), CompileWarning, stacklevel=4)
    elif not report.ok:
        lowered.path.unlink()
        raise Error(f"{report}\nThe file was removed. `--no-check` or check=False keeps it.")


def _task_of(config: Any) -> str:
    """That of the class that was saved. A masked language model is taken for its encoder."""
    architecture = next(iter(config.architectures or ()), "")
    kind = getattr(transformers, architecture, None)
    for task in TASKS:
        classes = _classes_for(task, config)
        if task != "feature-extraction":
            if kind in classes:
                return task
        elif kind in classes or architecture.endswith(("ForMaskedLM", "ForPreTraining")):
            reads_text = all(each.main_input_name == "input_ids" for each in classes)
            if reads_text and not config.is_encoder_decoder:
                return task
    # A model that also sees or hears has a language model inside.
    if _classes_for("text-generation", config) and hasattr(config, "text_config"):
        return "text-generation"
    raise Error(
        f"dealias knows no task for {architecture or config.model_type!r}; name one of "
        f"{', '.join(TASKS)} if it fits. {BY_HAND}"
    )


def _classes_for(task: str, config: Any) -> tuple[Any, ...]:
    classes = getattr(transformers, TASKS[task][0])._model_mapping.get(type(config), ())
    return classes if isinstance(classes, tuple) else (classes,)


def _save(tokenizer: Any, destination: Path) -> Path | None:
    """Beside the file, but never over another model's tokenizer."""
    if tokenizer is None or not destination.is_file():
        return None
    if not hasattr(tokenizer, "backend_tokenizer"):
        message = (
            f"{type(tokenizer).__name__} has no tokenizer.json; use the checkpoint's own files"
        )
        warnings.warn(message, CompileWarning, stacklevel=4)
        return None
    text, path = tokenizer.backend_tokenizer.to_str(), destination.with_name("tokenizer.json")
    if path.exists() and path.read_bytes() != text.encode():
        usual, path = path, destination.with_suffix(".tokenizer.json")
        message = f"{usual} is another file, and stays; this model's tokenizer is {path}"
        warnings.warn(message, CompileWarning, stacklevel=4)
    with replacing(path) as file:
        file.write(text.encode())
    return path

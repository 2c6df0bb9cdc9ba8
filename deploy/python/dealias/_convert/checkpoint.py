"""Loads a model from the hub or a folder. No code of the checkpoint's own is run."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import errors
from torch.export import ExportedProgram

from .._errors import Error, printable
from .weights import JoiningOnDisk

TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "vocab.txt", "vocab.json")


def load_config(name: str) -> Any:
    if os.path.isfile(name):
        raise Error(f"{name} is a file; name the folder that holds config.json and the weights")
    if os.path.isdir(name) and not os.path.exists(os.path.join(name, "config.json")):
        raise Error(f"{name} has no config.json; name a folder that `save_pretrained` wrote")
    with _loading(name):
        settings = transformers.PreTrainedConfig.get_config_dict(name)[0]
    kind = settings.get("model_type")
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        known = f"transformers {transformers.__version__} has no model of the type {kind!r}"
        own = ", and dealias never runs a checkpoint's own code" if "auto_map" in settings else ""
        raise Error(
            f"{known}{own}; upgrade transformers, or load and export the model yourself and give "
            "the result to dealias.lower"
        )
    if settings.get("quantization_config"):
        raise Error(f"{name} is quantized already; convert the original, with `quantize`")
    with _loading(name):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_model(name: str, config: Any, auto: Any, scratch: Path) -> tuple[Any, set[str]]:
    """Also gives the names of the weights that the checkpoint lacks."""
    with _loading(name), JoiningOnDisk(scratch):
        # A config may name kernels on the hub, which are code. None asks for the default.
        model, report = auto.from_pretrained(
            name,
            config=config,
            dtype="auto",
            attn_implementation=None,
            experts_implementation=None,
            trust_remote_code=False,
            output_loading_info=True,
        )
    return model.eval().requires_grad_(False), set(report["missing_keys"])


def load_tokenizer(name: str) -> Any:
    """None if the checkpoint has none. transformers would make up an empty one."""
    if not any(find_file(name, file) for file in TOKENIZER_FILES):
        return None
    with _loading(name):
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def check_weights(programs: Iterable[ExportedProgram], missing: set[str]) -> None:
    """transformers fills a missing weight at random, which is fine only if nothing reads it."""
    for program in programs if missing else ():
        program.graph.eliminate_dead_code()
        names = program.graph_signature.inputs_to_parameters
        used = {names.get(node.name) for node in program.graph.nodes if node.users}
        if lacking := sorted(missing & used):
            raise Error(
                f"the checkpoint lacks {len(lacking)} of the weights for this task, such as "
                f"`{lacking[0]}`; name the task that it was trained for"
            )


def find_file(name: str, file: str) -> Path | None:
    with _loading(name):
        path = transformers.utils.cached_file(
            name, file, _raise_exceptions_for_missing_entries=False
        )
    return Path(path) if path else None


@contextlib.contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Error(printable(_why_not_loaded(name, error))) from error


def _why_not_loaded(name: str, error: BaseException) -> str:
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)

    def caused_by(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if caused_by(errors.GatedRepoError):
        return f"{name} is gated; accept its terms on its page at the hub, and run `hf auth login`"
    if caused_by(errors.RepositoryNotFoundError, errors.HFValidationError):
        return (
            f"{name} is neither a folder nor a model on the hub; check its spelling, which is "
            "OWNER/NAME, or run `hf auth login` if it is private"
        )
    if caused_by(errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled):
        return (
            f"{name} is not downloaded, and the hub cannot be reached or refuses it; check the "
            "network and the HF_ variables, or name a folder"
        )
    return f"cannot load {name}: {' '.join(str(error).split())}"

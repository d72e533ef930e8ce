"""Which of an encoder's files may be used, and the checks that loading them runs no code."""

import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from kccadaml.core.errors import InputError

# Settings, vocabularies and safetensors weights, at the top level or in a module's folder such as
# 1_Pooling/. This leaves out code and pickles.
ALLOWED_FILE = re.compile(
    r"(\d+_\w+/)?(\w[\w.-]*\.(json|txt|model)|model(-\d+-of-\d+)?\.safetensors)", re.ASCII
)
# An ONNX graph holds no code either. A large one keeps its weights beside it, as NAME.onnx_data.
ONNX_FILE = re.compile(r"(onnx/)?\w[\w.-]*\.onnx", re.ASCII)
# The sentence-transformers classes that an encoder's modules.json may name.
MODULES_WITH_WEIGHTS = ("Transformer", "Dense", "LayerNorm", "StaticEmbedding")
ALLOWED_MODULES = (*MODULES_WITH_WEIGHTS, "Pooling", "Normalize", "Dropout")


def allowed_files(folder: Path) -> dict[str, Path]:
    """The folder's files that match ALLOWED_FILE, sorted, and keyed by relative path."""
    paths = sorted([*folder.glob("*"), *folder.glob("[0-9]*/*")])
    files = {path.relative_to(folder).as_posix(): path for path in paths}
    return {
        name: path
        for name, path in files.items()
        if ALLOWED_FILE.fullmatch(name) and path.is_file()
    }


def check_safe(name: str, folder: Path) -> None:
    """Refuse an encoder that would import outside code, unpickle weights or load another model."""
    try:
        files = allowed_files(folder)
        _check_modules(name, files)
        for file, path in files.items():
            if path.name == "adapter_config.json":  # it names another model to load
                raise _outside_code_error(name, file)
            if file.endswith(("config.json", ".index.json")):
                # The hook is called for every JSON object, however deeply nested.
                json.loads(path.read_bytes(), object_hook=lambda part: _check_settings(name, part))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise damaged_settings_error(folder, error) from None


def damaged_settings_error(folder: Path, error: Exception) -> InputError:
    return InputError(
        f"The settings of the encoder in {folder} are damaged: {error}. Fetch it again."
    )


def _no_safetensors_error(name: str) -> InputError:
    return InputError(
        f"The encoder {name} lacks a model.safetensors file, and other formats of weights can "
        "run code. Choose another encoder, or save this one as safetensors."
    )


def _check_modules(name: str, files: dict[str, Path]) -> None:
    """sentence-transformers imports any class that modules.json names, and reads any path."""
    modules: list[dict[str, Any]] = [{"type": "sentence_transformers.Transformer", "path": ""}]
    if "modules.json" in files:
        modules = json.loads(files["modules.json"].read_bytes())
    for module in modules:
        package, *_, class_name = str(module["type"]).split(".")
        if package != "sentence_transformers" or class_name not in ALLOWED_MODULES:
            raise _outside_code_error(name, module["type"])
        weights = str(PurePosixPath(module["path"], "model.safetensors"))
        if not ALLOWED_FILE.fullmatch(weights):
            raise _outside_code_error(name, module["path"])
        has_weights = weights in files or f"{weights}.index.json" in files
        if class_name in MODULES_WITH_WEIGHTS and not has_weights:
            raise _no_safetensors_error(name)


def _check_settings(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Refuse settings that fetch compiled kernels from the hub, or point at pickled weights."""
    for key, value in settings.items():
        if key.endswith("_implementation") and "/" in str(value):
            raise _outside_code_error(name, value)
        if key in ("weight_map", "transformers_weights"):
            weight_files = value.values() if isinstance(value, dict) else [value]
            if not all(str(file).endswith(".safetensors") for file in weight_files):
                raise _no_safetensors_error(name)
    return settings


def _outside_code_error(name: str, what: object) -> InputError:
    return InputError(
        f"The encoder {name} asks to load {what}, which could run outside code. Choose another "
        "encoder."
    )

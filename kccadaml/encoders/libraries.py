"""The optional libraries that run encoders: which are installed, and how to get the others."""

from functools import cache

from kccadaml.core.errors import InputError
from kccadaml.runtime.fingerprint import ONNX_LIBRARIES, TORCH_LIBRARIES, library_versions

# These name packages and no extra, so that they work in any folder, with no checkout at hand.
INSTALL_ONNX = 'pip install onnxruntime "tokenizers<1" huggingface-hub'
INSTALL_TORCH = "pip install sentence-transformers pillow"


@cache
def installed_versions(with_onnx: bool) -> str | None:
    """The versions of ONNX Runtime's or torch's set of libraries; None if any is missing."""
    names = ONNX_LIBRARIES if with_onnx else TORCH_LIBRARIES
    versions = library_versions(names)
    if len(versions) < len(names) or not versions.get("tokenizers", "0.").startswith("0."):
        return None
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def required_versions(encoder: str, with_onnx: bool) -> str:
    if versions := installed_versions(with_onnx):
        return versions
    runtime, install = ("ONNX Runtime", INSTALL_ONNX) if with_onnx else ("torch", INSTALL_TORCH)
    raise InputError(
        f"The encoder {encoder} runs on {runtime}, whose libraries are not all installed. "
        f"Run: {install}"
    )


def require_any_runtime() -> None:
    if not (installed_versions(with_onnx=True) or installed_versions(with_onnx=False)):
        raise InputError(
            "A text encoder needs further libraries. For one with ONNX weights, run "
            f"`{INSTALL_ONNX}`. For others, and to fine-tune, run `{INSTALL_TORCH}`."
        )

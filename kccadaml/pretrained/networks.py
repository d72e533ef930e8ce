"""Load and run an encoder's neural network. Only this file imports torch, and does so lazily."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.arrays import Array
from kccadaml.errors import InputError, option
from kccadaml.fingerprint import ENCODING, library_versions

# Fingerprints in model files are the vectors of these inputs, so the inputs must never change.
PROBE_TEXTS = (
    "The parcel came two days late, and the box was open.",
    "Größe 42 passt nicht. ¿Dónde está mi pedido? 谢谢 " + "One more line of a long text. " * 80,
)
PROBE_SHAPES = ((96, 128), (300, 200))
# Relative to a vector's norm. Another CPU or a GPU changes a vector far less than this, and other
# weights change it far more.
FINGERPRINT_TOLERANCE = 5e-3

Forward = Callable[[Iterable[Any]], Array]
_threads: int | None = None


def use_threads(count: int | None) -> None:
    """Set torch's thread count for encoding, regardless of BLAS limits. None uses its default."""
    global _threads
    _threads = count


def fingerprints_match(actual: Array, expected: Array) -> bool:
    """Whether two fingerprints, each (n_probes, width), are equal up to numerical noise."""
    if actual.shape != expected.shape:
        return False
    distances = np.linalg.norm(actual - expected, axis=1)
    return bool(np.all(distances <= FINGERPRINT_TOLERANCE * np.linalg.norm(actual, axis=1)))


@cache
def libraries() -> str:
    """The installed versions of the libraries that affect an encoder's output, as one string."""
    versions = library_versions(ENCODING)
    if missing := [name for name in ENCODING if name not in versions]:
        raise InputError(
            f"Pretrained encoders need {missing[0]}, which is not installed. Add the extra "
            "kccadaml[encoders]: in kccadaml's checkout, run `pip install '.[encoders]'`."
        )
    return ", ".join(f"{name} {version}" for name, version in versions.items())


class Network:
    """A loaded network that maps batches of texts or RGB images to vectors, and its fingerprint."""

    def __init__(self, modality: str, name: str, folder: Path) -> None:
        is_text = modality == "text"
        self.batch_size = 32 if is_text else 8
        try:
            with _quiet():
                self.forward = _text_network(folder) if is_text else _image_network(folder)
            self.fingerprint = self(PROBE_TEXTS if is_text else _probe_images())
            if self.fingerprint.ndim != 2 or not np.isfinite(self.fingerprint).all():
                raise ValueError("it gives no vector of finite numbers")
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001  the error type depends on the architecture
            cause = (str(error).strip() or repr(error)).splitlines()[0].split(". ")[0].rstrip(".")
            kind = "sentence-transformers model" if is_text else "transformers image model"
            raise InputError(
                f"Cannot use {name} to encode {'text' if is_text else 'images'}: {cause}. Give "
                f"{option('encoder' if is_text else 'image_encoder')} a complete {kind} that needs "
                "no code of its own."
            ) from None

    def __call__(self, inputs: Iterable[Any]) -> Array:
        """Compute one batch's vectors, as a float32 array of shape (n_inputs, width)."""
        import torch

        previous_threads = torch.get_num_threads()
        torch.set_num_threads(_threads or previous_threads)
        try:
            with _quiet(), torch.inference_mode():
                return np.asarray(self.forward(inputs), np.float32)
        finally:
            torch.set_num_threads(previous_threads)


def _text_network(folder: Path) -> Forward:
    import torch
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        str(folder),
        local_files_only=True,
        trust_remote_code=False,
        model_kwargs={"use_safetensors": True, "dtype": torch.float32},
    )
    if {"image", "audio", "video"} & set(model.modalities):
        raise ValueError("it also reads media, and would open any path or address in a text")
    return lambda texts: np.asarray(model.encode(list(texts), show_progress_bar=False))


def _image_network(folder: Path) -> Forward:
    import torch
    from transformers import AutoImageProcessor, AutoModel

    safe_options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    processor = AutoImageProcessor.from_pretrained(folder, **safe_options)
    model, loading_info = AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safe_options
    )
    # A classifier's checkpoint often lacks the pooler's weights. The pooler is then random, so the
    # class token is used instead. Any other missing weight is an error.
    missing_weights = loading_info["missing_keys"]
    if not all("pooler" in key for key in missing_weights):
        raise ValueError("its files lack some of its weights")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = getattr(model, "vision_model", model).to(device).eval()  # drops CLIP's text encoder

    def forward(images: Iterable[Any]) -> Array:
        # Preprocess one image at a time, so that only one is in memory at full size.
        pixels = [processor(image, return_tensors="pt")["pixel_values"] for image in images]
        output = model(pixel_values=torch.cat(pixels).to(device))
        pooled = None if missing_weights else output.get("pooler_output")
        vectors = output.last_hidden_state[:, 0] if pooled is None else pooled
        return np.asarray(vectors.flatten(1).cpu())

    return forward


def _probe_images() -> Iterator[Any]:
    from PIL import Image

    for shape in PROBE_SHAPES:
        y, x = np.indices(shape)
        yield Image.fromarray((np.dstack([2 * x, x + y, x * y // 64]) % 256).astype(np.uint8))


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the libraries' progress bars, logs and warnings for the duration of the block."""
    from transformers.utils import logging as transformers_logging

    logs = [logging.getLogger(name) for name in ("transformers", "sentence_transformers")]
    levels = [log.level for log in logs]
    bars_enabled = transformers_logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        for log in logs:
            log.setLevel(logging.CRITICAL)
        transformers_logging.disable_progress_bar()
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
            if bars_enabled:
                transformers_logging.enable_progress_bar()

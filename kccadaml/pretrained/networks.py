"""Load an encoder's network and run it. The only file that imports torch, and only when asked."""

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

# Stored fingerprints are the vectors of these, so they can never change.
PROBE_TEXTS = (
    "The parcel came two days late, and the box was open.",
    "Größe 42 passt nicht. ¿Dónde está mi pedido? 谢谢 " + "One more line of a long text. " * 80,
)
PROBE_SHAPES = ((96, 128), (300, 200))

Forward = Callable[[Iterable[Any]], Array]
_threads: int | None = None


def use_threads(count: int | None) -> None:
    """Encode on this many threads, whatever limits BLAS. None leaves the choice to torch."""
    global _threads
    _threads = count


@cache
def libraries() -> str:
    """The versions that decide an encoder's output."""
    versions = library_versions(ENCODING)
    if missing := [name for name in ENCODING if name not in versions]:
        raise InputError(
            f"Pretrained encoders need {missing[0]}, which is not installed. Add the extra "
            "kccadaml[encoders]: in kccadaml's checkout, run `pip install '.[encoders]'`."
        )
    return ", ".join(f"{name} {version}" for name, version in versions.items())


class Network:
    """Texts or RGB pictures to float32 vectors, a batch at a time."""

    def __init__(self, modality: str, name: str, folder: Path) -> None:
        text = modality == "text"
        self.batch_size = 32 if text else 8
        try:
            with _quiet():
                self.forward = _text_network(folder) if text else _image_network(folder)
            self.fingerprint = self(PROBE_TEXTS if text else _probe_pictures())
            if self.fingerprint.ndim != 2 or not np.isfinite(self.fingerprint).all():
                raise ValueError("it gives no vector of finite numbers")
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001  each architecture fails in its own way
            cause = (str(error).strip() or repr(error)).splitlines()[0].split(". ")[0].rstrip(".")
            kind = "sentence-transformers model" if text else "transformers image model"
            raise InputError(
                f"Cannot use {name} to encode {'text' if text else 'images'}: {cause}. Give "
                f"{option('encoder' if text else 'image_encoder')} a complete {kind} that needs "
                "no code of its own."
            ) from None

    def __call__(self, inputs: Iterable[Any]) -> Array:
        import torch

        before = torch.get_num_threads()
        torch.set_num_threads(_threads or before)
        try:
            with _quiet(), torch.inference_mode():
                return np.asarray(self.forward(inputs), np.float32)
        finally:
            torch.set_num_threads(before)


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

    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    processor = AutoImageProcessor.from_pretrained(folder, **safely)
    model, loading = AutoModel.from_pretrained(
        folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
    )
    # A classifier's files often lack the pooler, which would then be random.
    untrained = loading["missing_keys"]
    if not all("pooler" in key for key in untrained):
        raise ValueError("its files lack some of its weights")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    model = getattr(model, "vision_model", model).to(device).eval()  # CLIP also has a text half

    def forward(pictures: Iterable[Any]) -> Array:
        # One by one, so that only one picture is ever held at full size.
        pixels = [processor(one, return_tensors="pt")["pixel_values"] for one in pictures]
        output = model(pixel_values=torch.cat(pixels).to(device))
        pooled = None if untrained else output.get("pooler_output")
        vectors = output.last_hidden_state[:, 0] if pooled is None else pooled
        return np.asarray(vectors.flatten(1).cpu())

    return forward


def _probe_pictures() -> Iterator[Any]:
    from PIL import Image

    for shape in PROBE_SHAPES:
        y, x = np.indices(shape)
        yield Image.fromarray((np.dstack([2 * x, x + y, x * y // 64]) % 256).astype(np.uint8))


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the libraries' bars and advice, and with their settings put back afterwards."""
    from transformers.utils import logging as theirs

    logs = [logging.getLogger(name) for name in ("transformers", "sentence_transformers")]
    levels, bars = [log.level for log in logs], theirs.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        for log in logs:
            log.setLevel(logging.CRITICAL)
        theirs.disable_progress_bar()
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
            if bars:
                theirs.enable_progress_bar()

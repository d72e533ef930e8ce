"""Run text and image encoders with torch, which is imported only when one is loaded."""

import json
import logging
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import check_choice
from kccadaml.encoders.threads import thread_count

PRECISION_VARIABLE = "KCCADAML_PRECISION"
SAFE_OPTIONS: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
TRAINING_TOKENS = 2048
CLASS_TOKEN_NAMES = ("cls_token", "class_embedding")


def stated_precision() -> str:
    """The precision that the environment variable sets, or "" to choose by the hardware."""
    if precision := os.environ.get(PRECISION_VARIABLE, ""):
        check_choice(PRECISION_VARIABLE, precision, ("float32", "bfloat16"))
    return precision


def _uses_bfloat16(device: Any) -> bool:
    """True where the hardware supports bfloat16. Emulated, it is slower than float32."""
    import torch

    if precision := stated_precision():
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


class TorchNetwork(ABC):
    batch_size: int
    model: Any

    @abstractmethod
    def forward(self, inputs: Iterable[Any]) -> Any:
        """A tensor of vectors, (n_inputs, width)."""

    def training_batch_size(self, max_characters: int) -> int:
        """How many inputs' activations to keep in memory at once."""
        return self.batch_size

    @property
    def device(self) -> Any:
        return next(self.model.parameters()).device

    def vectors(self, inputs: Iterable[Any], full_precision: bool = False) -> Any:
        """`forward` under autocast. Matrix products may use bfloat16; the result is float32."""
        import torch

        in_bfloat16 = not full_precision and _uses_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=in_bfloat16):
            return self.forward(inputs).float()

    def encode(self, inputs: Iterable[Any], full_precision: bool = False) -> Array:
        import torch

        with running_torch(), torch.no_grad():
            return np.asarray(self.vectors(inputs, full_precision).cpu(), np.float32)


class TextNetwork(TorchNetwork):
    batch_size = 32

    def __init__(self, folder: Path) -> None:
        import torch
        from sentence_transformers import SentenceTransformer

        options = {"use_safetensors": True, "dtype": torch.float32}
        with running_torch():
            self.model = SentenceTransformer(str(folder), model_kwargs=options, **SAFE_OPTIONS)
            if {"image", "audio", "video"} & set(self.model.eval().modalities):
                raise ValueError(
                    "it also reads media, and would open any path or address in a text"
                )
            # sentence-transformers does not say which weights it left random, so load them again.
            if (transformer := self.model.transformers_model) is not None:
                modules = folder / "modules.json"
                inner = json.loads(modules.read_bytes())[0]["path"] if modules.is_file() else ""
                _load_complete(type(transformer), folder / inner, config=transformer.config)

    def training_batch_size(self, max_characters: int) -> int:
        most_tokens = min(max_characters, self.model.max_seq_length or TRAINING_TOKENS)
        return max(1, int(TRAINING_TOKENS // most_tokens))

    def forward(self, inputs: Iterable[Any]) -> Any:
        from sentence_transformers.util import batch_to_device

        prompt = self.model.prompts.get(self.model.default_prompt_name)
        features = batch_to_device(self.model.preprocess(list(inputs), prompt=prompt), self.device)
        return self.model(features)["sentence_embedding"][:, : self.model.truncate_dim]


class ImageNetwork(TorchNetwork):
    batch_size = 8

    def __init__(self, folder: Path, backend: str, version: int) -> None:
        import torch
        from transformers import AutoImageProcessor, AutoModel

        with running_torch():
            self.processor = AutoImageProcessor.from_pretrained(
                folder, backend=backend, **SAFE_OPTIONS
            )
            model, self.has_trained_pooler = _load_complete(AutoModel, folder)
        if hasattr(model.config, "mask_ratio"):  # ViT-MAE would hide most patches, at random
            model.config.mask_ratio = 0.0
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.model = getattr(model, "vision_model", model).to(device).eval()  # not CLIP's text part
        names = [name for name, _ in self.model.named_parameters()]
        self.uses_first_token = version == 1 or any(n.endswith(CLASS_TOKEN_NAMES) for n in names)

    def forward(self, inputs: Iterable[Any]) -> Any:
        import torch

        # Preprocess one image at a time, so that only one is in memory at full size.
        pixels = [self.processor(image, return_tensors="pt")["pixel_values"] for image in inputs]
        output = self.model(pixel_values=torch.cat(pixels).to(self.device))
        if self.has_trained_pooler and (pooled := output.get("pooler_output")) is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state  # (images, tokens, width), or (images, width, y, x)
        if self.uses_first_token:
            return states[:, 0].flatten(1)
        return states.mean(dim=1 if states.ndim == 3 else (2, 3))


def _load_complete(model_class: Any, folder: Path, **options: Any) -> tuple[Any, bool]:
    """The model, and whether it has all its weights. Only the pooler's may be missing.

    A classifier's checkpoint often lacks those. transformers fills any gap with random weights.
    """
    import torch

    model, loading_info = model_class.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
        **SAFE_OPTIONS,
        **options,
    )
    missing = sorted(loading_info["missing_keys"])
    if needed := [name for name in missing if "pooler" not in name]:
        raise ValueError(f"its files lack {len(needed)} of its weights, such as {needed[0]}")
    return model, not missing


@contextmanager
def running_torch() -> Iterator[None]:
    """Set torch's threads, and silence the libraries' progress bars, logs and warnings."""
    import torch
    from transformers.utils import logging as transformers_logging

    logs = [logging.getLogger(name) for name in ("transformers", "sentence_transformers")]
    levels, threads = [log.level for log in logs], torch.get_num_threads()
    bars_enabled = transformers_logging.is_progress_bar_enabled()
    with warnings.catch_warnings(action="ignore"):
        torch.set_num_threads(thread_count() or threads)
        for log in logs:
            log.setLevel(logging.CRITICAL)
        transformers_logging.disable_progress_bar()
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)
            if bars_enabled:
                transformers_logging.enable_progress_bar()

"""How a text encoder's makers meant it to be used: its prefix, length and pooling.

Under torch, sentence-transformers reads most of this itself. An ONNX export often comes without
these settings, and names the model that has them.
"""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.encoders import hub, weights
from kccadaml.encoders.safety import ONNX_FILE, damaged_settings_error

# From a text's token vectors, (tokens, width), to its own. The names are sentence-transformers'.
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=0) / np.sqrt(len(tokens)),
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}
DEFAULT_TOKENS = 512
# E5 models were trained with a prefix, which their cards prescribe and their settings omit.
E5_NAME, E5_PREFIX = re.compile(r"\be5-(small|base|large)(?![\w-]*instruct)", re.I), "query: "
_BASE_MODEL = re.compile(r"^base_model:[\s\[-]*['\"]?([\w.-]+/[\w.-]+)", re.MULTILINE)
_HEADING = re.compile("^#+ .*", re.MULTILINE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OnnxSettings:
    """Which ONNX weights to run, and how. Model files store these fields by name."""

    file: str  # within the encoder's folder
    max_tokens: int
    pooling_modes: str  # joined by "+"; empty if only the graph's own pooled output will do
    normalises: bool
    lowercases: bool
    unpooled_prompt: str = ""  # starts each text, and its tokens are left out of the pooling
    width: int | None = None  # that the vectors are cut to

    def __post_init__(self) -> None:
        """Validate the fields, which may come from an untrusted model file."""
        if not (ONNX_FILE.fullmatch(self.file) and POOLINGS.keys() >= set(self.pooling)):
            raise ValueError(f"{self.file} or its pooling {self.pooling_modes!r} is unknown")

    @property
    def pooling(self) -> list[str]:
        return self.pooling_modes.split("+") if self.pooling_modes else []


def prefix_by_name(name: str, folder: Path | None) -> str:
    """What each text must start with. A folder of any name is known by its card's title."""
    title = _HEADING.search(_card(folder)) if folder else None
    return E5_PREFIX if E5_NAME.search(f"{Path(name).name} {title[0] if title else ''}") else ""


def read_onnx_settings(name: str, folder: Path, file: str) -> tuple[OnnxSettings, str, bool]:
    """The settings, the prefix, and False if they are defaults for want of the base model."""
    try:
        original, is_own = folder, True
        if base_name := None if (folder / "modules.json").is_file() else _base_model(folder):
            try:
                revision = hub.latest_revision(base_name)
                original = hub.download(base_name, revision, hub.SETTINGS_FILE.fullmatch)
            except InputError:
                is_own = False
                log.warning(
                    "%s does not say how to pool its tokens, and %s, which it was made from, "
                    "cannot be fetched. Their mean is used.",
                    *(name, base_name),
                )
        prompts = _json(original / "config_sentence_transformers.json")
        prefix = prompts.get("prompts", {}).get(prompts.get("default_prompt_name"))
        settings = _settings(original, file, str(prefix or ""), prompts.get("truncate_dim"))
        is_own &= any((folder / name).is_file() for name in ("modules.json", "README.md"))
        prefix = prefix or prefix_by_name(name, folder) or prefix_by_name(base_name or "", None)
        return settings, str(prefix), is_own
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged_settings_error(folder, error) from None


def _settings(folder: Path, file: str, prompt: str, width: Any) -> OnnxSettings:
    """With no modules.json, they are what sentence-transformers would assume."""
    modules = _json(folder / "modules.json")
    paths = {module["type"].rpartition(".")[2]: Path(module["path"]).name for module in modules}
    modes, pooling = ["mean"], {}
    if paths.keys() - {"Transformer", "Pooling", "Normalize", "Dropout"}:
        modes = []  # further layers have weights of their own
    elif "Pooling" in paths:
        modes = _pooling_modes(pooling := _json(folder / paths["Pooling"] / "config.json"))
    transformer = _json(folder / "sentence_bert_config.json")
    limits = [
        _json(folder / "tokenizer_config.json").get("model_max_length", DEFAULT_TOKENS),
        _json(folder / "config.json").get("max_position_embeddings", DEFAULT_TOKENS),
    ]
    return OnnxSettings(
        file,
        max_tokens=int(transformer.get("max_seq_length") or min(limits)),
        pooling_modes="+".join(modes),
        normalises="Normalize" in paths,
        lowercases=bool(transformer.get("do_lower_case")),
        unpooled_prompt="" if pooling.get("include_prompt", True) else prompt,
        width=int(width) if width else None,
    )


def _pooling_modes(settings: dict[str, Any]) -> list[str]:
    """Newer files name the modes, and older ones have a flag for each."""
    if modes := settings.get("pooling_mode"):
        return [modes] if isinstance(modes, str) else list(modes)
    flags = {re.sub("^pooling_mode_|_tokens?$", "", key): is_on for key, is_on in settings.items()}
    return [mode for mode in POOLINGS if flags.get(mode.removesuffix("_tokens"))] or ["mean"]


def _base_model(folder: Path) -> str | None:
    """The name on the hub of the model that was exported."""
    if found := _BASE_MODEL.search(_card(folder)):
        return found[1]
    name = str(_json(folder / "config.json").get("_name_or_path"))
    return name if "/" in name and weights.HUB_NAME.fullmatch(name) else None


def _card(folder: Path) -> str:
    path = folder / "README.md"
    return path.read_text("utf-8", errors="replace") if path.is_file() else ""


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}

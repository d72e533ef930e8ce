"""A loaded encoder network of any kind, and its fingerprint: its vectors for a few fixed inputs."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.encoders import weights
from kccadaml.encoders.onnx_network import OnnxNetwork
from kccadaml.encoders.text_settings import OnnxSettings
from kccadaml.encoders.torch_networks import ImageNetwork, TextNetwork

# Fingerprints in model files are the vectors of these inputs, so the inputs must never change.
PROBE_TEXTS = (
    "The parcel came two days late, and the box was open.",
    "Größe 42 passt nicht. ¿Dónde está mi pedido? 谢谢 " + "One more line of a long text. " * 80,
)
PROBE_SHAPES = ((96, 128), (300, 200))
# Relative to a vector's norm. Another CPU or a GPU changes a vector far less than this, and other
# weights change it far more.
FINGERPRINT_TOLERANCE = 5e-3
# With 8-bit weights each layer rounds its input, which magnifies the differences between CPUs.
ROUNDING_TOLERANCE = 0.25

# Tokenizers and the libraries' log settings are not thread-safe.
NETWORK_LOCK = threading.RLock()


class Network(Protocol):
    batch_size: int

    def encode(self, inputs: Iterable[Any], full_precision: bool = False) -> Array:
        """One batch of texts or RGB images as float32 vectors, (n_inputs, width)."""


@dataclass(frozen=True)
class NetworkSpec:
    """All that decides which network is loaded."""

    modality: str
    name: str
    revision: str
    onnx: OnnxSettings | None = None
    image_version: int = 1
    image_backend: str = "pil"

    @property
    def variant(self) -> str:
        """Tells apart the ways to run one revision."""
        if self.modality == "image":
            return f" {self.image_version} {self.image_backend}"
        return f" {self.onnx}" if self.onnx else ""

    @property
    def cache_key(self) -> str:
        return f"{self.modality} {self.revision}{self.variant}"


@dataclass
class LoadedNetwork:
    network: Network
    fingerprint: Array  # (n_probes, width), at full precision on any machine


def fingerprints_match(
    actual: Array, expected: Array, tolerance: float = FINGERPRINT_TOLERANCE
) -> bool:
    """Whether two fingerprints, each (n_probes, width), are equal up to numerical noise."""
    if actual.shape != expected.shape:
        return False
    distances = np.linalg.norm(actual - expected, axis=1)
    return bool(np.all(distances <= tolerance * np.linalg.norm(actual, axis=1)))


@lru_cache(maxsize=2)  # one for text and one for images
def load_network(spec: NetworkSpec) -> LoadedNetwork:
    """Download it if necessary, and refuse it unless it gives repeatable, finite vectors."""
    try:
        network = _open(spec)
        probes = PROBE_TEXTS if spec.modality == "text" else list(_probe_images())
        fingerprint = network.encode(probes, full_precision=True)
        if fingerprint.ndim != 2 or not np.isfinite(fingerprint).all():
            raise ValueError("it gives no vector of finite numbers")
        if not fingerprints_match(network.encode(probes[:1], full_precision=True), fingerprint[:1]):
            raise ValueError("it gives another vector each time for the same input")
    except (InputError, MemoryError):
        raise
    except Exception as error:  # noqa: BLE001  the error type depends on the architecture
        raise _unusable_error(spec, error) from None
    return LoadedNetwork(network, fingerprint)


def _open(spec: NetworkSpec) -> Network:
    if spec.onnx:
        return OnnxNetwork(weights.onnx_folder(spec.name, spec.revision, spec.onnx.file), spec.onnx)
    folder = weights.checked_folder(spec.name, spec.revision)
    if spec.modality == "text":
        return TextNetwork(folder)
    return ImageNetwork(folder, spec.image_backend, spec.image_version)


def _probe_images() -> Iterator[Any]:
    from PIL import Image

    for shape in PROBE_SHAPES:
        y, x = np.indices(shape)
        yield Image.fromarray((np.dstack([2 * x, x + y, x * y // 64]) % 256).astype(np.uint8))


def _unusable_error(spec: NetworkSpec, error: Exception) -> InputError:
    cause = (str(error).strip() or repr(error)).splitlines()[0].split(". ")[0].rstrip(".")
    if spec.modality == "image":
        what, flag, kind = "images", "image_encoder", "transformers image model"
    else:
        what, flag = "text", "encoder"
        kind = "ONNX export of a text encoder" if spec.onnx else "sentence-transformers model"
    return InputError(
        f"Cannot use {spec.name} to encode {what}: {cause}. Give {option(flag)} a complete {kind} "
        "that needs no code of its own."
    )

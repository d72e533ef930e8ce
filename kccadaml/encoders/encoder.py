"""Encode texts or images with a pretrained encoder, reusing cached vectors.

An encoder's fingerprint is its output for a few fixed probe inputs. A model file records it, so
that prediction can detect an encoder whose weights or libraries now give different vectors.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option
from kccadaml.encoders import hub, images, libraries, weights
from kccadaml.encoders.networks import (
    FINGERPRINT_TOLERANCE,
    NETWORK_LOCK,
    ROUNDING_TOLERANCE,
    Network,
    NetworkSpec,
    fingerprints_match,
    load_network,
)
from kccadaml.encoders.store import Store, encoder_key, open_store
from kccadaml.encoders.text_settings import OnnxSettings, prefix_by_name, read_onnx_settings
from kccadaml.encoders.torch_networks import stated_precision

RECOMMENDED_TEXT = "Xenova/all-MiniLM-L6-v2"  # its ONNX weights need no torch
RECOMMENDED_TO_TUNE = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_IMAGE = "facebook/dinov2-small"

Cell = str | bytes | Path
Locate = Callable[[int], str]  # a row's place in its table, for error messages
Compute = Callable[[Any, Iterable[Any]], Array]  # from a network and a batch to its vectors


@dataclass(frozen=True)
class Pretrained:
    """A reference to an encoder, without its weights. Model files store these fields by name."""

    modality: str  # "text" or "image"
    name: str  # a name on the hub, or a folder's absolute path
    revision: str  # the hub's commit, or a hash of the folder's files
    fingerprint: Array  # (n_probes, width)
    onnx: OnnxSettings | None = None  # None if torch runs it
    prefix: str = ""  # goes before each text
    image_version: int = 1  # see `images.py`

    def __post_init__(self) -> None:
        """Validate the fields, which may come from an untrusted model file."""
        if not (
            self.modality in ("text", "image")
            and isinstance(self.name, str)
            and isinstance(self.revision, str)
            and weights.REVISION.fullmatch(self.revision)
            and isinstance(self.fingerprint, np.ndarray)
            and self.fingerprint.dtype.kind == "f"
            and self.fingerprint.ndim == 2
        ):
            raise InputError("The model's record of its encoder is damaged. Fit the model again.")

    @property
    def width(self) -> int:
        """The dimension of the encoder's vectors."""
        return int(self.fingerprint.shape[1])

    @property
    def full_name(self) -> str:
        """The name with any ONNX file. Given as the encoder option, it selects these weights."""
        name = self.found_from(Path.cwd()).name
        return f"{name}/{self.onnx.file}" if self.onnx else name

    def found_from(self, start: Path) -> "Pretrained":
        """With its folder's new place, if that has moved with a project around `start`."""
        file = self.onnx.file if self.onnx else None
        return replace(self, name=weights.find_moved(self.name, self.revision, file, start))

    def encode(self, cells: Sequence[Cell | None], locate: Locate) -> Array:
        """Compute the cells' vectors, as a float32 array of shape (n_cells, width).

        A cell is a text, or an image's path or bytes. An empty cell gets zeros.
        """
        return self.compute(cells, locate, lambda network, batch: network.encode(batch), self.width)

    def compute(
        self,
        cells: Sequence[Cell | None],
        locate: Locate,
        compute: Compute,
        width: int,
        cache_key: str = "",
    ) -> Array:
        """As `encode`, for any function of the network. `cache_key` must identify that."""
        rows_by_hash: dict[bytes, list[int]] = {}  # equal cells are encoded once
        for row, cell in enumerate(cells):
            if content := self.content(cell, partial(locate, row)):
                rows_by_hash.setdefault(hashlib.sha256(content).digest(), []).append(row)
        # Only a network that gives the recorded fingerprint writes under this key, so cached
        # vectors need no check.
        spec = self._spec()
        identity = spec.revision + spec.variant + cache_key + stated_precision()
        key = encoder_key(identity, self.fingerprint)
        vectors = np.zeros((len(cells), width), np.float32)
        with open_store() as store:
            for content_hash, vector in store.read(key, list(rows_by_hash)):
                vectors[rows_by_hash.pop(content_hash)] = vector
            # Sorted, since a vector's last bits vary with its batch, and the folds go by its hash.
            if uncached := {rows_by_hash[each][0]: each for each in sorted(rows_by_hash)}:
                for row, vector in self._run(compute, cells, list(uncached), locate):
                    vectors[rows_by_hash[uncached[row]]] = vector
                    store.write(key, uncached[row], vector)
        return vectors

    def network(self) -> Network:
        """Load the network, and refuse it unless it gives the recorded fingerprint."""
        spec = self._spec()
        libraries.required_versions(self.name, with_onnx=self.onnx is not None)
        is_same_graph = self.onnx and spec.revision == self.revision
        tolerance = ROUNDING_TOLERANCE if is_same_graph else FINGERPRINT_TOLERANCE
        # A model of version 1 was fitted with torchvision's resizing, if that was installed.
        is_old_image = self.modality == "image" and self.image_version == 1
        for backend in ("pil", "torchvision") if is_old_image else ("pil",):
            with NETWORK_LOCK:
                loaded = load_network(replace(spec, image_backend=backend))
            if fingerprints_match(loaded.fingerprint, self.fingerprint, tolerance):
                return loaded.network
        with open_store() as store:
            store.save_settings(spec.cache_key, None)  # or a refit would get the stale fingerprint
        raise InputError(
            f"The encoder {self.name} now gives other vectors than when the model was "
            "fitted. Restore its files and the libraries' versions, or fit the model again."
        )

    def content(self, cell: Cell | None, locate: Callable[[], str]) -> bytes:
        """The bytes that identify a cell in the cache; empty for an empty cell."""
        if cell is None:
            return b""
        if self.modality == "text":
            return self._text(cell).encode()
        return images.read_bytes(cell, locate)

    def network_input(self, cell: Cell | None, locate: Callable[[], str]) -> object:
        if self.modality == "text" or cell is None:
            return self._text(cell)
        return images.load_rgb(cell, locate, self.image_version)

    def _text(self, cell: object) -> str:
        """Stripped, and without lone surrogates (truncated emoji), which tokenizers reject."""
        text = str(cell).strip().encode(errors="replace").decode()
        return text and self.prefix + text

    def _spec(self) -> NetworkSpec:
        name, revision = self.found_from(Path.cwd()).name, self.revision
        if weights.is_local(name):  # unlike the hub, a folder keeps no old revisions
            revision = weights.folder_revision(Path(name), self.onnx.file if self.onnx else None)
        return NetworkSpec(self.modality, name, revision, self.onnx, self.image_version)

    def _run(
        self, compute: Compute, cells: Sequence[Cell | None], rows: list[int], locate: Locate
    ) -> Iterator[tuple[int, Array]]:
        """Yield (row, vector) for each of `rows`, in any order."""
        network = self.network()
        if self.modality == "text":
            # A batch is padded to its longest text, so batch texts of similar length.
            rows = sorted(rows, key=lambda row: -len(self._text(cells[row])))
        unit = f" {self.modality}s"
        with tqdm(desc="Encoding", total=len(rows), unit=unit, delay=1, mininterval=1) as bar:
            for start in range(0, len(rows), network.batch_size):
                batch = rows[start : start + network.batch_size]
                inputs = (self.network_input(cells[row], partial(locate, row)) for row in batch)
                with NETWORK_LOCK:
                    vectors = compute(network, inputs)
                yield from zip(batch, vectors, strict=True)
                bar.update(len(batch))


def open_pretrained(modality: str, name_or_folder: str | Path) -> Pretrained:
    """Open the encoder in a local folder or, if there is no such folder, on the hub.

    A name on the hub stays pinned to the revision that this cache first saw.
    """
    name, onnx_file = weights.resolve_name(name_or_folder)
    if modality == "image":
        if onnx_file:
            raise InputError(
                f"ONNX serves only for text. Give {option('image_encoder')} a transformers model."
            )
        libraries.required_versions(name, with_onnx=False)
    libraries.require_any_runtime()
    is_local = weights.is_local(name)
    with open_store() as store:
        revision = "" if is_local else store.pinned_revision(name) or hub.latest_revision(name)
        onnx, prefix = None, ""
        if modality == "text":
            onnx, prefix = _text_settings(store, name, revision, onnx_file)
        if is_local:
            revision = weights.folder_revision(Path(name), onnx.file if onnx else None)
        version = images.IMAGE_VERSION if modality == "image" else 1
        fingerprint = _fingerprint(store, NetworkSpec(modality, name, revision, onnx, version))
        store.pin_revision(name, revision)
    return Pretrained(modality, name, revision, fingerprint, onnx, prefix, version)


def _text_settings(
    store: Store, name: str, revision: str, onnx_file: str | None
) -> tuple[OnnxSettings | None, str]:
    """How to run a text encoder's ONNX weights, unless torch is to run it; and its prefix."""
    has_torch, is_local = libraries.installed_versions(with_onnx=False), weights.is_local(name)
    key = f"settings {name} {revision} {onnx_file} {bool(has_torch)}"
    if cached := store.settings(key):
        return cached["onnx"] and OnnxSettings(**cached["onnx"]), cached["prefix"]
    onnx, is_cacheable = None, True
    if file := weights.choose_onnx_file(name, revision, onnx_file, bool(has_torch)):
        libraries.required_versions(name, with_onnx=True)  # before the download
        folder = weights.onnx_folder(name, revision, file)
        onnx, prefix, is_cacheable = read_onnx_settings(name, folder, file)
    else:
        prefix = prefix_by_name(name, Path(name) if is_local else None)
    if is_cacheable and not is_local:
        store.save_settings(key, {"onnx": onnx and asdict(onnx), "prefix": prefix})
    return onnx, prefix


def _fingerprint(store: Store, spec: NetworkSpec) -> Array:
    """The network's fingerprint, (n_probes, width), computed again when the libraries change.

    If it still matches the cached one, that is kept. Vectors are cached by the fingerprint, and
    so they survive a harmless upgrade.
    """
    versions = libraries.required_versions(spec.name, with_onnx=spec.onnx is not None)
    cached_versions, values = store.settings(spec.cache_key) or (None, [])
    fingerprint = np.array(values, np.float32)
    if cached_versions != versions:
        with NETWORK_LOCK:
            computed = load_network(spec).fingerprint
        fingerprint = fingerprint if fingerprints_match(computed, fingerprint) else computed
        store.save_settings(spec.cache_key, [versions, fingerprint.tolist()])
    return fingerprint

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
        """With any ONNX file. As an option, it gives these very weights."""
        return f"{self.name}/{self.onnx.file}" if self.onnx else self.name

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
        with open_store() as store:
            spec, fingerprint = self._matching_spec(store)
            identity = spec.revision + spec.variant + cache_key + stated_precision()
            key = encoder_key(identity, fingerprint)
            vectors = np.zeros((len(cells), width), np.float32)
            for content_hash, vector in store.read(key, list(rows_by_hash)):
                vectors[rows_by_hash.pop(content_hash)] = vector
            if uncached := {rows[0]: content_hash for content_hash, rows in rows_by_hash.items()}:
                network = self._checked_network(store, spec)
                for row, vector in self._run(network, compute, cells, list(uncached), locate):
                    vectors[rows_by_hash[uncached[row]]] = vector
                    store.write(key, uncached[row], vector)
        return vectors

    def network(self) -> Network:
        with open_store() as store:
            return self._checked_network(store, self._matching_spec(store)[0])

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

    def _matching_spec(self, store: Store) -> tuple[NetworkSpec, Array]:
        """The network that gives the recorded fingerprint, and its fingerprint on this machine."""
        revision = self.revision
        if weights.is_local(self.name):  # unlike the hub, a folder keeps no old revisions
            revision = weights.folder_revision(
                Path(self.name), self.onnx.file if self.onnx else None
            )
        specs = [NetworkSpec(self.modality, self.name, revision, self.onnx, self.image_version)]
        if self.modality == "image" and self.image_version == 1:
            # Such a model was fitted with torchvision's resizing, if that was installed.
            specs.append(replace(specs[0], image_backend="torchvision"))
        for spec in specs:
            if self._matches(spec, fingerprint := _fingerprint(store, spec)):
                return spec, fingerprint
        raise self._changed_error()

    def _matches(self, spec: NetworkSpec, fingerprint: Array) -> bool:
        is_same_graph = self.onnx and spec.revision == self.revision
        tolerance = ROUNDING_TOLERANCE if is_same_graph else FINGERPRINT_TOLERANCE
        return fingerprints_match(fingerprint, self.fingerprint, tolerance)

    def _checked_network(self, store: Store, spec: NetworkSpec) -> Network:
        with NETWORK_LOCK:
            loaded = load_network(spec)
        if not self._matches(spec, loaded.fingerprint):
            # The cached fingerprint is out of date too. Replace it, or a refit would also fail.
            store.save_fingerprint(spec.cache_key, _libraries(spec), loaded.fingerprint)
            raise self._changed_error()
        return loaded.network

    def _run(
        self,
        network: Network,
        compute: Compute,
        cells: Sequence[Cell | None],
        rows: list[int],
        locate: Locate,
    ) -> Iterator[tuple[int, Array]]:
        """Yield (row, vector) for each of `rows`, in any order."""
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

    def _changed_error(self) -> InputError:
        return InputError(
            f"The encoder {self.name} now gives other vectors than when the model was "
            "fitted. Restore its files and the libraries' versions, or fit the model again."
        )


def open_pretrained(modality: str, name_or_folder: str | Path) -> Pretrained:
    """Open the encoder in a local folder or, if there is no such folder, on the hub.

    A name on the hub stays pinned to the revision that this cache first saw.
    """
    name, onnx_file = weights.resolve_name(name_or_folder)
    if modality == "image" and onnx_file:
        raise InputError(
            f"ONNX serves only for text. Give {option('image_encoder')} a transformers model."
        )
    if modality == "image":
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
    key = f"{name} {revision} {onnx_file} {bool(has_torch)}"
    if cached := store.settings(key):
        return cached["onnx"] and OnnxSettings(**cached["onnx"]), cached["prefix"]
    onnx, is_certain = None, True
    if file := weights.choose_onnx_file(name, revision, onnx_file, bool(has_torch)):
        libraries.required_versions(name, with_onnx=True)  # before the download
        folder = weights.onnx_folder(name, revision, file)
        onnx, prefix, is_certain = read_onnx_settings(name, folder, file)
    else:
        prefix = prefix_by_name(name, Path(name) if is_local else None)
    if is_certain and not is_local:
        store.save_settings(key, {"onnx": onnx and asdict(onnx), "prefix": prefix})
    return onnx, prefix


def _fingerprint(store: Store, spec: NetworkSpec) -> Array:
    """The network's fingerprint, (n_probes, width), computed once per set of library versions."""
    key, versions = spec.cache_key, _libraries(spec)
    with NETWORK_LOCK:
        if (cached := store.fingerprint(key, versions)) is not None:
            return cached
        return store.save_fingerprint(key, versions, load_network(spec).fingerprint)


def _libraries(spec: NetworkSpec) -> str:
    return libraries.required_versions(spec.name, with_onnx=spec.onnx is not None)

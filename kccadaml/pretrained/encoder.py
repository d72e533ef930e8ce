"""Encode texts or images with a pretrained encoder, reusing cached vectors.

An encoder's fingerprint is its output for a few fixed probe inputs. A model file records it, so
that prediction can detect an encoder whose weights or libraries now give different vectors.
"""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from kccadaml.arrays import Array
from kccadaml.errors import InputError
from kccadaml.pretrained import hub, images, networks, weights
from kccadaml.pretrained.networks import Network, fingerprints_match, use_threads
from kccadaml.pretrained.store import Store, encoder_key, open_store

__all__ = ["DEFAULT_IMAGE", "RECOMMENDED_TEXT", "Pretrained", "open_pretrained", "use_threads"]

# The most accurate encoder in benchmarks/encoders.py that is fast enough without a GPU.
RECOMMENDED_TEXT = "sentence-transformers/all-MiniLM-L12-v2"
DEFAULT_IMAGE = "facebook/dinov2-small"

Cell = str | bytes | Path
# Tokenizers and the libraries' log settings are not thread-safe.
_NETWORK_LOCK = threading.RLock()


@dataclass(frozen=True)
class Pretrained:
    """A reference to an encoder, without its weights. Model files store these fields by name."""

    modality: str  # "text" or "image"
    name: str  # a name on the hub, or a folder's absolute path
    revision: str  # the hub's commit, or a hash of the folder's files
    fingerprint: Array  # (n_probes, width)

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

    def encode(self, cells: Sequence[Cell | None], locate: Callable[[int], str]) -> Array:
        """Compute the cells' vectors, as a float32 array of shape (n_cells, width).

        A cell is a text, or an image's path or bytes. An empty cell gets zeros. `locate(row)`
        describes a cell's location in its table, for error messages.
        """
        rows_by_hash: dict[bytes, list[int]] = {}  # equal cells are encoded once
        for row, cell in enumerate(cells):
            if content := self._content(cell, row, locate):
                rows_by_hash.setdefault(hashlib.sha256(content).digest(), []).append(row)
        with open_store(networks.libraries()) as store:
            revision = self.revision
            if weights.is_local(self.name):  # unlike the hub, a folder keeps no old revisions
                revision = weights.folder_revision(Path(self.name))
            fingerprint = _fingerprint(store, self.modality, self.name, revision)
            if not fingerprints_match(fingerprint, self.fingerprint):
                raise self._changed_error()
            vectors = np.zeros((len(cells), self.width), np.float32)
            key = encoder_key(revision, fingerprint)
            for content_hash, vector in store.read(key, list(rows_by_hash)):
                vectors[rows_by_hash.pop(content_hash)] = vector
            uncached = {rows[0]: content_hash for content_hash, rows in rows_by_hash.items()}
            for row, vector in self._run_network(store, revision, cells, list(uncached), locate):
                vectors[rows_by_hash[uncached[row]]] = vector
                store.write(key, uncached[row], vector)
        return vectors

    def _content(self, cell: Cell | None, row: int, locate: Callable[[int], str]) -> bytes:
        """The bytes that identify a cell in the cache; empty for an empty cell."""
        if cell is None:
            return b""
        if self.modality == "text":
            return _clean_text(cell).encode()
        return images.read_bytes(cell, lambda: locate(row))

    def _run_network(
        self,
        store: Store,
        revision: str,
        cells: Sequence[Cell | None],
        rows: list[int],
        locate: Callable[[int], str],
    ) -> Iterator[tuple[int, Array]]:
        """Yield (row, vector of shape (width,)) for each of `rows`, in any order."""
        if not rows:
            return
        with _NETWORK_LOCK:
            network = _network(self.modality, self.name, revision)
        if not fingerprints_match(network.fingerprint, self.fingerprint):
            # The cached fingerprint is out of date too. Replace it, or a refit would also fail.
            store.save_fingerprint(self.modality, revision, network.fingerprint)
            raise self._changed_error()
        if self.modality == "text":
            # A batch is padded to its longest text, so batch texts of similar length.
            rows = sorted(rows, key=lambda row: -len(_clean_text(cells[row])))

        def network_input(row: int) -> object:
            cell = cells[row]
            if self.modality == "text" or cell is None:
                return _clean_text(cell)
            return images.load_rgb(cell, lambda: locate(row))

        unit = f" {self.modality}s"
        with tqdm(desc="Encoding", total=len(rows), unit=unit, delay=1, mininterval=1) as bar:
            for start in range(0, len(rows), network.batch_size):
                batch = rows[start : start + network.batch_size]
                with _NETWORK_LOCK:
                    vectors = network(map(network_input, batch))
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
    with open_store(networks.libraries()) as store:
        name = weights.resolve_name(name_or_folder)
        if weights.is_local(name):
            revision = weights.folder_revision(Path(name))
        else:
            revision = store.pinned_revision(name) or hub.latest_revision(name)
        fingerprint = _fingerprint(store, modality, name, revision)
        store.pin_revision(name, revision)
    return Pretrained(modality, name, revision, fingerprint)


def _fingerprint(store: Store, modality: str, name: str, revision: str) -> Array:
    """The encoder's fingerprint, (n_probes, width), computed once per set of library versions."""
    with _NETWORK_LOCK:
        cached = store.fingerprint(modality, revision)
        if cached is not None:
            return cached
        computed = _network(modality, name, revision).fingerprint
        return store.save_fingerprint(modality, revision, computed)


@lru_cache(maxsize=2)  # one for text and one for images
def _network(modality: str, name: str, revision: str) -> Network:
    return Network(modality, name, weights.checked_folder(name, revision))


def _clean_text(cell: object) -> str:
    """Strip spaces and replace lone surrogates (truncated emoji), which tokenizers reject."""
    return str(cell).strip().encode(errors="replace").decode()

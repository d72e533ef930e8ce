"""A pretrained encoder as a model file records it, and cells to vectors through the cache."""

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
from kccadaml.pretrained.networks import Network, use_threads
from kccadaml.pretrained.store import Store, agree, open_store

__all__ = ["DEFAULT_IMAGE", "RECOMMENDED_TEXT", "Pretrained", "open_pretrained", "use_threads"]

# Of those in benchmarks/encoders.py, the best that is quick enough without a GPU.
RECOMMENDED_TEXT = "sentence-transformers/all-MiniLM-L12-v2"
DEFAULT_IMAGE = "facebook/dinov2-small"

Cell = str | bytes | Path
# Tokenizers and the libraries' log settings are not safe to share between threads.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Pretrained:
    modality: str  # "text" or "image"
    name: str  # on the hub, or an absolute folder
    revision: str  # the hub's commit, or a hash of the folder's files
    fingerprint: Array  # its vectors for fixed probes, one a row

    def __post_init__(self) -> None:
        """These may come from anyone's model file."""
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
        return int(self.fingerprint.shape[1])

    def encode(self, cells: Sequence[Cell | None], place: Callable[[int], str]) -> Array:
        """A vector for each text, or each image's path or bytes; zeros for an empty cell.

        `place(row)` says where a cell stands, for messages.
        """
        rows: dict[bytes, list[int]] = {}
        for row, cell in enumerate(cells):
            if key := self._content_key(cell, row, place):
                rows.setdefault(key, []).append(row)
        with open_store(networks.libraries()) as store:
            revision = self.revision
            if weights.is_local(self.name):  # unlike the hub, a folder keeps no old revisions
                revision = weights.folder_revision(Path(self.name))
            fingerprint = _fingerprint(store, self.modality, self.name, revision)
            if not agree(fingerprint, self.fingerprint):
                raise self._changed()
            vectors = np.zeros((len(cells), self.width), np.float32)
            shelf = store.shelf(revision, fingerprint)
            for key, vector in store.read(shelf, list(rows)):
                vectors[rows.pop(key)] = vector
            firsts = {own[0]: key for key, own in rows.items()}
            for row, vector in self._run(store, revision, cells, list(firsts), place):
                vectors[rows[firsts[row]]] = vector
                store.write(shelf, firsts[row], vector)
        return vectors

    def _content_key(self, cell: Cell | None, row: int, place: Callable[[int], str]) -> bytes:
        if cell is None:
            content = b""
        elif self.modality == "text":
            content = _plain(cell).encode()
        else:
            content = images.content(cell, lambda: place(row))
        return content and hashlib.sha256(content).digest()

    def _run(
        self,
        store: Store,
        revision: str,
        cells: Sequence[Cell | None],
        rows: list[int],
        place: Callable[[int], str],
    ) -> Iterator[tuple[int, Array]]:
        """Each of these rows with its vector, from the network itself."""
        if not rows:
            return
        with _ONE_AT_A_TIME:
            network = _network(self.modality, self.name, revision)
        if not agree(network.fingerprint, self.fingerprint):
            # The cache's record is as stale as ours, and would make a refit fail too.
            store.keep_fingerprint(self.modality, revision, network.fingerprint)
            raise self._changed()
        if self.modality == "text":
            # A batch is padded to its longest text.
            rows = sorted(rows, key=lambda row: -len(_plain(cells[row])))

        def opened(row: int) -> object:
            cell = cells[row]
            if self.modality == "text" or cell is None:
                return _plain(cell)
            return images.picture(cell, lambda: place(row))

        unit = f" {self.modality}s"
        with tqdm(desc="Encoding", total=len(rows), unit=unit, delay=1, mininterval=1) as bar:
            for start in range(0, len(rows), network.batch_size):
                batch = rows[start : start + network.batch_size]
                with _ONE_AT_A_TIME:
                    vectors = network(map(opened, batch))
                yield from zip(batch, vectors, strict=True)
                bar.update(len(batch))

    def _changed(self) -> InputError:
        return InputError(
            f"The encoder {self.name} now gives other vectors than when the model was "
            "fitted. Restore its files and the libraries' versions, or fit the model again."
        )


def open_pretrained(modality: str, name_or_folder: str | Path) -> Pretrained:
    """The encoder in a folder, or else of that name on the hub, at the revision first used here."""
    with open_store(networks.libraries()) as store:
        name = weights.resolve_name(name_or_folder)
        if weights.is_local(name):
            revision = weights.folder_revision(Path(name))
        else:
            revision = store.revision(name) or hub.latest_revision(name)
        fingerprint = _fingerprint(store, modality, name, revision)
        store.keep_revision(name, revision)
    return Pretrained(modality, name, revision, fingerprint)


def _fingerprint(store: Store, modality: str, name: str, revision: str) -> Array:
    """What the encoder gives with the installed libraries. Each new version is probed once."""
    with _ONE_AT_A_TIME:
        known = store.fingerprint(modality, revision)
        if known is not None:
            return known
        found = _network(modality, name, revision).fingerprint
        return store.keep_fingerprint(modality, revision, found)


@lru_cache(maxsize=2)  # one for text and one for images
def _network(modality: str, name: str, revision: str) -> Network:
    return Network(modality, name, weights.checked_folder(name, revision))


def _plain(cell: object) -> str:
    """Tokenizers refuse half of a surrogate pair, as a cut emoji leaves."""
    return str(cell).strip().encode(errors="replace").decode()

"""The cache of vectors: one SQLite file that any number of processes may share."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from kccadaml.arrays import Array
from kccadaml.cache import cache_folder
from kccadaml.errors import InputError

# Raise the number when the same cell and encoder would give another vector.
FILE = "vectors-1.sqlite"
# Of a vector's length. Another CPU or a GPU moves it far less, and other weights far more.
TOLERANCE = 5e-3
SAVE_SECONDS = 2
KEYS_A_QUERY = 500
TABLES = """
CREATE TABLE IF NOT EXISTS revisions (name TEXT PRIMARY KEY, revision TEXT);
CREATE TABLE IF NOT EXISTS fingerprints (
    encoder TEXT, libraries TEXT, width INTEGER, vectors BLOB, PRIMARY KEY (encoder, libraries)
);
CREATE TABLE IF NOT EXISTS vectors (
    shelf BLOB, content BLOB, vector BLOB, PRIMARY KEY (shelf, content)
);
"""


def agree(found: Array, expected: Array) -> bool:
    """Whether two fingerprints differ by no more than rounding."""
    if found.shape != expected.shape:
        return False
    gaps = np.linalg.norm(found - expected, axis=1)
    return bool(np.all(gaps <= TOLERANCE * np.linalg.norm(found, axis=1)))


class Store:
    def __init__(self, database: sqlite3.Connection, libraries: str) -> None:
        self.database, self.libraries = database, libraries
        self.unsaved: list[tuple[bytes, bytes, bytes]] = []
        self.saved_at = time.monotonic()

    def revision(self, name: str) -> str | None:
        rows = self._all("SELECT revision FROM revisions WHERE name = ?", name)
        return str(rows[0][0]) if rows else None

    def keep_revision(self, name: str, revision: str) -> None:
        if self.revision(name) != revision:
            self._all("REPLACE INTO revisions VALUES (?, ?)", name, revision)

    def fingerprint(self, modality: str, revision: str) -> Array | None:
        return self._fingerprints(f"{modality} {revision}").get(self.libraries)

    def keep_fingerprint(self, modality: str, revision: str, found: Array) -> Array:
        """Returns an earlier one that agrees, so a harmless upgrade keeps the cached vectors."""
        encoder = f"{modality} {revision}"
        with self.database:
            self._all("BEGIN IMMEDIATE")
            earlier = self._fingerprints(encoder).values()
            kept = next((other for other in earlier if agree(found, other)), found)
            values = encoder, self.libraries, kept.shape[1], _packed(kept)
            self._all("REPLACE INTO fingerprints VALUES (?, ?, ?, ?)", *values)
        return kept

    @staticmethod
    def shelf(revision: str, fingerprint: Array) -> bytes:
        """The key of one encoder's vectors."""
        return hashlib.sha256(revision.encode() + _packed(fingerprint)).digest()[:12]

    def read(self, shelf: bytes, keys: Sequence[bytes]) -> Iterator[tuple[bytes, Array]]:
        for start in range(0, len(keys), KEYS_A_QUERY):
            some = keys[start : start + KEYS_A_QUERY]
            marks = ", ".join("?" * len(some))
            query = f"SELECT content, vector FROM vectors WHERE shelf = ? AND content IN ({marks})"
            for key, vector in self._all(query, shelf, *some):
                yield key, np.frombuffer(vector, "<f4")

    def write(self, shelf: bytes, key: bytes, vector: Array) -> None:
        self.unsaved.append((shelf, key, _packed(vector)))
        if time.monotonic() > self.saved_at + SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """In one short transaction, so that other processes never wait for a network."""
        if self.unsaved:
            with self.database:
                self._all("BEGIN IMMEDIATE")
                query = "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)"
                self.database.executemany(query, self.unsaved)
        self.unsaved, self.saved_at = [], time.monotonic()

    def _fingerprints(self, encoder: str) -> dict[str, Array]:
        query = "SELECT libraries, width, vectors FROM fingerprints WHERE encoder = ?"
        return {
            libraries: np.frombuffer(vectors, "<f4").reshape(-1, width).astype(np.float32)
            for libraries, width, vectors in self._all(query, encoder)
        }

    def _all(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.database.execute(query, values).fetchall()


@contextmanager
def open_store(libraries: str) -> Iterator[Store]:
    """The cache, as these libraries see it. What was written is saved however the block ends."""
    path = cache_folder() / FILE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(error.strerror) from None
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.executescript(TABLES)
            store = Store(database, libraries)
            try:
                yield store
            finally:
                store.save()
    except sqlite3.Error as error:
        raise _unusable(error) from None


def _unusable(cause: object) -> InputError:
    return InputError(
        f"Cannot use the cache of vectors, {cache_folder() / FILE}: {cause}. Delete it if it is "
        "damaged, or set KCCADAML_CACHE to a folder with room."
    )


def _packed(vectors: Array) -> bytes:
    return vectors.astype("<f4").tobytes()

"""The vector cache: one SQLite file, which any number of processes may share.

SQLite provides the locking and the recovery after a kill. A key-value layer over it, such as
diskcache, is slower, since it runs several statements for each vector.
"""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.runtime.cache import cache_folder

# Increase the number after a change that gives another vector for the same cell and encoder.
FILE_NAME = "vectors-1.sqlite"
FLUSH_INTERVAL_SECONDS = 2  # a commit for every batch would triple the CPU time of writing
KEYS_PER_QUERY = 500
# Other installed versions share the file, so these names must not change.
SCHEMA = """
-- The revision that each encoder name is pinned to.
CREATE TABLE IF NOT EXISTS revisions (name TEXT PRIMARY KEY, revision TEXT);
-- JSON that saves asking the hub or loading a network: how a name is run, and fingerprints.
CREATE TABLE IF NOT EXISTS settings (encoder TEXT PRIMARY KEY, settings TEXT);
-- `shelf` holds the result of `encoder_key`, and `content` the SHA-256 of the text or image.
CREATE TABLE IF NOT EXISTS vectors (
    shelf BLOB, content BLOB, vector BLOB, PRIMARY KEY (shelf, content)
);
"""


def encoder_key(identity: str, fingerprint: Array) -> bytes:
    """The key under which one encoder's vectors are cached."""
    return hashlib.sha256(identity.encode() + _to_bytes(fingerprint)).digest()[:12]


class Store:
    """An open cache. Use `open_store`, which also commits the buffered vectors."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.buffer: list[tuple[bytes, bytes, bytes]] = []
        self.flushed_at = time.monotonic()

    def pinned_revision(self, name: str) -> str | None:
        rows = self._query("SELECT revision FROM revisions WHERE name = ?", name)
        return str(rows[0][0]) if rows else None

    def pin_revision(self, name: str, revision: str) -> None:
        if self.pinned_revision(name) != revision:  # avoids a write lock in the usual case
            self._query("REPLACE INTO revisions VALUES (?, ?)", name, revision)

    def settings(self, encoder: str) -> Any:
        rows = self._query("SELECT settings FROM settings WHERE encoder = ?", encoder)
        return json.loads(rows[0][0]) if rows else None

    def save_settings(self, encoder: str, settings: Any) -> None:
        self._query("REPLACE INTO settings VALUES (?, ?)", encoder, json.dumps(settings))

    def read(self, encoder: bytes, hashes: Sequence[bytes]) -> Iterator[tuple[bytes, Array]]:
        """Yield (content hash, vector) for those of `hashes` that are cached, in any order."""
        for start in range(0, len(hashes), KEYS_PER_QUERY):
            chunk = hashes[start : start + KEYS_PER_QUERY]
            marks = ", ".join("?" * len(chunk))
            query = f"SELECT content, vector FROM vectors WHERE shelf = ? AND content IN ({marks})"
            for content_hash, vector in self._query(query, encoder, *chunk):
                yield content_hash, np.frombuffer(vector, "<f4")

    def write(self, encoder: bytes, content_hash: bytes, vector: Array) -> None:
        """Buffer a vector, so that no write lock is held while the network runs."""
        self.buffer.append((encoder, content_hash, _to_bytes(vector)))
        if time.monotonic() > self.flushed_at + FLUSH_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Commit the buffered vectors in one transaction."""
        if self.buffer:
            with self.database:
                self._query("BEGIN IMMEDIATE")
                query = "INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)"
                self.database.executemany(query, self.buffer)
        self.buffer, self.flushed_at = [], time.monotonic()

    def _query(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.database.execute(query, values).fetchall()


@contextmanager
def open_store() -> Iterator[Store]:
    """Open the cache. Writes are committed even if the block raises."""
    path = cache_folder() / FILE_NAME
    with suppress(OSError):  # SQLite then says that it cannot open the file
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.executescript(SCHEMA)
            store = Store(database)
            try:
                yield store
            finally:
                store.flush()
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use the cache of vectors, {path}: {error}. Delete it if it is damaged, or "
            "set KCCADAML_CACHE to a writable folder with free space."
        ) from None


def _to_bytes(vectors: Array) -> bytes:
    return vectors.astype("<f4").tobytes()

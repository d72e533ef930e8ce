"""Vectors: the user's own lists of numbers, and images through a pretrained encoder."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kccadaml.columns.column import EMPTY, Column, Encoded, RawColumn
from kccadaml.columns.number import NumberColumn
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Role
from kccadaml.encoders.encoder import DEFAULT_IMAGE, Pretrained, open_pretrained
from kccadaml.io.table import Table
from kccadaml.values.vectors import are_written_vectors, image_cells, read_vectors

SHORTEST_EMBEDDING = 16  # a shorter vector holds measurements, so its norm must be kept


@dataclass(frozen=True)
class Embedding:
    """Centres vectors, and brings them to unit length. A row of zeros or NaN is missing."""

    centre: Array
    length: float  # divides short vectors; 0 if each vector is normalised separately

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        vectors = vectors[_present(vectors)]
        # Sorted, so that the order of the rows cannot change the sums' last bits.
        centre = np.sort(vectors, axis=0).mean(axis=0, dtype=np.float64)
        typical = float(np.median(np.linalg.norm(vectors - centre, axis=1))) or 1.0
        return cls(centre, typical if len(centre) < SHORTEST_EMBEDDING else 0.0)

    def apply(self, vectors: Array) -> Array:
        centred = np.nan_to_num(vectors - self.centre) * _present(vectors)[:, None]
        lengths = self.length or np.linalg.norm(centred, axis=1, keepdims=True) + 1e-30
        return np.asarray(centred / lengths)

    def features(self, name: str) -> list[tuple[str, Role]]:
        return [(f"{name}[{position}]", Role.VECTOR) for position in range(len(self.centre))]


def _present(vectors: Array) -> Array:
    filled = np.nan_to_num(vectors).any(axis=1)
    return np.asarray(
        filled if vectors.shape[1] >= SHORTEST_EMBEDDING else ~np.isnan(vectors).all(1)
    )


def _encoded(embedding: Embedding, weight: float, vectors: Array) -> Encoded:
    summary = np.where(_present(vectors), np.abs(vectors[:, 0]), np.nan)
    return Encoded(weight * embedding.apply(vectors), summary)


@dataclass(frozen=True)
class VectorColumn(Column):
    embedding: Embedding

    kind = "vector"
    is_unit_vector = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        if raw.has_cell_type("list"):
            return True
        return are_written_vectors(raw.tables, raw.header) and not NumberColumn.recognises(raw)

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        parts = [read_vectors(table, raw.header) for table in raw.tables]
        parts = [part for part in parts if _present(part).any()]
        if not parts:
            return EMPTY
        # A table whose lists have another length is named when it is encoded.
        alike = [np.nan_to_num(p[_present(p)]) for p in parts if p.shape[1] == parts[-1].shape[1]]
        return cls(raw.header, 1.0, Embedding.fit(np.vstack(alike)))

    def encode(self, table: Table) -> Encoded:
        vectors, width = read_vectors(table, self.name), len(self.embedding.centre)
        if not _present(vectors).any():
            vectors = np.full((len(table), width), np.nan)
        if vectors.shape[1] != width:
            raise InputError(
                f"{table.name}, column {self.name!r} has lists of {vectors.shape[1]} numbers, "
                f"where {width} are expected. Use the same encoder for every file."
            )
        return _encoded(self.embedding, self.weight, vectors)

    @property
    def features(self) -> list[tuple[str, Role]]:
        return self.embedding.features(self.name)

    @property
    def description(self) -> str:
        return f"vectors of {len(self.embedding.centre):,} numbers"


@dataclass(frozen=True)
class ImageColumn(Column):
    encoder: Pretrained
    embedding: Embedding

    kind = "image"
    is_unit_vector = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Images are never inferred, since that would download a model unasked."""
        return False

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        encoder = open_pretrained("image", raw.options.image_encoder or DEFAULT_IMAGE)
        vectors = np.vstack([_image_vectors(encoder, table, raw.header) for table in raw.tables])
        return cls(raw.header, 1.0, encoder, Embedding.fit(vectors)) if vectors.any() else EMPTY

    def encode(self, table: Table) -> Encoded:
        return _encoded(self.embedding, self.weight, _image_vectors(self.encoder, table, self.name))

    @property
    def features(self) -> list[tuple[str, Role]]:
        return self.embedding.features(self.name)

    @property
    def description(self) -> str:
        return f"images, as vectors from {self.encoder.name}"


def _image_vectors(encoder: Pretrained, table: Table, header: str) -> Array:
    return encoder.encode(image_cells(table, header), lambda row: table.cell_location(row, header))

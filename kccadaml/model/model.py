"""A model that takes tables."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.data.features.apply import featurise
from kccadaml.data.features.schema import Schema
from kccadaml.tables.reader import from_frame, read_table
from kccadaml.tables.table import Table
from kccadaml.arrays import Array
from kccadaml.numerics.predictor import Predictor


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `load_model` returns. `schema`, `predictor` and `read` are not public.

    `data` is the path of a CSV, TSV, Parquet or Excel file, a DataFrame, an Arrow table or a
    dict of columns. Columns are matched by name.
    """

    schema: Schema
    predictor: Predictor
    best_params: dict[str, float]
    evidence: dict[str, Any]

    @property
    def classes(self) -> list[str]:
        return list(self.schema.classes)

    def predict_proba(
        self, data: Any, *, encoding: str | None = None, decimal: str | None = None
    ) -> Array:
        """Each class's probability, (rows, classes), in the order of `classes`."""
        table = self.read(data, encoding, decimal)
        return self.predictor.probabilities(featurise(table, self.schema.columns)).T

    def predict(
        self, data: Any, *, encoding: str | None = None, decimal: str | None = None
    ) -> Array:
        """Each row's likeliest class, as text."""
        best = self.predict_proba(data, encoding=encoding, decimal=decimal).argmax(axis=1)
        return np.asarray(np.array(self.classes, dtype=object)[best])

    def read(self, data: Any, encoding: str | None, decimal: str | None) -> Table:
        if isinstance(data, str | os.PathLike):
            return read_table(Path(data), self.schema.headers, encoding, decimal)
        return from_frame(data, decimal)

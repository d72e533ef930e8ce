"""The model that the user already has, as a source of further features: its scores.

They come last among a row's features, with the role OLD_SCORE. A flag follows them, which is 1 if
the row has scores. `ScoreFeatures` in `problem.py` reads them back.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.options import TableOptions
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.bloom import ChanceMatches
from kccadaml.core.problem import ScoreFeatures
from kccadaml.io.table import ReadOptions, Table
from kccadaml.values.categories import find_class


@dataclass(frozen=True)
class OldModel(ABC):
    """Either columns of its scores (`score_columns.py`), or a model file (`model/updating.py`)."""

    classes: list[str] | None  # those that it has a probability for; None for a number

    is_model_file: ClassVar[bool] = False

    @property
    @abstractmethod
    def headers(self) -> list[str]:
        """The columns that it reads."""

    @property
    @abstractmethod
    def score_headers(self) -> list[str]:
        """Those of them that hold scores, and so are no ordinary features."""

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def scores(self, data: Table | Matrix) -> Array:
        """Its probabilities or values, (rows, scores). A row with none has NaN."""

    def at_new_sites(self, data: Table | Matrix) -> Table | None:
        """The same rows as if of sites that it has never seen. None unless it knows of sites."""
        return None

    def first(self) -> "OldModel":
        """The model that a series of updates began with."""
        return self

    @property
    def expected_rmse(self) -> float | None:
        """For a number: what its own fit expected, if that is known."""
        return None

    @property
    def label_unit(self) -> str:
        """For a number: the unit that it predicts in, if that is known."""
        return ""

    def training_rows(self, data: Table | Matrix) -> Array:
        """Each row's `SeenRows.matches` with those that it is known to have learned from."""
        return np.zeros(len(data) if isinstance(data, Table) else data.shape[0], int)

    @property
    def chance_matches(self) -> ChanceMatches | None:
        """How often new rows match in `training_rows`. None if its rows are unknown."""
        return None

    def without_rows(self, targets: Sequence[Table | Matrix]) -> "OldModel":
        """With no training row inside, and as near to itself as can be on these rows."""
        return self

    def having_seen(self, targets: Sequence[Table | Matrix], is_labelled: Array) -> "OldModel":
        """As it is kept inside a model that learns from these rows."""
        return self

    def column_profiles(self) -> dict[str, ColumnProfile]:
        """Of the columns that it was fitted on, if they are known."""
        return {}

    def read_options(self, stated: ReadOptions) -> ReadOptions:
        return stated

    def table_options(self, stated: TableOptions, target: Table) -> TableOptions:
        """The user's options, with what follows from the old model added."""
        return stated.model_copy(update={"old_scores": self.score_headers, "old_model": None})

    @property
    def n_features(self) -> int:
        return len(self.classes or [0]) + 1

    def encode(self, data: Table | Matrix) -> Array:
        return self._features(self.scores(data))

    def encode_for_fit(self, targets: Sequence[Table | Matrix]) -> Array:
        """As `encode`, but the same to the last bit however the rows are ordered or split."""
        return np.vstack(list(map(self.encode, targets)))

    @staticmethod
    def _features(scores: Array) -> Array:
        has_scores = ~np.isnan(scores).any(axis=1, keepdims=True)
        return np.hstack([np.where(has_scores, scores, 0), has_scores])

    def summaries(self, features: Array) -> list[Array]:
        """The `Encoded.summary` of scores that the user supplies, from their features."""
        return [] if self.is_model_file else [np.where(features[:, -1], features[:, 0], np.nan)]

    def score_features(self, classes: Sequence[str] | None) -> ScoreFeatures:
        """How to read its features as predictions of these classes, which include its own."""
        if not (classes and self.classes):
            return ScoreFeatures(np.zeros(1, np.int64), n_outputs=1)
        numbers = [find_class(name, classes) for name in self.classes]
        return ScoreFeatures(np.array(numbers, np.int64), len(classes))

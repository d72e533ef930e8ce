"""An array or a sparse matrix from Python, encoded as a whole and not column by column."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from kccadaml.columns.outliers import OutlierBounds, find_outlier_bounds
from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Role

MAX_WATCHED_COLUMNS = 100  # among more, one column seldom matters, and watching all is slow


@dataclass(frozen=True)
class MatrixColumns:
    bounds: OutlierBounds
    fill: Array  # replaces a missing value
    flagged: Array  # the columns that get a flag for a missing value
    roles: Array

    @classmethod
    def fit(cls, X: Matrix, in_source: Array) -> Self:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty columns
            bounds = find_outlier_bounds(X, in_source)
            if not isinstance(X, np.ndarray):
                # A column that is mostly filled, and beyond tf-idf's range, is a measurement.
                largest = abs(X).max(axis=0).toarray().ravel()
                full = (X.getnnz(axis=0) > X.shape[0] / 2) & (largest > 1)
                roles = np.where(full, Role.NUMBER, Role.TERM)
                return cls(bounds, np.zeros(X.shape[1]), np.zeros(0, int), roles)
            fill, missing = np.nan_to_num(np.nanmedian(X, axis=0)), np.isnan(X)
        # A column that one domain lacks altogether would only flag the domain.
        n_missing = np.zeros(X.shape[1], int)
        for in_domain in (missing[in_source], missing[~in_source]):
            n_missing += np.where(in_domain.all(axis=0), 0, in_domain.sum(axis=0))
        flagged = np.flatnonzero(n_missing > 1)
        binary = ((X == 0) | (X == 1) | missing).all(axis=0)
        roles = np.r_[np.where(binary, Role.FLAG, Role.NUMBER), np.full(len(flagged), Role.FLAG)]
        return cls(bounds, fill, flagged, roles.astype(np.int64))

    @property
    def names(self) -> list[str]:
        """What a file must call the columns."""
        return [f"x{number}" for number in range(len(self.fill))]

    @property
    def is_watched(self) -> bool:
        return len(self.fill) <= MAX_WATCHED_COLUMNS and Role.TERM not in self.roles

    def without_column(self, number: int) -> Self:
        """It keeps its place, but is always zero."""
        is_kept, has_flag = np.arange(len(self.fill)) != number, self.flagged != number
        return type(self)(
            OutlierBounds(self.bounds.low * is_kept, self.bounds.high * is_kept),
            self.fill * is_kept,
            self.flagged[has_flag],
            self.roles[np.r_[np.ones(len(is_kept), bool), has_flag]],
        )

    def summaries(self, X: Matrix) -> list[Array]:
        """Each watched column's `Encoded.summary`."""
        return list(as_dense(X).astype(np.float64).T) if self.is_watched else []

    def encode(self, X: Matrix) -> Matrix:
        if X.ndim != 2 or X.shape[1] != len(self.fill):
            raise InputError(
                f"X has shape {X.shape}, and the model needs {len(self.fill)} columns."
            )
        if not isinstance(X, np.ndarray):
            X = X.toarray() if len(self.flagged) else sparse.csr_matrix(X, dtype=np.float64)
        X = self.bounds.apply(X)
        if not isinstance(X, np.ndarray):
            X.data = np.where(np.isnan(X.data), self.fill[X.indices], X.data)
            return X
        missing = np.isnan(X)
        filled = np.where(missing, self.fill, X) if missing.any() else X
        return np.hstack([filled, missing[:, self.flagged]]) if len(self.flagged) else filled

"""The typical rows that explanations start from. A model keeps them, so they are made up."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.centroids import GROUP_ROWS, neighbour_groups, without_rows_of
from kccadaml.core.problem import Role
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.kernels.kernel import negative_squared_distances

BACKGROUND_ROWS, BACKGROUND_CHOICES = 16, 256
POOL_ROWS = GROUP_ROWS * BACKGROUND_CHOICES


def made_up_rows(X: Matrix, features: FeatureMap) -> Matrix:
    """One for each group of similar rows: their mean numbers, and each one's flags in turn."""
    X = X[evenly_spaced(X.shape[0], POOL_ROWS)]
    kept = np.flatnonzero(features.roles != Role.TERM)
    values, rows = as_dense(X[:, kept]), np.arange(X.shape[0])
    points, seeds = _standardised(values), evenly_spaced(len(rows), BACKGROUND_CHOICES)
    groups = neighbour_groups(rows, seeds, negative_squared_distances(points[seeds], points))
    member = np.unique(features.input_of[kept], return_inverse=True)[1] % groups.shape[1]
    flags = values[groups[:, member], np.arange(len(kept))]
    made_up = np.where(
        np.isin(features.roles[kept], [Role.FLAG, Role.SITE]), flags, values[groups].mean(axis=1)
    )
    made_up = without_rows_of(values, made_up)
    result = np.zeros((max(1, len(made_up)), X.shape[1]))
    result[: len(made_up), kept] = made_up
    return sparse.csr_matrix(result) if sparse.issparse(X) else result


def choose_background(X: Matrix, roles: Array, predict: Callable[[Matrix], Array]) -> Matrix:
    """A few representative rows, with their tf-idf terms set to zero.

    There is one from each stratum of the predictions, chosen so that the features' means and the
    mean prediction come out right.
    """
    X = X[evenly_spaced(X.shape[0], BACKGROUND_CHOICES)]
    is_kept = roles != Role.TERM
    if X.shape[0] > BACKGROUND_ROWS:
        predictions = predict(X)
        order = np.lexsort((predictions.max(axis=0), predictions.argmax(axis=0)))
        strata = np.array_split(order, BACKGROUND_ROWS)
        points = np.hstack([_standardised(as_dense(X[:, is_kept])), _standardised(predictions.T)])
        chosen = np.array([rows[len(rows) // 2] for rows in strata])
        for number, rows in [*enumerate(strata)] * 2:
            others = points[np.delete(chosen, number)].sum(axis=0)
            chosen[number] = rows[np.linalg.norm(points[rows] + others, axis=1).argmin()]
        X = X[chosen]
    if not sparse.issparse(X):
        return X * is_kept
    without_terms = sparse.csr_matrix(X.multiply(is_kept))
    without_terms.eliminate_zeros()
    return without_terms


def _standardised(values: Array) -> Array:
    """Centre the columns, and scale them to equal variances that sum to one."""
    deviations = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(deviations > 1e-12, deviations, np.inf)
    return np.asarray(scaled / np.sqrt(max(1, values.shape[1])))

"""Check labels that name their rows by number alone, since the target may have been sorted since.

On the right rows they go with what a quick model predicts. On other rows they do not.
"""

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, as_dense, centred_one_hot, evenly_spaced
from kccadaml.errors import InputError
from kccadaml.problem import OldScores

SOURCE_ROWS = 1000
RIDGE = 10.0  # times a row's mean squared norm
OLD_MODEL_CORRELATION = 0.5  # with the labels, that is assumed where no source shows it
# Labels must reach half of the expected z-score, or MAX_NEEDED_Z. Below MIN_EXPECTED_Z, none can.
MIN_EXPECTED_Z, MAX_NEEDED_Z = 3.0, 2.5


def check_labels_fit_rows(
    name: str,
    rows: Array,
    X: Matrix,
    y: Array,
    domain: Array,
    for_classes: bool,
    old: OldScores | None,
) -> None:
    """`rows` are those that the file `name` labels, counted from the target's first row."""
    source = np.flatnonzero(domain >= 0)
    rows, source = len(source) + rows, source[evenly_spaced(len(source), SOURCE_ROWS)]
    n_classes = old.features.n_outputs if old else int(np.nanmax(y)) + 1

    def codes(labels: Array) -> Array:
        return centred_one_hot(labels, n_classes) if for_classes else labels[None]

    if old:
        predicted, expected = np.nan_to_num(old.predictions[:, rows]), OLD_MODEL_CORRELATION
    else:
        left_out, predicted = _ridge_predictions(X[source], _centred(codes(y[source])), X[rows])
        expected = _correlation(left_out, codes(y[source]))
    expected_z, z = np.sqrt(len(rows)) * np.array(
        [expected, _correlation(predicted, codes(y[rows]))]
    )
    if expected_z > MIN_EXPECTED_Z and z < min(expected_z / 2, MAX_NEEDED_Z):
        raise InputError(
            f"{name} names its rows by number alone, and its labels do not go with those rows, as "
            "if the target had changed since. Give the target as it was then, or add the rows' "
            f"other columns to {name}."
        )


def _ridge_predictions(source_X: Matrix, codes: Array, X: Matrix) -> tuple[Array, Array]:
    """Leave-one-out predictions of the source's `codes`, and predictions for X."""
    if not sparse.issparse(X):
        centre, deviations = source_X.mean(axis=0), source_X.std(axis=0)
        source_X, X = (
            (rows - centre) / np.where(deviations, deviations, 1) for rows in (source_X, X)
        )
    gram = as_dense(source_X @ source_X.T)
    inverse = np.linalg.inv(gram + (RIDGE * gram.diagonal().mean() + 1e-9) * np.eye(len(gram)))
    dual = codes @ inverse
    return codes - dual / inverse.diagonal(), dual @ as_dense(source_X @ X.T)


def _correlation(predicted: Array, codes: Array) -> float:
    predicted, codes = _centred(predicted), _centred(codes)
    return float(
        np.sum(predicted * codes) / (np.linalg.norm(predicted) * np.linalg.norm(codes) + 1e-300)
    )


def _centred(values: Array) -> Array:
    return np.asarray(values - values.mean(axis=1, keepdims=True))

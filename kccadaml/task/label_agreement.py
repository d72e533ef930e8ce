"""Check labels that name their rows by number alone, since the target may have been sorted since.

On the right rows they go with what a quick model predicts. On other rows they do not.
"""

import numpy as np

from kccadaml.core.arrays import Array, Matrix, centred_one_hot, label_correlation
from kccadaml.core.errors import InputError
from kccadaml.core.problem import OldScores
from kccadaml.task.quick_model import ridge_predictions, sample_of_source

MAX_CORRELATION = 0.9  # that is expected in the target, which has shifted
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
    rows, source = np.count_nonzero(domain >= 0) + rows, sample_of_source(X, y, domain)
    n_classes = old.features.n_outputs if old else int(np.nanmax(y)) + 1

    def codes(labels: Array) -> Array:
        return centred_one_hot(labels, n_classes) if for_classes else labels[None]

    if old:
        predicted, expected = np.nan_to_num(old.predictions[:, rows]), OLD_MODEL_CORRELATION
    else:
        left_out, predicted = ridge_predictions(X[source], codes(y[source]), X[rows])
        expected = label_correlation(left_out, codes(y[source]))
    found = np.clip(
        [expected, label_correlation(predicted, codes(y[rows]))], -0.99, MAX_CORRELATION
    )
    expected_z, z = np.sqrt(max(0, len(rows) - 3)) * np.arctanh(found)  # Fisher's
    if expected_z > MIN_EXPECTED_Z and z < min(expected_z / 2, MAX_NEEDED_Z):
        raise InputError(
            f"{name} names its rows by number alone, and its labels do not go with those rows, as "
            "if the target had changed since. Give the target as it was then, or add the rows' "
            f"other columns to {name}."
        )

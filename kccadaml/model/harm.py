"""What some columns do to a model's predictions: against typical values in their place."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, ndtri

from kccadaml.columns.drift import ColumnProfile
from kccadaml.core.arrays import Array, Matrix, append_columns, as_dense, stack_rows
from kccadaml.core.problem import Role
from kccadaml.evidence.evidence import Evidence
from kccadaml.io.table import Table
from kccadaml.model.predictions import PredictingModel
from kccadaml.model.predictor_parts import students_in
from kccadaml.outputs.intervals import PredictionInterval

MAX_HARM = 0.2  # of the model's own loss, that broken columns may add
LEAST_BRIER_SCORE = 0.05  # that is assumed of a classifier, however sure it is
LEAST_CHANCE = 0.01  # likewise, of any label


class WatchedModel(PredictingModel, Protocol):
    @property
    def profiles(self) -> list[ColumnProfile]: ...

    @property
    def fit_evidence(self) -> Evidence: ...

    @property
    def background(self) -> Matrix: ...


def _earlier(model: WatchedModel) -> WatchedModel | None:
    return getattr(model.schema.old_model, "model", None)


def with_earlier_features(model: WatchedModel, data: Table | Matrix, X: Matrix) -> Matrix:
    """X, and then the features of any model that this one updates, which reads its columns too."""
    if (earlier := _earlier(model)) is None:
        return X
    more = with_earlier_features(earlier, data, earlier.schema.encode(data)[0])
    if sparse.issparse(X) or sparse.issparse(more):
        return sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix(more)], format="csr")
    return np.hstack([X, more])


def mended(model: WatchedModel, X: Matrix, cells: Mapping[str, Array], turn: int = 0) -> Matrix:
    """The model's own features, from those of `with_earlier_features`.

    `cells` has some columns, each with a mask of the rows that get a typical value there.
    Each `turn` pairs the rows with other typical ones.
    """
    width, background = len(model.schema.roles), model.background
    own, typical = X[:, :width], background[(turn + np.arange(X.shape[0])) % background.shape[0]]
    changes = (sparse.csr_matrix if sparse.issparse(X) else as_dense)(typical) - own
    for name, features in model.schema.watched:
        if name in cells:
            masks = cells[name], np.isin(np.arange(width), features)
            rows, columns = (sparse.diags(1.0 * mask) for mask in masks)
            own = own + rows @ changes @ columns
    if (earlier := _earlier(model)) and cells:
        scores = earlier.predictor.predict(mended(earlier, X[:, width:], cells, turn))
        scores = scores if earlier.schema.classes else earlier.output_rule.adjusted(scores)
        own = append_columns(own[:, : -len(scores) - 1], np.c_[scores.T, np.ones(X.shape[0])])
    return sparse.csr_matrix(own) if sparse.issparse(own) else own


def matters(model: WatchedModel, X: Matrix, cells: Mapping[str, Array]) -> bool:
    """Whether typical values in these cells would change the predictions much."""
    # No typical row keeps its terms.
    roles = (model.schema.roles[own] for name, own in model.schema.watched if name in cells)
    if any(Role.TERM in each for each in roles):
        students = students_in(model.predictor)
        if not students or students[0].teachers.is_text_task:
            return True
    rule, typical = model.output_rule, mended(model, X, cells)
    as_given, as_mended = (
        model.predictor.predict(rows) for rows in (mended(model, X, {}), typical)
    )
    harm = ((rule.adjusted(as_given) - rule.adjusted(as_mended)) ** 2).sum(axis=0).mean()
    return bool(harm > MAX_HARM * _noise(model, rule.outputs(as_mended, typical)).mean())


def _noise(model: WatchedModel, outputs: Array) -> Array:
    """Each row's expected squared error."""
    rule, noise = model.output_rule, model.output_rule.noise_variance(outputs)
    if isinstance(rule, PredictionInterval):
        return np.asarray(noise / (2 * ndtri((1 + rule.level) / 2)) ** 2)
    return np.full(len(noise), max(noise.mean(), LEAST_BRIER_SCORE))


def predictions_with(model: WatchedModel, versions: list[Matrix]) -> Array:
    """(versions, outputs, rows), from versions of the same rows' features."""
    stacked = stack_rows(versions)
    found = model.output_rule.adjusted(model.predictor.predict(stacked))
    return np.stack(np.split(found, len(versions), axis=1))


def log_odds_of_cells(
    model: WatchedModel, X: Matrix, y: Array, cells: Mapping[str, Array]
) -> float:
    """How far the labels show that these cells are true, and not blanks for typical values."""
    given = mended(model, X, {})
    typical = [mended(model, X, cells, turn) for turn in range(model.background.shape[0])]
    found = predictions_with(model, [given, *typical])
    if model.schema.classes:
        chances = np.pad(found, ((0, 0), (0, 1), (0, 0)))[:, y.astype(int), np.arange(len(y))]
        logs = np.log(chances + LEAST_CHANCE)
    else:  # Laplace's errors, so that one far label does not decide
        noise = _noise(model, model.output_rule.outputs(found[1], typical[0]))
        logs = -np.abs(found[:, 0] - y) / np.sqrt(noise / 2 + 1e-300)
    return float(np.sum(logs[0] - logsumexp(logs[1:], axis=0, b=1 / len(typical))))

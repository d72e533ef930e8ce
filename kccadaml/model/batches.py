"""Watch the rows that a model is given: note drift, and refuse a batch that a column has broken."""

import logging
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from kccadaml.columns.drift import MIN_BATCH_ROWS, ColumnProfile
from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import Role
from kccadaml.evidence.evidence import Evidence
from kccadaml.explain.shapley import Explainer
from kccadaml.model.predictions import PredictingModel
from kccadaml.model.predictor_parts import students_in
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.task.sampling import is_time_name

SUMMARY_ROWS, FEATURE_ROWS = 1000, 48
MANY_COLUMNS = 3  # that have moved, for the rows to be of another population
MAX_HARM = 0.2  # of the model's own loss, that broken columns may add
LEAST_BRIER_SCORE = 0.05  # that is assumed of a classifier, however sure it is

log = logging.getLogger(__name__)


class WatchedModel(PredictingModel, Protocol):
    @property
    def profiles(self) -> list[ColumnProfile]: ...

    @property
    def fit_evidence(self) -> Evidence: ...

    @property
    def explainer(self) -> Explainer: ...


@dataclass
class BatchSample:
    """A uniform sample of a batch that comes block by block: the rows with the lowest keys."""

    keys: Array = field(default_factory=lambda: np.zeros(0))  # random, and ascending
    summaries: Array | None = None  # (watched columns, rows)
    X: Matrix = None  # of the first few of those rows

    def add(self, X: Matrix, summaries: list[Array], start: int = 0) -> None:
        """`start` counts the rows before this block."""
        keys = np.random.default_rng(start).random(X.shape[0])
        rows = np.argsort(keys)[:SUMMARY_ROWS]
        sampled = np.array([summary[rows] for summary in summaries]).reshape(-1, len(rows))
        self.merge(BatchSample(keys[rows], sampled, X[rows[:FEATURE_ROWS]]))

    def thinned(self, share: float) -> "BatchSample":
        """No more than a batch needs of one part, which has this share of its rows."""
        assert self.summaries is not None
        count = max(FEATURE_ROWS, round(2 * SUMMARY_ROWS * share))
        return BatchSample(self.keys[:count], self.summaries[:, :count], self.X)

    def merge(self, other: "BatchSample") -> None:
        if self.summaries is None or other.summaries is None:
            vars(self).update(vars(other if self.summaries is None else self))
            return
        firsts = np.argsort(np.r_[self.keys[:FEATURE_ROWS], other.keys[:FEATURE_ROWS]])
        stack = sparse.vstack if sparse.issparse(self.X) else np.vstack
        self.X = stack([self.X, other.X])[firsts[:FEATURE_ROWS]]
        rows = np.argsort(keys := np.r_[self.keys, other.keys])[:SUMMARY_ROWS]
        self.keys, self.summaries = (
            keys[rows],
            np.hstack([self.summaries, other.summaries])[:, rows],
        )


def check_batch(model: WatchedModel, sample: BatchSample, name: str, may_refuse: bool) -> None:
    """Only predictions are refused: a broken batch can still be scored and labelled."""
    assert sample.summaries is not None
    # A model file of an earlier release has profiles of the first columns only.
    columns = list(zip(model.schema.watched, model.profiles, sample.summaries, strict=False))
    relations = model.schema.group, model.schema.time, *model.fit_evidence.sampling.found.values()
    faults, is_broken = [], np.zeros(sample.X.shape, bool)
    may_refuse &= len(sample.keys) >= MIN_BATCH_ROWS
    many_moved = may_refuse and sum(p.has_moved(cells) for _, p, cells in columns) >= MANY_COLUMNS
    for (column, features), profile, summary in columns if may_refuse else ():
        expects_new_values = column in relations or is_time_name(column)
        if fault := profile.fault(summary, expects_new_values, many_moved):
            faults.append(f"column {column!r} {fault}")
            is_broken[:, features] = True
        elif fault := profile.emptiness(summary):
            faults.append(f"column {column!r} {fault}")
            is_broken[:, features] = np.isnan(summary[:FEATURE_ROWS, None])
    if faults and _matters(model, sample.X, is_broken):
        raise InputError(
            f"{name}: {'; '.join(faults[:3])}{' (and more)' if faults[3:] else ''}. The model "
            "relies on that, so its predictions would not hold. Correct the data. If the change "
            "is real, label some of these rows and fit with them as the target"
            + (
                f"; or fit without the column, by {option('ignore')}."
                if model.schema.columns
                else "."
            )
        )
    for (column, _), profile, summary in columns:
        if drift := profile.drift(summary):
            log.warning("%s, column %r %s.", name, column, drift)


def _matters(model: WatchedModel, X: Matrix, is_broken: Array) -> bool:
    """Whether typical values in place of these cells of X would change the predictions much."""
    # No typical row keeps its terms.
    if Role.TERM in model.schema.roles[is_broken.any(axis=0)]:
        students = students_in(model.predictor)
        if not students or students[0].teachers.is_text_task:
            return True
    background, rule = model.explainer.background, model.output_rule
    typical = background[np.arange(X.shape[0]) % background.shape[0]]
    mended = np.where(is_broken, as_dense(typical), as_dense(X))
    if sparse.issparse(X):
        mended = sparse.csr_matrix(mended)
    as_given, as_mended = (model.predictor.predict(rows) for rows in (X, mended))
    harm = ((rule.adjusted(as_given) - rule.adjusted(as_mended)) ** 2).sum(axis=0).mean()
    noise = rule.noise_variance(rule.outputs(as_mended, mended)).mean()
    if isinstance(rule, PredictionInterval):
        return bool(harm > MAX_HARM * noise / (2 * ndtri((1 + rule.level) / 2)) ** 2)
    return bool(harm > MAX_HARM * max(noise, LEAST_BRIER_SCORE))

"""What every learner is given, a `Problem` and its `Splits`, and the `Candidate` that it returns.

The source is the old domain, whose rows all have labels. The target is the new domain, where only
a few do. "Target" always means that domain. The label is `y`, though a solver calls its encoded
labels `targets`.

The user may have an old model, with or without the source that it was fitted to. If there is no
source, a sample of the target's rows stands in for it, with the old model's predictions as labels.

An entity is a group of related rows, such as one patient's visits. As in scikit-learn, `groups`
holds each row's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from kccadaml.core.arrays import Array, Matrix, Rows, as_dense, evenly_spaced
from kccadaml.core.draws import Draws
from kccadaml.core.responses import Response
from kccadaml.core.sites import SiteFeature

# The models that the evidence compares, by their names there.
ADAPTED, KCCA_DAML, OLD_MODEL, CONSTANT = "adapted", "kcca_daml", "old_model", "constant"
BASELINES = (OLD_MODEL, "source_only", "target_only", "pooled")  # a fit has those that it can
# Why a split's figures are withheld.
NOT_RANDOM, OLD_MODEL_SAW_LABELS = "not a random sample", "the old model saw the labels"


class Role(IntEnum):
    """What a feature is. Learners treat each role in their own way."""

    NUMBER = 0
    FLAG = 1  # 0 or 1: one of a category's values, or a mark of a missing value
    TERM = 2  # tf-idf, or any sparse feature
    VECTOR = 3  # one coordinate of an embedding
    OLD_SCORE = 4  # see `ScoreFeatures`; only the old model's own teacher reads these
    TUNED_SCORE = 5  # likewise, of a fine-tuned encoder
    SITE = 6  # see `SiteFeature`; only the mixed model reads it


def is_column_feature(roles: Array) -> Array:
    """A mask of the features that any learner may read: no model's scores, and no site's code."""
    return ~np.isin(roles, [Role.OLD_SCORE, Role.TUNED_SCORE, Role.SITE])


@dataclass(frozen=True)
class Labels:
    """Some labelled rows. Unless stated otherwise, `rows` count from the first target row.

    An independent row has a weight of one. Rows with the same number in `groups` are related.
    """

    rows: Array
    y: Array
    weights: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Rows) -> "Labels":
        groups = None if self.groups is None else self.groups[which]
        return Labels(self.rows[which], self.y[which], self.weights[which], groups)


@dataclass(frozen=True)
class Layout:
    """Which rows belong to which domain, and the source's labels.

    Each source domain's rows come in turn, and then the target's. Source rows with the same
    features and label have been merged into one, with the sum of their weights.
    """

    response: Response
    source_y: Array
    source_row_weights: Array
    source_sizes: tuple[int, ...]
    n_target: int
    source_groups: Array | None = None  # each source row's entity
    correlation: float = 0.0  # among the labels of one entity
    design_effect: float = 1.0  # how many source rows are worth one independent row
    # Only of a stand-in source: the old model's predictions, (outputs, source rows).
    soft_labels: Array | None = None

    @property
    def has_real_source(self) -> bool:
        return self.soft_labels is None

    def source_codes(self, rows: Rows) -> Array:
        """`Response.label_codes` of these source rows, from their soft labels if they have any."""
        if self.soft_labels is None or not self.response.is_classification:
            return self.response.label_codes(self.source_y[rows])
        return self.soft_labels[:, rows].astype(np.float32) - 1 / self.response.n_outputs

    def source_targets(self, rows: Rows) -> Array:
        """Likewise, their `Response.loss_targets`."""
        if self.soft_labels is None or not self.response.is_classification:
            return self.response.loss_targets(self.source_y[rows])
        return self.soft_labels[-self.response.n_scores :, rows].astype(np.float32)

    @property
    def n_source(self) -> int:
        return len(self.source_y)

    @property
    def source(self) -> slice:
        return slice(0, self.n_source)

    @property
    def target(self) -> slice:
        return slice(self.n_source, self.n_source + self.n_target)

    @property
    def sources(self) -> list[slice]:
        edges = np.cumsum([0, *self.source_sizes]).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def sample_of_target(self, limit: int) -> Array:
        """At most `limit` target rows, counted from the first row. With no target, source rows."""
        if not self.n_target:
            return evenly_spaced(self.n_source, limit)
        return self.n_source + evenly_spaced(self.n_target, limit)

    def sample_of_rows(self, most: int, least: int) -> Array:
        """At most so many target rows; and if those are too few, source rows before them."""
        source = evenly_spaced(self.n_source, max(0, least - self.n_target))
        return np.union1d(source, self.sample_of_target(most))

    def groups_of(self, source_rows: Rows) -> Array | None:
        return None if self.source_groups is None else self.source_groups[source_rows]

    def pooled(self, labels: Labels) -> Labels:
        """The source rows and the labelled target rows together, counted from the first row."""
        return Labels(
            np.concatenate([np.arange(self.n_source), self.n_source + labels.rows]),
            np.concatenate([self.source_y, labels.y]),
            np.concatenate([self.source_row_weights, labels.weights]),
        )


@dataclass(frozen=True)
class Rules:
    """Threshold rules. A row matches if sign * feature <= cut holds for any one of them."""

    features: Array
    signs: Array
    cuts: Array

    def matches(self, X: Matrix) -> Array:
        return np.asarray((self.signs * as_dense(X[:, self.features]) <= self.cuts).any(axis=1))


@dataclass(frozen=True)
class Segment:
    """A few rows among which a number's labels are outliers.

    A row's excess is its label less the clipped label that the learners get.
    """

    rules: Rules
    low: float  # the range of a plausible excess
    high: float
    source_X: Matrix  # the source's rows in the segment
    source_excess: Array


@dataclass(frozen=True)
class ScoreFeatures:
    """Reads a model's predictions from X's last features: its scores, and then any flag."""

    outputs: Array  # the class that each score is for
    n_outputs: int
    n_later_features: int = 0  # they follow these, and are other models'
    has_presence_flag: bool = True  # without one, every row has scores

    def predict(self, X: Matrix) -> Array:
        """(outputs, rows), with NaN for a row whose flag says that it has no scores."""
        end = X.shape[1] - self.n_later_features
        features = as_dense(X[:, end - len(self.outputs) - self.has_presence_flag : end]).T
        predictions = np.zeros((self.n_outputs, X.shape[0]))
        predictions[self.outputs] = features[: len(self.outputs)]
        if self.n_outputs > 1:
            # The classes that have no score share what is left of the probability.
            others = np.setdiff1d(np.arange(self.n_outputs), self.outputs)
            predictions[others] = np.maximum(1 - predictions.sum(axis=0), 0) / max(1, len(others))
            predictions += 1e-300
            predictions /= predictions.sum(axis=0)
        return (
            np.where(features[-1] != 0, predictions, np.nan)
            if self.has_presence_flag
            else predictions
        )


@dataclass(frozen=True)
class OldScores:
    """What a problem has of the user's old model."""

    features: ScoreFeatures
    predictions: Array  # (outputs, target rows), with NaN where it gave none
    is_model_file: bool = False
    # Whether it is itself an update. X then has the scores of the series' first model instead.
    is_update: bool = False
    expected_rmse: float | None = None  # by a model file's own evidence
    at_new_sites: Array | None = None  # its predictions if it did not know the rows' sites


@dataclass(frozen=True)
class Problem:
    """The rows, with no target label: those are in the splits."""

    X: Matrix
    roles: Array  # of each feature
    layout: Layout
    segments: list[Segment] = field(default_factory=list)
    old: OldScores | None = None
    tuned: list[ScoreFeatures] = field(default_factory=list)  # of each fine-tuned encoder
    site: SiteFeature | None = None

    def features_of(self, labels: Labels) -> Matrix:
        return self.X[self.layout.n_source + labels.rows]


def cross_fit_masks(fold: Array, n_folds: int) -> Array:
    """Training rows, (n_folds + 1, rows): those outside each fold, and last all rows."""
    outside_fold = fold != np.arange(n_folds)[:, None]
    return np.vstack([outside_fold, np.ones(len(fold), bool)])


@dataclass(frozen=True)
class Sampling:
    """How a split's labelled rows were drawn, as the evidence reports it."""

    entities: int | None = None  # that are held out
    in_source: int = 0  # of those
    # With a time: how many times further the unlabelled rows lie ahead than the folds looked.
    extrapolation: float | None = None
    suggested: int = 0  # held-out rows that `suggest` drew
    # How the labelled rows differ from the others: see `task/sampling.py`.
    differences: list[dict[str, str | None]] = field(default_factory=list)
    found: dict[str, str] = field(default_factory=dict)  # the group or time that explains that
    withheld: str | None = None  # why no figure is given
    no_new_rows: bool = False  # the target is a part of the old rows
    # If sites were labelled unevenly: the share of the target that no held-out row stands for.
    unlabelled_sites: float | None = None


@dataclass(frozen=True)
class Split:
    """One set of labelled target rows, and their cross-validation folds.

    A learner fits it n_folds + 1 times: once for each fold, and last on all rows. In array shapes,
    "fits" is that axis.
    """

    labels: Labels  # for training: outliers are clipped, and an entity's rows share their weight
    fold: Array  # the fold that holds each row out, or -1
    train_masks: Array  # (fits, rows): each fold's training rows, then the final fit's
    raw_labels: Labels  # for the evidence: the values and weights that the user gave
    sampling: Sampling = field(default_factory=Sampling)
    # If `suggest` drew some of the rows. `raw_labels` then has the weights that undo their chances.
    draws: Draws | None = None

    @classmethod
    def plain(cls, labels: Labels, fold: Array) -> "Split":
        """Each fold trains on all other rows."""
        return cls(labels, fold, cross_fit_masks(fold, fold.max(initial=-1) + 1), labels)

    def noting(self, **sampling: Any) -> "Split":
        return replace(self, sampling=replace(self.sampling, **sampling))

    @property
    def n_folds(self) -> int:
        return len(self.train_masks) - 1

    @property
    def training_share(self) -> float:
        """The share of the final fit's labels that a fold trains on."""
        is_nearly_all = not self.n_folds or self.sampling.no_new_rows
        return 1.0 if is_nearly_all else float(self.train_masks[:-1].mean())

    @property
    def training(self) -> list[Labels]:
        """Each fit's training rows."""
        return [self.labels[mask] for mask in self.train_masks]

    @property
    def held_out(self) -> list[Labels]:
        """Each fold's validation rows."""
        return [self.labels[self.fold == fold] for fold in range(self.n_folds)]

    @property
    def validation(self) -> "Split":
        """The held-out rows fold after fold, which is the order of all held-out predictions."""
        order = self._held_out_order
        return Split(
            self.labels[order],
            self.fold[order],
            self.train_masks[:, order],
            self.raw_labels[order],
            self.sampling,
            self.draws[order] if self.draws else None,
        )

    def holding_out(self, is_kept: Array) -> "Split":
        """With only some of the held-out rows. `is_kept` is a mask in the order of `validation`."""
        if not is_kept.any():
            return replace(
                self, fold=np.full_like(self.fold, -1), train_masks=self.train_masks[-1:]
            )
        fold = self.fold.copy()
        fold[self._held_out_order[~is_kept]] = -1
        return replace(self, fold=fold)

    @property
    def _held_out_order(self) -> Array:
        return np.argsort(self.fold, kind="stable")[np.count_nonzero(self.fold < 0) :]


@dataclass(frozen=True)
class Splits:
    """A plain fit has one split. A pipeline task that hides labels for scoring draws several.

    With sites, each comes again after the last, with folds that hold whole sites out.
    """

    items: list[Split]
    has_hidden_labels: bool = False
    has_sites: bool = False

    @property
    def n_repeats(self) -> int:
        return len(self.items) // (1 + self.has_sites)

    def number_of(self, split: Split) -> int:
        return next(number for number, each in enumerate(self.items) if each is split)

    def __iter__(self) -> Iterator[Split]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Split:
        return self.items[index]


class Predictor(Protocol):
    """A frozen dataclass of plain arrays, so that a model file can hold it."""

    def predict(self, X: Matrix) -> Array:
        """(outputs, rows)."""


class UserEstimator(Protocol):
    """A further teacher that the user supplies from Python."""

    @property
    def name(self) -> str: ...

    def fit(self, source_X: Matrix, layout: Layout) -> Predictor: ...


@dataclass(frozen=True)
class Candidate:
    """One learner's model of one split. Combining, evidence and scoring see nothing else."""

    predictor: Predictor
    held_out: Array  # (outputs, held-out rows); out-of-fold predictions
    target: Array | None = None  # (outputs, target rows), only if the pipeline will score it


@dataclass(frozen=True)
class SitePredictions:
    """One model's of a split's held-out rows, by how much it knew of each row's site."""

    split: Split
    own: Array  # it had the site's other labels
    unlabelled: Array  # it had none of them
    new: Array  # nor had the source or the old model met the site


def fixed_candidates(predictor: Predictor, problem: Problem, splits: Splits) -> list[Candidate]:
    """For each split, the candidate of a predictor that saw no target label, so needs no folds."""
    target = None
    if splits.has_hidden_labels:
        target = predictor.predict(problem.X[problem.layout.target])
    held_out = (predictor.predict(problem.features_of(split.validation.labels)) for split in splits)
    return [Candidate(predictor, predictions, target) for predictions in held_out]

"""One fit's use of the shared ridge regression: its trust, and a closer fit to its own labels."""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, spread
from kccadaml.kernels.constants import UNLABELLED_RIDGE
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.ridge import Ridge, target_ridge
from kccadaml.kernels.solver import times
from kccadaml.learners.kcca_daml import constants
from kccadaml.learners.kcca_daml.trust import own_share
from kccadaml.problem import Labels, Layout
from kccadaml.responses import Classes


@dataclass(frozen=True)
class Regression:
    """Codes and scores are (..., outputs, target rows)."""

    gram: Gram
    ridge: Ridge
    source_codes: Array  # shrunk by trust
    source_scores: Array  # on the target rows
    start: Array  # the scores given the source and the labelled rows alone
    level: float  # by which a number is higher in the target than the source says
    seeds: Labels  # the rows that `start` was corrected on
    labels: Labels
    known: Array  # the labels' codes
    firmness: Array  # how far each label overrules a guess; less than 1 for a light one
    # A smaller ridge on a few rows is a low-rank change to A: A + columns' coupling columns.
    close_rows: Array
    columns: Array
    coupling: Array
    diagonal: Array

    def pinned(self, codes: Array) -> Array:
        """Set the labelled rows' codes, in place."""
        rows = self.labels.rows
        codes[..., rows] += self.firmness * (self.known - codes[..., rows])
        return codes

    def leave_one_out(self, codes: Array) -> Array:
        """Each target row's scores from the codes of all rows but it and its unlabelled copies."""
        coefficients = self.ridge.coefficients(self.gram, codes - self.source_scores)
        coupled = times(coefficients[..., self.close_rows], self.coupling)
        coefficients += times(coupled, self.columns)
        return np.asarray(codes - coefficients / self.diagonal)

    def weights(self, codes: Array) -> Array:
        """The regression's weights, (outputs, basis)."""
        pulled = codes.copy()
        pulled[:, self.close_rows] += (codes - self.source_scores) @ self.columns.T @ self.coupling
        return self.ridge.weights(self.gram, self.source_codes, pulled)


def make_regression(
    gram: Gram,
    layout: Layout,
    ridge: Ridge,
    copies: Array,
    labels: Labels,
    trust: Array,
    label_ridge: float,
) -> Regression:
    """`copies` is the graph's. A label of weight w gets the ridge `label_ridge` / w."""
    response, source = layout.response, ridge.source
    row_trust = np.repeat(trust, layout.source_sizes)[source.rows]
    codes = response.codes(layout.source_y[source.rows]) * row_trust
    scores = gram.scores(source.weights(gram, codes), layout.target)
    most = min(constants.CLOSE_LABELS, constants.CLOSE_ELEMENTS // max(1, layout.n_target))
    close = labels[spread(len(labels), most)]
    seeds = _with_stand_ins(close, scores) if isinstance(response, Classes) else close
    correction, level = _correction(
        gram, layout, scores, seeds, label_ridge / own_share(trust.max())
    )
    start = scores + gram.scores(correction, layout.target) + level
    if not isinstance(response, Classes):
        # Or the source's many rows would pull the regression back to their own level and shape.
        codes = codes + gram.scores(correction, source.rows) + level
        scores = gram.scores(source.weights(gram, codes), layout.target)
    columns = ridge.rows_of_inverse(gram, close.rows)
    ridges = label_ridge / np.maximum(close.weights, 1e-9)
    slack = np.diag(1 / np.maximum(UNLABELLED_RIDGE - ridges, 1e-6)) - columns[:, close.rows]
    coupling = np.linalg.inv(slack).astype(np.float32)
    diagonal = ridge.diagonal + np.einsum("ln,ln->n", coupling @ columns, columns)
    # A row's unlabelled copies are left out with it. Between copies, A is its diagonal - 1/ridge.
    others = _unlabelled_copies(copies, labels) - 1
    diagonal = np.maximum(diagonal + others * (diagonal - 1 / target_ridge(gram)), diagonal / 1000)
    firmness = np.minimum(labels.weights * UNLABELLED_RIDGE / label_ridge, 1).astype(np.float32)
    known = response.codes(labels.y)
    return Regression(
        *(gram, ridge, codes, scores, start, level, seeds, labels, known, firmness),
        *(close.rows, columns, coupling, diagonal),
    )


def _correction(
    gram: Gram, layout: Layout, scores: Array, labels: Labels, ridge: Array
) -> tuple[Array, float]:
    """A ridge regression on what `scores` miss at the labels: its weights, and a number's level."""
    rows = layout.n_source + labels.rows
    free = 0 if isinstance(layout.response, Classes) else constants.LEVEL_VARIANCE
    noise = np.diag((ridge + gram.residual) / np.maximum(labels.weights, 1e-9))
    misses = layout.response.codes(labels.y) - scores[:, labels.rows]
    coefficients = np.linalg.solve(gram.between(rows, rows) + noise + free, misses.T).T
    return gram.lift(coefficients.astype(np.float32), rows), float(free * coefficients.sum())


def _unlabelled_copies(copies: Array, labels: Labels) -> Array:
    node = np.repeat(np.arange(len(copies)), copies)
    counts = (copies - np.bincount(node[labels.rows], minlength=len(copies)))[node]
    counts[labels.rows] = 1
    return np.minimum(counts, constants.MOST_COPIES).astype(np.float32)


def _with_stand_ins(labels: Labels, scores: Array) -> Labels:
    """For a class with no label, add the rows that the source is surest of.

    Otherwise the other classes' labels would push it out of the whole target.
    """
    counts = np.bincount(labels.y, minlength=len(scores))
    if not len(labels) or counts.all() or not scores.any():
        return labels
    guess, each = scores.argmax(axis=0), len(labels) // np.count_nonzero(counts)
    guess[labels.rows] = -1
    # If the target has the class, it scores higher there than on rows known to be of others.
    excess = scores.mean(axis=1) - scores[:, labels.rows].mean(axis=1)
    present = excess > constants.PRESENCE * scores.std(axis=1) / np.sqrt(len(labels))
    rows = labels.rows
    for missing in np.flatnonzero((counts == 0) & present):
        claimed = np.flatnonzero(guess == missing)
        rows = np.r_[rows, claimed[np.argsort(-scores[missing, claimed], kind="stable")[:each]]]
    guess[labels.rows] = labels.y
    return Labels(rows, guess[rows], np.r_[labels.weights, np.ones(len(rows) - len(labels))])

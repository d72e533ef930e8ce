"""One fit's view of the shared ridge regression: its trust, and a tighter ridge on its labels."""

from dataclasses import dataclass

import numpy as np

from kccadaml.arrays import Array, class_codes, spread
from kccadaml.numerics.base.layout import Labels, Layout
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.kcca.ridge import LABELLED_RIDGE, UNLABELLED_RIDGE, Ridge, target_ridge
from kccadaml.numerics.kcca.trust import own_share
from kccadaml.numerics.operators import times

# Further labelled rows keep their class, but at the unlabelled rows' ridge.
MOST_TIGHT_ROWS, MOST_TIGHT_ELEMENTS = 1000, 100_000_000
MOST_COPIES = 50  # leaving out more would magnify rounding
PRESENCE = 0.5  # standard errors


@dataclass(frozen=True)
class Smoother:
    gram: Gram
    ridge: Ridge
    source_codes: Array  # shrunk by trust
    prior: Array  # the source's scores on the target rows
    start: Array  # the scores given the source and the labelled rows alone
    seeds: Labels  # the rows that `start` was corrected on
    tight: Array
    # A tighter ridge on a few rows is a low-rank change to A: A + columns' coupling columns.
    columns: Array
    coupling: Array
    diagonal: Array

    def leave_one_out(self, codes: Array) -> Array:
        """Each target row's scores from the codes of all rows but it and its unlabelled copies."""
        coefficients = self.ridge.coefficients(self.gram, codes - self.prior)
        coefficients += times(times(coefficients[..., self.tight], self.coupling), self.columns)
        return np.asarray(codes - coefficients / self.diagonal)

    def weights(self, codes: Array) -> Array:
        """The regression's weights, (classes, basis), given codes for the target rows."""
        pulled = codes.copy()
        pulled[:, self.tight] += (codes - self.prior) @ self.columns.T @ self.coupling
        return self.ridge.weights(self.gram, self.source_codes, pulled)


def make_smoother(
    gram: Gram, layout: Layout, ridge: Ridge, copies: Array, trust: Array, labels: Labels
) -> Smoother:
    row_trust = np.repeat(trust, layout.source_sizes)[ridge.source.rows]
    source_codes = class_codes(layout.source_y[ridge.source.rows], layout.n_classes) * row_trust
    prior = gram.scores(ridge.source.weights(gram, source_codes), layout.target)
    most = min(MOST_TIGHT_ROWS, MOST_TIGHT_ELEMENTS // max(1, layout.n_target))
    tight = labels[spread(len(labels), most)]
    seeds = _with_stand_ins(tight, prior)
    start = prior + _correction(gram, layout, prior, trust.max(), seeds)
    columns = ridge.rows_of_inverse(gram, tight.rows)
    slack = np.eye(len(tight)) / (UNLABELLED_RIDGE - LABELLED_RIDGE) - columns[:, tight.rows]
    coupling = np.linalg.inv(slack).astype(np.float32)
    diagonal = ridge.diagonal + np.einsum("ln,ln->n", coupling @ columns, columns)
    # A row's unlabelled copies are left out with it. Between copies, A is its diagonal - 1/ridge.
    others = _unlabelled_copies(copies, labels) - 1
    diagonal = np.maximum(diagonal + others * (diagonal - 1 / target_ridge(gram)), diagonal / 1000)
    return Smoother(
        gram, ridge, source_codes, prior, start, seeds, tight.rows, columns, coupling, diagonal
    )


def _unlabelled_copies(copies: Array, labels: Labels) -> Array:
    node = np.repeat(np.arange(len(copies)), copies)
    counts = (copies - np.bincount(node[labels.rows], minlength=len(copies)))[node]
    counts[labels.rows] = 1
    return np.minimum(counts, MOST_COPIES).astype(np.float32)


def _with_stand_ins(labels: Labels, prior: Array) -> Labels:
    """For a class with no label, add the rows that the source is surest of.

    Otherwise the other classes' labels would push it out of the whole target.
    """
    counts = np.bincount(labels.y, minlength=len(prior))
    if not len(labels) or counts.all() or not prior.any():
        return labels
    guess, each = prior.argmax(axis=0), len(labels) // np.count_nonzero(counts)
    guess[labels.rows] = -1
    rows = [labels.rows]
    # If the target has the class, it scores higher there than on rows known to be of others.
    excess = prior.mean(axis=1) - prior[:, labels.rows].mean(axis=1)
    present = excess > PRESENCE * prior.std(axis=1) / np.sqrt(len(labels))
    for missing in np.flatnonzero((counts == 0) & present):
        claimed = np.flatnonzero(guess == missing)
        rows.append(claimed[np.argsort(-prior[missing, claimed], kind="stable")[:each]])
    guess[labels.rows] = labels.y
    return Labels(np.concatenate(rows), guess[np.concatenate(rows)])


def _correction(gram: Gram, layout: Layout, prior: Array, trust: Array, labels: Labels) -> Array:
    """Kernel ridge regression on what the source gets wrong at the labelled rows."""
    rows = layout.n_source + labels.rows
    ridge = LABELLED_RIDGE / own_share(trust) + gram.residual
    misfit = class_codes(labels.y, layout.n_classes) - prior[:, labels.rows]
    coefficients = np.linalg.solve(gram.between(rows, rows) + ridge * np.eye(len(rows)), misfit.T)
    return gram.scores(gram.lift(coefficients.T.astype(np.float32), rows), layout.target)

"""The kernel ridge regression of step 3, for one fit.

It regresses on the source's codes, scaled by trust, and on a code for every target row. Each row
has a ridge, the variance of its noise: large for a pseudo-label, and small for a true label.

`kernels/ridge.py` factorises the problem once for all fits, with the large ridge on every target
row. A fit's few true labels then change its inverse A by a low-rank term (Woodbury's identity):

    A + U' M U,   U = A[labelled rows],   M = (diag(1 / (large - small ridge)) - U[:, labelled])^-1
"""

from dataclasses import dataclass

import numpy as np

from kccadaml.core.arrays import Array, evenly_spaced
from kccadaml.core.problem import Labels, Layout
from kccadaml.kernels.constants import UNLABELLED_RIDGE
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.ridge import Ridge, target_ridge
from kccadaml.kernels.solver import multiply
from kccadaml.members.kcca_daml import constants
from kccadaml.members.kcca_daml.trust import Trust, unexplained_share


@dataclass(frozen=True)
class PairingRegression:
    """Unless stated otherwise, codes and scores are (outputs, target rows)."""

    gram: Gram
    factorisation: Ridge
    source_codes: Array  # (outputs, source rows), scaled by trust
    source_scores: Array  # from a regression on those alone
    initial_scores: Array  # those, corrected by the labelled target rows
    intercept_shift: float  # how much higher a number is in the target than the source predicts
    seed_labels: Labels  # the rows of that correction
    labels: Labels
    label_codes: Array  # (outputs, labels)
    label_confidence: Array  # (labels,): from 0 to 1, how far each overrules its pseudo-label
    low_noise_rows: Array  # the labelled rows that get the small ridge
    U: Array  # (low-noise rows, target rows)
    M: Array  # (low-noise rows, low-noise rows)
    leave_out_divisor: Array  # (target rows,)

    def with_known_labels(self, codes: Array) -> Array:
        """Move each labelled row's code towards its label's by `label_confidence`, in place."""
        rows = self.labels.rows
        codes[..., rows] += self.label_confidence * (self.label_codes - codes[..., rows])
        return codes

    def leave_one_out(self, codes: Array) -> Array:
        """Each target row's scores from the codes of all rows but it and its unlabelled copies."""
        dual = self.factorisation.dual_coefficients(self.gram, codes - self.source_scores)
        dual += multiply(multiply(dual[..., self.low_noise_rows], self.M), self.U)
        return np.asarray(codes - dual / self.leave_out_divisor)

    def weights(self, codes: Array) -> Array:
        """The regression's weights, (outputs, basis).

        Lowering some rows' ridge gives the same fit as keeping it and adding
        (codes - source_scores) U' M to their codes. So the shared factorisation can be reused.
        """
        adjusted = codes.copy()
        adjusted[:, self.low_noise_rows] += (codes - self.source_scores) @ self.U.T @ self.M
        return self.factorisation.weights(self.gram, self.source_codes, adjusted)


def make_regression(
    gram: Gram,
    layout: Layout,
    factorisation: Ridge,
    copies: Array,
    labels: Labels,
    trust: Trust,
    start: Array | None = None,
) -> PairingRegression:
    """Set up the regression for these labels. `copies` is `Graph.copies`.

    The first scores start from the source's predicted codes, or from `start` if it is given.
    """
    response, source = layout.response, factorisation.source
    row_trust = np.repeat(trust.by_source, layout.source_sizes)[source.rows]
    source_codes = layout.source_codes(source.rows) * row_trust
    source_scores = gram.scores(source.weights(gram, source_codes), layout.target)

    affordable = constants.MAX_LOW_NOISE_ELEMENTS // max(1, layout.n_target)
    low_noise = labels[evenly_spaced(len(labels), min(constants.MAX_LOW_NOISE_LABELS, affordable))]
    seeds, start = low_noise, source_scores if start is None else trust.by_source[0] * start
    if response.is_classification:
        seeds = _with_missing_classes(low_noise, start)

    # The more a source explains, the smaller the residual function is beside the labels' noise.
    noise_variance = trust.label_ridge / unexplained_share(trust.by_source.max())
    correction, shift = _fit_residuals(gram, layout, start, seeds, noise_variance)
    initial_scores = start + gram.scores(correction, layout.target) + shift
    if response.shift_variance:
        # Correct the source's codes too, or its many rows would undo the shift.
        source_codes = source_codes + gram.scores(correction, source.rows) + shift
        source_scores = gram.scores(source.weights(gram, source_codes), layout.target)

    U, M = _woodbury_update(gram, factorisation, low_noise, trust.label_ridge)
    diagonal = factorisation.diagonal + np.einsum("ln,ln->n", M @ U, U)  # of A + U' M U
    # A label overrules its pseudo-label in full, unless it is the noisier of the two.
    confidence = np.minimum(labels.weights * UNLABELLED_RIDGE / trust.label_ridge, 1)
    return PairingRegression(
        gram=gram,
        factorisation=factorisation,
        source_codes=source_codes,
        source_scores=source_scores,
        initial_scores=initial_scores,
        intercept_shift=shift,
        seed_labels=seeds,
        labels=labels,
        label_codes=response.label_codes(labels.y),
        label_confidence=confidence.astype(np.float32),
        low_noise_rows=low_noise.rows,
        U=U,
        M=M,
        leave_out_divisor=_leave_out_divisor(gram, diagonal, _unlabelled_copies(copies, labels)),
    )


def _woodbury_update(
    gram: Gram, factorisation: Ridge, labels: Labels, label_ridge: float
) -> tuple[Array, Array]:
    """U and M, which lower the labelled rows' ridge to `label_ridge` over their weight."""
    U = factorisation.rows_of_inverse(gram, labels.rows)
    small_ridges = label_ridge / np.maximum(labels.weights, 1e-9)
    ridge_change = np.maximum(UNLABELLED_RIDGE - small_ridges, 1e-6)  # a ridge is never raised
    M = np.linalg.inv(np.diag(1 / ridge_change) - U[:, labels.rows]).astype(np.float32)
    return U, M


def _leave_out_divisor(gram: Gram, diagonal: Array, n_copies: Array) -> Array:
    """What a row's dual coefficient is divided by to give its leave-out residual, (target rows,).

    For one row, that is A[i, i]. Identical rows are left out together, so each other copy j adds
    A[i, j], which is A[i, i] - 1 / ridge. Rounding could take the sum to zero, so it has a floor.
    """
    with_copies = diagonal + (n_copies - 1) * (diagonal - 1 / target_ridge(gram))
    return np.asarray(np.maximum(with_copies, diagonal / 1000))


def _fit_residuals(
    gram: Gram, layout: Layout, scores: Array, labels: Labels, noise_variance: Array
) -> tuple[Array, float]:
    """Kernel ridge regression on the labels' codes minus `scores`, (outputs, target rows).

    Returns its weights, (outputs, basis), and its intercept, which is zero for classes.
    """
    rows, shift_variance = layout.n_source + labels.rows, layout.response.shift_variance
    noise = np.diag((noise_variance + gram.residual) / np.maximum(labels.weights, 1e-9))
    residuals = layout.response.label_codes(labels.y) - scores[:, labels.rows]
    dual = np.linalg.solve(gram.kernel_block(rows, rows) + noise + shift_variance, residuals.T).T
    return gram.to_weights(dual.astype(np.float32), rows), float(shift_variance * dual.sum())


def _unlabelled_copies(copies: Array, labels: Labels) -> Array:
    """For each target row, the number of unlabelled rows equal to it. A labelled row gets 1.

    Identical rows are adjacent, and `copies` has the length of each such run.
    """
    node = np.repeat(np.arange(len(copies)), copies)
    counts = (copies - np.bincount(node[labels.rows], minlength=len(copies)))[node]
    counts[labels.rows] = 1
    return np.minimum(counts, constants.MAX_COPIES).astype(np.float32)


def _with_missing_classes(labels: Labels, scores: Array) -> Labels:
    """For each class with no label, add as pseudo-labels the rows that score highest for it.

    Otherwise the other classes' labels would push that class out of the whole target.
    """
    counts = np.bincount(labels.y, minlength=len(scores))
    if not len(labels) or counts.all() or not scores.any():
        return labels
    predicted, rows_per_class = scores.argmax(axis=0), len(labels) // np.count_nonzero(counts)
    predicted[labels.rows] = labels.y  # so no labelled row is taken for a missing class
    # If the target has the class, it scores higher there than on rows known to be of others.
    excess = scores.mean(axis=1) - scores[:, labels.rows].mean(axis=1)
    present = excess > constants.PRESENCE_Z * scores.std(axis=1) / np.sqrt(len(labels))
    rows = labels.rows
    for missing in np.flatnonzero((counts == 0) & present):
        members = np.flatnonzero(predicted == missing)
        best_first = members[np.argsort(-scores[missing, members], kind="stable")]
        rows = np.r_[rows, best_first[:rows_per_class]]
    return Labels(rows, predicted[rows], np.r_[labels.weights, np.ones(len(rows) - len(labels))])

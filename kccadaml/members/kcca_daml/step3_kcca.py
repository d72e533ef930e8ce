"""Step 3: w_KCCA, whose target scores correlate most with the paired source scores (eq. 19, 20).

Eq. 20 maximises corr(K w, s) over w, where s has the source score that each target row is paired
with. Since s is given, no eigenproblem is needed: with a ridge penalty, the maximiser is a kernel
ridge regression on s, up to its scale. The work lies in finding s. So each fit

1. estimates its trust in each source (`trust.py`),
2. sets up the regression (`regression.py`),
3. pseudo-labels the target by self-training, which gives s (`pairing.py`), and regresses on that.

Here s is the code of the paired class or value. The source's predictions come from a ridge
regression of their own, and step 1's w_S only sets the scale of the final logits.

Step 2 is independent of this one. It is run here too, since step 4 needs both.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Labels, Layout, Split, Splits
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram, held_out_scores
from kccadaml.kernels.graph import Graph
from kccadaml.kernels.ridge import Ridge, SourceRidge, factorise_joint, factorise_source
from kccadaml.members.kcca_daml.constants import STAND_IN_ROWS
from kccadaml.members.kcca_daml.geometry import GEOMETRY, Geometry
from kccadaml.members.kcca_daml.pairing import PooledLogistic, fit_pooled_logistic, learn_pairing
from kccadaml.members.kcca_daml.regression import make_regression
from kccadaml.members.kcca_daml.step1_source import SOURCE_WEIGHTS
from kccadaml.members.kcca_daml.step2_target import fit_target
from kccadaml.members.kcca_daml.trust import Trust, estimate_trust
from kccadaml.members.steps import Step
from kccadaml.runtime.runner import Runner


@dataclass(frozen=True)
class KccaFit:
    """Steps 2 and 3 for each fold of one split, and last for its final fit."""

    target_weights: Array  # ŵ_T, (fits, scores, basis)
    kcca_weights: Array  # w_KCCA, likewise
    trust: Array  # (fits, sources)
    intercept_shift: Array  # (fits,): how much higher a number is in the target, in scores
    correlation: float | None  # of the held-out scores with their labels' codes


@dataclass(frozen=True)
class PairingInputs:
    """What one fit's self-training starts from."""

    labels: Labels
    trust: Trust
    pooled: PooledLogistic | None
    start: Array | None  # a stand-in source's predicted codes at full weight, (outputs, rows)


def fit_kcca(
    geometry: Geometry, source_weights: Array, splits: Splits, run: Runner
) -> list[KccaFit]:
    """Steps 2 and 3, for each split. `source_weights` is step 1's result."""
    sample = geometry.training_sample(splits, run)
    gram, layout, graph = sample.gram, sample.layout, geometry.graph_of(sample, run)
    response, row_weights = layout.response, layout.source_row_weights
    source_ridges = [factorise_source(gram, [rows], row_weights) for rows in layout.sources]
    predictions = np.array([_source_prediction(gram, layout, ridge) for ridge in source_ridges])
    if response.is_classification and not layout.has_real_source:
        row_weights = row_weights * min(1, STAND_IN_ROWS / layout.n_source)
        source_ridges = [factorise_source(gram, layout.sources, row_weights)]
    target_weights = [fit_target(gram, layout, split, PENALTIES[:1])[0] for split in sample.splits]
    inputs_by_split = run(
        [partial(prepare_pairing, gram, layout, predictions, split) for split in sample.splits]
    )

    # All splits' fits go in one list, as those that trust the same sources share a factorisation.
    inputs = list(chain.from_iterable(inputs_by_split))
    trust = np.array([fit.trust.by_source for fit in inputs])
    shift = np.zeros(len(inputs), np.float32)
    weights = np.zeros((len(inputs), response.n_outputs, gram.design.shape[1]), np.float32)
    for is_trusted in np.unique(trust > 0, axis=0):
        sharing = np.flatnonzero(((trust > 0) == is_trusted).all(axis=1))
        domains = [layout.sources[number] for number in np.flatnonzero(is_trusted)]
        if len(domains) == 1:
            source_ridge = source_ridges[is_trusted.argmax()]
        else:
            source_ridge = factorise_source(gram, domains, row_weights)
        ridge = factorise_joint(gram, layout.target, source_ridge)
        results = run(
            [partial(pair_and_regress, gram, graph, layout, ridge, inputs[n]) for n in sharing]
        )
        weights[sharing], shift[sharing] = zip(*results, strict=True)
    if response.is_classification:
        weights *= _logits_per_code(gram, layout, source_weights[0])
    weights = response.reduce_scores(weights)

    edges = np.cumsum([0, *map(len, inputs_by_split)])
    return [
        KccaFit(
            target_weights[number],
            weights[start:stop],
            trust[start:stop],
            shift[start:stop],
            _held_out_correlation(gram, layout, sample.splits[number], weights[start:stop]),
        )
        for number, (start, stop) in enumerate(pairwise(edges))
    ]


def prepare_pairing(
    gram: Gram, layout: Layout, predictions: Array, split: Split
) -> list[PairingInputs]:
    """For each of a split's fits, estimate the trust in the sources and fit the pooled model."""
    trusts = [estimate_trust(gram, layout, predictions, labels) for labels in split.training]
    pooled_fits = fit_pooled_logistic(gram, layout, split, np.array([t.by_source for t in trusts]))
    start = None if layout.has_real_source else predictions[0]
    return [
        PairingInputs(*fit, start) for fit in zip(split.training, trusts, pooled_fits, strict=True)
    ]


def pair_and_regress(
    gram: Gram, graph: Graph, layout: Layout, ridge: Ridge, fit: PairingInputs
) -> tuple[Array, float]:
    """One fit's weights, (outputs, basis), and its intercept shift."""
    regression = make_regression(
        gram, layout, ridge, graph.copies, fit.labels, fit.trust, fit.start
    )
    codes = learn_pairing(layout, regression, graph, fit.pooled)
    return regression.weights(codes), regression.intercept_shift


def _source_prediction(gram: Gram, layout: Layout, source: SourceRidge) -> Array:
    """The codes that one source domain alone predicts: (outputs, target rows)."""
    codes = layout.source_codes(source.rows)
    return gram.scores(source.weights(gram, codes), layout.target)


def _logits_per_code(gram: Gram, layout: Layout, source_weights: Array) -> float:
    """The factor that turns the regression's outputs into logits, as eq. 11 needs.

    It is the least-squares slope of w_S's source scores on their codes, and at least one.
    """
    codes = layout.source_codes(layout.source)
    scores = layout.response.expand_scores(gram.scores(source_weights, layout.source))
    weighted = codes * layout.source_row_weights
    return max(1.0, float((scores * weighted).sum() / ((codes * weighted).sum() or 1)))


def _held_out_correlation(gram: Gram, layout: Layout, split: Split, weights: Array) -> float | None:
    """Of the out-of-fold scores with their labels' codes, all outputs taken as one vector."""
    if not split.n_folds:
        return None
    designs = [gram.design[layout.n_source + labels.rows] for labels in split.held_out]
    scores = layout.response.expand_scores(held_out_scores(weights, designs))
    codes = layout.response.label_codes(split.validation.labels.y)
    scores, codes = (scores - scores.mean()).ravel(), (codes - codes.mean()).ravel()
    return float(scores @ codes / (np.linalg.norm(scores) * np.linalg.norm(codes) + 1e-12))


KCCA_FITS = Step(
    "kcca_fits",
    lambda fit: fit_kcca(fit[GEOMETRY], fit[SOURCE_WEIGHTS], fit.splits, fit.run),
    stage="kcca",
)

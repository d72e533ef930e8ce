"""S-KLLM, T-KLLM and ST-KLLM: the same kernel, folds, choice and calibration, without adapting."""

from collections.abc import Sequence

import numpy as np

from kccadaml.arrays import Array
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram
from kccadaml.kernels.limits import SHARED_ROWS
from kccadaml.kernels.logistic import fit_subsets
from kccadaml.learners.choice import choose
from kccadaml.learners.kcca_daml.geometry import Geometry
from kccadaml.learners.kcca_daml.step2_target import fit_target
from kccadaml.problem import Candidate, Layout, Split, Splits
from kccadaml.runner import Runner


def fit_kernel_baselines(
    geometry: Geometry, source: Array, splits: Splits, run: Runner
) -> list[dict[str, Candidate]]:
    """`source` is step 1's result, which has weights for each penalty."""
    sample = geometry.sample(splits.each, run)
    gram, layout = sample.gram, sample.layout
    # Solving all penalties together is cheaper, but a large source is worth several workers.
    groups = [(own,) for own in PENALTIES] if layout.n_source > SHARED_ROWS else [PENALTIES]
    jobs = [(split, group) for split in sample.splits for group in groups]
    pooled = iter(run(fit_pooled, (gram, layout), jobs))
    results = []
    for split in sample.splits:
        fits = {
            "source_only": np.repeat(source[:, None], split.n_folds + 1, axis=1),
            "target_only": fit_target(gram, layout, split, PENALTIES),
            "pooled": np.concatenate([next(pooled) for _ in groups]),
        }
        candidates = {}
        for name, weights in fits.items():
            scores = gram.held_out_scores(weights, layout, split)
            choice = choose(scores, split, layout.response, fallback=0)
            candidates[name] = geometry.candidate(weights[choice.index, -1], choice, splits)
        results.append(candidates)
    return results


def fit_pooled(gram: Gram, layout: Layout, job: tuple[Split, Sequence[float]]) -> Array:
    """Weights (penalties, fits, scores, basis) on the source and each fit's labelled rows."""
    split, penalties = job
    used = np.pad(split.seen, ((0, 0), (layout.n_source, 0)), constant_values=True)
    return fit_subsets(gram, layout.response, layout.pooled(split.labels), used, penalties)

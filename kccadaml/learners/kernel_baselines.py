"""S-KLLM, T-KLLM and ST-KLLM: the same kernel, folds, choice and calibration, without adapting."""

import numpy as np

from kccadaml.arrays import Array
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram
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
    jobs = [(split, penalty) for split in sample.splits for penalty in PENALTIES]
    pooled = iter(run(fit_pooled, (gram, layout), jobs))
    results = []
    for split in sample.splits:
        fits = {
            "source_only": np.repeat(source[:, None], split.n_folds + 1, axis=1),
            "target_only": fit_target(gram, layout, split, PENALTIES),
            "pooled": np.array([next(pooled) for _ in PENALTIES]),
        }
        candidates = {}
        for name, weights in fits.items():
            scores = gram.held_out_scores(weights, layout, split)
            choice = choose(scores, split, layout.response, fallback=0)
            candidates[name] = geometry.candidate(weights[choice.index, -1], choice, splits)
        results.append(candidates)
    return results


def fit_pooled(gram: Gram, layout: Layout, job: tuple[Split, float]) -> Array:
    """Weights (fits, scores, basis) on the source rows and each fit's labelled target rows."""
    split, penalty = job
    used = np.pad(split.seen, ((0, 0), (layout.n_source, 0)), constant_values=True)
    weights = fit_subsets(gram, layout.response, layout.pooled(split.labels), used, [penalty])
    return np.asarray(weights[0])

"""The paper's baselines: its kernel model, fitted without adapting.

They learn from the source alone (S-KLLM), from the labelled target rows alone (T-KLLM), or from
both (ST-KLLM), with KCCA-DAML's kernel, folds and calibration. Validation chooses their penalty.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Candidate, Layout, Split, Splits
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.gram import Gram, held_out_scores
from kccadaml.kernels.limits import PARALLEL_ROWS
from kccadaml.kernels.logistic import fit_subsets
from kccadaml.members.kcca_daml.choice import choose_setting
from kccadaml.members.kcca_daml.geometry import GEOMETRY, Geometry
from kccadaml.members.kcca_daml.step1_source import SOURCE_WEIGHTS
from kccadaml.members.kcca_daml.step2_target import fit_target
from kccadaml.members.steps import Step
from kccadaml.runtime.runner import Runner


def fit_kernel_baselines(
    geometry: Geometry, source_weights: Array, splits: Splits, run: Runner
) -> list[dict[str, Candidate]]:
    """For each split, the baselines by name. `source_weights` is step 1's result.

    With no real source, there is only the target's.
    """
    sample = geometry.training_sample(splits, run)
    gram, layout = sample.gram, sample.layout
    # Solving all penalties together is cheaper, but a large source is worth several workers.
    batches: list[Sequence[float]] = [PENALTIES]
    if layout.n_source > PARALLEL_ROWS:
        batches = [[penalty] for penalty in PENALTIES]
    elif not layout.has_real_source:
        batches = []
    tasks = [
        partial(fit_pooled_kernel, gram, layout, split, penalties)
        for split in sample.splits
        for penalties in batches
    ]
    pooled_weights, results = iter(run(tasks)), []
    for split, designs in zip(sample.splits, map(geometry.held_out_designs, splits), strict=True):
        weights_by_name = {"target_only": fit_target(gram, layout, split, PENALTIES)}
        if layout.has_real_source:
            weights_by_name = {
                "source_only": np.repeat(source_weights[:, None], split.n_folds + 1, axis=1),
                **weights_by_name,
                "pooled": np.concatenate([next(pooled_weights) for _ in batches]),
            }
        candidates = {}
        for name, weights in weights_by_name.items():
            scores = held_out_scores(weights, designs)
            choice = choose_setting(scores, split, layout.response, fallback=0)
            candidates[name] = geometry.candidate(weights[choice.index, -1], choice, splits)
        results.append(candidates)
    return results


def fit_pooled_kernel(
    gram: Gram, layout: Layout, split: Split, penalties: Sequence[float]
) -> Array:
    """Weights (penalties, fits, scores, basis), on the source and each fit's training rows."""
    masks = np.pad(split.train_masks, ((0, 0), (layout.n_source, 0)), constant_values=True)
    return fit_subsets(gram, layout.response, layout.pooled(split.labels), masks, penalties)


KERNEL_BASELINES = Step(
    "kernel_baselines",
    lambda fit: fit_kernel_baselines(fit[GEOMETRY], fit[SOURCE_WEIGHTS], fit.splits, fit.run),
    stage="baselines",
)

"""S-KLLM, T-KLLM and ST-KLLM: the same kernel, folds, choice and calibration, without adapting."""

import numpy as np

from kccadaml.arrays import Array
from kccadaml.numerics.base.layout import Layout, Split
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.selection.choice import Fitted, choose
from kccadaml.numerics.supervised import PENALTIES, fit_subsets, fit_target


def fit_baselines(
    gram: Gram, layout: Layout, source_weights: Array, split: Split
) -> dict[str, Fitted]:
    """`source_weights` holds the source's fit under each penalty."""
    rows, y = layout.pooled(split.labels)
    used = np.pad(split.seen, ((0, 0), (layout.n_source, 0)), constant_values=True)
    candidates = {
        "source_only": np.repeat(source_weights[:, None], len(used), axis=1),
        "target_only": fit_target(gram, layout, split, PENALTIES),
        "pooled": fit_subsets(gram, rows, y, layout.n_classes, used, PENALTIES),
    }
    fitted = {}
    for name, weights in candidates.items():
        choice = choose(gram.held_out_scores(weights, layout, split), split, fallback=0)
        fitted[name] = Fitted(choice.sharpness * weights[choice.index, -1], choice)
    return fitted

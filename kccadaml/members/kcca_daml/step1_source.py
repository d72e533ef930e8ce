"""Step 1: w_S, the kernel model of the source rows (eq. 8).

With no source, it is fitted to the old model's scores on the rows that stand in for one.
"""

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import Labels
from kccadaml.kernels.constants import PENALTIES
from kccadaml.kernels.logistic import fit_subsets
from kccadaml.members.kcca_daml.geometry import GEOMETRY, Geometry
from kccadaml.members.steps import Step


def fit_source(geometry: Geometry) -> Array:
    """Weights (penalties, scores, basis). The first is w_S; the others are for the baselines."""
    layout = geometry.sampled_layout
    labels = Labels(np.arange(layout.n_source), layout.source_y, layout.source_row_weights)
    all_rows, targets = np.ones((1, len(labels)), bool), layout.source_targets(layout.source)
    return fit_subsets(geometry.gram, layout.response, labels, all_rows, PENALTIES, targets)[:, 0]


SOURCE_WEIGHTS = Step("source_weights", lambda fit: fit_source(fit[GEOMETRY]), stage="source")

"""What steps 2 and 3 hand to the grid."""

from dataclasses import dataclass

from kccadaml.arrays import Array


@dataclass(frozen=True)
class Anchors:
    """The two ends of eq. 11, for each fold of one split and last for its final fit."""

    target_weights: Array  # ŵ_T, (fits, scores, basis)
    kcca_weights: Array  # w_KCCA, likewise
    pairing: Array  # P, (fits, classes, target rows)
    trust: Array  # (fits, sources)
    correlation: Array  # of held-out scores with their class's source score; empty with no folds

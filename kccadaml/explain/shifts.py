"""How the target differs from the source: one entry for the label, and one for each column.

A column's `gap` is the greatest difference between the domains in the percentage of rows that meet
a condition on it: the Kolmogorov-Smirnov statistic. So every kind of column is on one scale.
"""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.problem import Layout, Problem, Role, Split, is_column_feature
from kccadaml.explain.feature_map import EMPTY, FeatureMap, date_text

SAMPLE_ROWS = 4000  # of each domain, for the gaps. The means are of all rows
_NO_DETAIL = dict.fromkeys(("statistic", "part", "source", "target"))


def compare_labels(
    layout: Layout, split: Split, classes: Sequence[str] | None, positive: int | None
) -> dict[str, Any]:
    """Compare the domains' labels. With many classes, show the one whose share moved most."""
    y, weights = split.labels.y, split.raw_labels.weights
    if not len(y):
        return {"gap": None, **_NO_DETAIL}
    sides = (layout.source_y, layout.source_row_weights), (y, weights)
    if not classes:
        source, target = (float(np.average(values, weights=w)) for values, w in sides)
        gap = _gap(*(values[_resampled(w)] for values, w in sides))
        return {"gap": gap, "statistic": "mean", "part": None, "source": source, "target": target}
    old, new = (100 * np.bincount(values, w, len(classes)) / w.sum() for values, w in sides)
    shown = int(np.abs(new - old).argmax()) if positive is None else positive
    return {
        "gap": float(np.abs(new - old).sum() / 2),
        "statistic": "share",
        "part": classes[shown],
        "source": float(old[shown]),
        "target": float(new[shown]),
    }


def column_shifts(
    problem: Problem, features: FeatureMap, absent_from_source: Container[str]
) -> list[dict[str, Any]]:
    """The largest gap first. Each entry also has the one mean or share that moved most."""
    layout, is_share = problem.layout, np.isin(features.roles, [Role.FLAG, Role.TERM])
    means, samples = [], []
    for rows, weights in (
        (layout.source, layout.source_row_weights),
        (layout.target, np.ones(layout.n_target)),
    ):
        X = problem.X[rows]
        means.append(np.where(is_share, (X != 0).T @ weights, X.T @ weights) / weights.sum())
        sample = sparse.csc_matrix(X[_resampled(weights)], dtype=np.float64)
        is_counted = np.repeat(is_share, np.diff(sample.indptr))
        sample.data = np.where(is_counted, sample.data != 0, sample.data)
        samples.append(sample)
    shifts = []
    for number, column in enumerate(features.columns):
        own = np.flatnonzero((features.column_of == number) & is_column_feature(features.roles))
        if not len(own):  # a model's scores, or the site
            continue
        if column in absent_from_source:
            shifts.append({"column": column, "gap": 100.0, **_NO_DETAIL, "statistic": "absent"})
        else:
            source, target = (sample[:, own] for sample in samples)
            own_means = np.array(means)[:, own]
            detail = _detail(features, own, own_means, sparse.vstack([source, target], "csc"))
            shifts.append({"column": column, "gap": _column_gap(source, target), **detail})
    return sorted(shifts, key=lambda shift: -shift["gap"])


def _resampled(weights: Array) -> Array:
    """Rows in proportion to their weights, in a random order. A merged row regains its copies."""
    count = min(SAMPLE_ROWS, max(len(weights), round(weights.sum())))
    positions = (np.arange(count) + 0.5) / count * weights.sum()
    return np.random.default_rng(0).permutation(np.searchsorted(np.cumsum(weights), positions))


def _gap(source: Array, target: Array) -> float:
    values = np.r_[source, target]
    old, new = (np.searchsorted(np.sort(s), values, "right") / len(s) for s in (source, target))
    return float(100 * np.abs(new - old).max())


def _column_gap(source: Matrix, target: Matrix) -> float:
    """The KS statistic. Several features are projected on the difference of their means.

    That direction is cross-fitted on two halves, or many features would separate any two samples.
    """
    if source.shape[1] == 1:
        return _gap(as_dense(source)[:, 0], as_dense(target)[:, 0])
    gaps, sides = [], (source.tocsr(), target.tocsr())
    for half in range(2 if min(source.shape[0], target.shape[0]) > 1 else 0):
        old, new = (np.asarray(side[half::2].mean(axis=0)).ravel() for side in sides)
        gaps.append(_gap(*(side[1 - half :: 2] @ (new - old) for side in sides)))
    return float(np.mean(gaps)) if gaps else 0.0


def _detail(features: FeatureMap, own: Array, means: Array, pooled: Matrix) -> dict[str, Any]:
    """The feature that moved most. `means` is (domains, own features), and `pooled` has rows."""
    roles, parts = features.roles[own], [features.parts[feature] for feature in own]
    is_number = roles == Role.NUMBER
    if is_number.any() and EMPTY in parts:  # take the cells that were filled in out of the means
        is_empty = as_dense(pooled[:, parts.index(EMPTY)])[:, 0] != 0
        fills = as_dense(pooled[[int(is_empty.argmax())]])[0]
        missing = means[:, [parts.index(EMPTY)]] * is_empty.any()
        of_present = (means - missing * fills) / np.maximum(1 - missing, 1e-9)
        means = np.where(is_number & (missing < 1 - 1e-9), of_present, means)
    # A shift of one standard deviation separates about as many rows as a share that moves by 0.4.
    scales = np.where(roles == Role.VECTOR, 0.0, 1.0)
    scales[is_number] = 0.4 / (as_dense(pooled[:, is_number]).std(axis=0) + 1e-30)
    if not scales.any():
        return _NO_DETAIL
    moved = int(np.argmax(np.where(scales > 0, np.abs(means[1] - means[0]) * scales, -1)))
    statistic, part, values = "share", parts[moved] or None, (100 * means[:, moved]).tolist()
    if is_number[moved]:
        statistic, values = (
            "mean",
            features.in_units(own[moved], means[:, moved]).round(12).tolist(),
        )
    if features.is_time(own[moved]):
        statistic, part, values = "mean date", None, list(map(date_text, values))
    return {"statistic": statistic, "part": part, "source": values[0], "target": values[1]}

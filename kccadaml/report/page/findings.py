"""What the page shows of the rows: confusions, a picture of the domains, and what shifted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kccadaml.data.features.schema import NUMBER, Schema
from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.kernel.scaling import column_means, column_variances
from kccadaml.numerics.operators import analyse, dense

MOST_CLASSES_SHOWN, POINTS_A_DOMAIN, SHIFTS_SHOWN = 20, 300, 12


@dataclass(frozen=True)
class Shift:
    name: str
    source: str
    target: str
    size: float  # in standard deviations of both domains together


def confusion(y: Array, predicted: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Of many classes, those with the most mistakes."""
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (y, predicted), 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES_SHOWN])
    return {"classes": [classes[i] for i in shown], "counts": counts[np.ix_(shown, shown)].tolist()}


def picture(kernel: Kernel, X: Matrix, n_source: int) -> list[tuple[float, float, bool]]:
    """A sample of each domain on two kernel principal components, from 0 to 1; True is target."""
    rng = np.random.default_rng(0)
    domains = (np.arange(n_source), np.arange(n_source, X.shape[0]))
    rows = rng.permutation(np.concatenate([rng.permutation(d)[:POINTS_A_DOMAIN] for d in domains]))
    points = kernel.points(X[rows])
    gram = kernel.matrix(points, points)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    axes = np.zeros((2, len(rows)))
    leading = analyse(dense(gram), len(rows), rank=12, passes=4).images[:2]
    axes[: len(leading)] = leading
    axes -= axes.min(axis=1, keepdims=True)
    axes /= axes.max(axis=1, keepdims=True) + 1e-12
    return list(zip(*axes.tolist(), (rows >= n_source).tolist(), strict=True))


def shifts(schema: Schema, X: Matrix, n_source: int) -> list[Shift]:
    """Numbers by their means; terms and categories by the share of rows that have them."""
    owners = [column for column in schema.columns for _ in range(column.width)]
    names = [name for column in schema.columns for name in column.feature_names]
    is_number = np.array([column.kind == NUMBER for column in owners])
    sides = X[:n_source], X[n_source:]
    source, target = (np.where(is_number, column_means(x), column_means(x != 0)) for x in sides)
    share = column_means(X != 0)
    deviation = np.sqrt(np.where(is_number, column_variances(X), share * (1 - share)))
    sizes = np.divide(target - source, deviation, out=np.zeros(len(names)), where=deviation > 0)

    def text(feature: int, mean: float) -> str:
        column = owners[feature]
        if column.kind != NUMBER:
            return f"{mean:.0%}"
        value = mean / column.weight + column.centre
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

    largest = np.argsort(-np.abs(sizes), kind="stable")[:SHIFTS_SHOWN]
    return [Shift(names[i], text(i, source[i]), text(i, target[i]), sizes[i]) for i in largest]

"""What the page says of the rows: confusions, what drives the predictions, and what shifted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.arrays import Array, Matrix, evenly_spaced
from kccadaml.columns.number import NumberColumn
from kccadaml.model.model import Model
from kccadaml.problem import Problem, Role
from kccadaml.report.wording import figure

MAX_CLASSES_SHOWN, SHOWN, MAX_TRIED = 20, 12, 24
SHUFFLED_ROWS, SAMPLE = 250, 3000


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
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CLASSES_SHOWN])
    return {"shown": shown.tolist(), "counts": counts[np.ix_(shown, shown)].tolist()}


def _samples(problem: Problem) -> list[Matrix]:
    layout = problem.layout
    sides = (
        evenly_spaced(layout.n_source, SAMPLE),
        layout.n_source + evenly_spaced(layout.n_target, SAMPLE),
    )
    return [sparse.csr_matrix(problem.X[rows]) for rows in sides]


def _moments(X: Matrix) -> tuple[Array, Array]:
    mean = np.asarray(X.mean(axis=0)).ravel()
    square = np.asarray(X.multiply(X).mean(axis=0)).ravel()
    return mean, np.sqrt(np.maximum(square - mean**2, 1e-12 * square))


def _predictions(model: Model, X: Matrix) -> Array:
    return model.outputs_for_features(X)[: len(model.classes or [0])]  # without a number's scale


def drivers(model: Model, problem: Problem) -> dict[str, list[tuple[str, Any]]]:
    """Columns by permutation importance, and terms by their correlation with the predictions."""
    X, schema = _samples(problem)[1], model.schema
    X = X[evenly_spaced(X.shape[0], SAMPLE // 3)]
    outputs, deviation = _predictions(model, X), _moments(X)[1]
    covariance = (X.T @ (outputs - outputs.mean(axis=1, keepdims=True)).T).T
    association = np.abs(covariance).max(axis=0) / np.where(deviation > 0, deviation, np.inf)
    starts, groups = schema.starts, [column.name for column in schema.columns]
    if schema.old_model:  # its scores are shuffled together, as one more column
        starts, groups = np.r_[starts, X.shape[1]], [*groups, "(the old model)"]
    tried = np.argsort(-np.maximum.reduceat(association, starts[:-1]), kind="stable")[:MAX_TRIED]
    X, before = X[:SHUFFLED_ROWS], outputs[:, :SHUFFLED_ROWS]
    others, owner = (
        X[np.roll(np.arange(X.shape[0]), 1)],
        np.repeat(np.arange(len(starts) - 1), np.diff(starts)),
    )
    mixed = [X.multiply(owner != column) + others.multiply(owner == column) for column in tried]
    after = np.split(_predictions(model, sparse.vstack(mixed, format="csr")), len(tried), axis=1)
    moves = np.array([np.abs(shuffled - before).sum() for shuffled in after])
    order = np.argsort(-moves, kind="stable")[:SHOWN]
    names = [name for column in schema.columns for name, _ in column.features]
    terms = np.flatnonzero((schema.roles == Role.TERM) & (association > 0))
    terms = terms[np.argsort(-association[terms], kind="stable")[:SHOWN]]

    def associated_with(term: int) -> str:
        if schema.classes:
            return schema.classes[int(covariance[:, term].argmax())]
        return "higher" if covariance[0, term] > 0 else "lower"

    return {
        "columns": [(groups[tried[n]], moves[n] / (moves.sum() or 1)) for n in order],
        "terms": [(names[term], associated_with(term)) for term in terms.tolist()],
    }


def shifts(model: Model, problem: Problem) -> list[Shift]:
    """Numbers by their means; terms and categories by the share of rows that have them."""
    schema = model.schema
    owners = [
        column
        for column, width in zip(schema.columns, schema.widths, strict=True)
        for _ in range(width)
    ]
    names = [name for column in schema.columns for name, _ in column.features]
    roles = schema.roles[: len(names)]  # without an old model's scores
    is_number = (roles == Role.NUMBER) & [isinstance(column, NumberColumn) for column in owners]
    is_share = np.isin(roles, [Role.FLAG, Role.TERM])
    samples = (X[:, : len(names)] for X in _samples(problem))
    sides = [X.multiply(is_number) + (X != 0).multiply(is_share) for X in samples]
    source, target = (_moments(sparse.csr_matrix(X))[0] for X in sides)
    deviation = _moments(sparse.vstack(sides, format="csr"))[1]
    sizes = np.divide(target - source, deviation, out=np.zeros(len(names)), where=deviation > 0)

    def text(feature: int, mean: float) -> str:
        column = owners[feature]
        if not (is_number[feature] and isinstance(column, NumberColumn)):
            return f"{mean:.0%}"
        unit = column.deviation / column.weight
        return figure(mean * unit + column.centre, scale=deviation[feature] * unit)

    largest = [
        i for i in np.argsort(-np.abs(sizes), kind="stable")[:SHOWN] if abs(sizes[i]) > 0.005
    ]
    return [Shift(names[i], text(i, source[i]), text(i, target[i]), sizes[i]) for i in largest]

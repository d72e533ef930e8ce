"""What drives a model's predictions, and what adapting changed: its effects on a sample of rows.

The results are plain JSON, which docs/reference/json.md describes.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced, row_blocks
from kccadaml.core.problem import Problem, Role
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.explain.shapley import Attribution, Explainer, Predict
from kccadaml.learners.old_model import fit_old_model
from kccadaml.runtime.runner import Runner

# Limits on time, memory and length.
MAX_EFFECTS = 15_000_000
EXPLAINED_ROWS, PREDICTED_ROWS, ROWS_PER_TASK = 120, 1000, 60
# Fewer than for one row's reasons, since the sample averages their noise out.
QUICK_PATHS, QUICK_SCREENED = 2, 60
MAX_VALUES, MAX_TERMS, MAX_CHANGES = 4, 12, 10
MIN_CORRELATION = 0.5  # of a number's rank with its effect, for that to have one direction
MIN_T_STATISTIC = 2.0  # of a value's mean effect
# A change is reported if it is this share of the input's effect, in the model where that is
# larger, and if that effect is this share of the largest input's.
MIN_CHANGE, MIN_EFFECT = 0.3, 0.1
REVERSED_COSINE, STRONGER_RATIO = -0.3, 1.3


@dataclass(frozen=True)
class _Sample:
    """Some target rows' effects, by input. Each array is (models, outputs, rows)."""

    X: Matrix
    predictions: Array
    effects: dict[int, Array]
    score_effects: dict[int, Array]


def find_drivers_and_changes(
    problem: Problem,
    explainer: Explainer,
    source_only: Predict,
    classes: Sequence[str] | None,
    positive: int | None,
    was_adapted: bool,
    run: Runner,
) -> dict[str, Any]:
    """`explainer` has the shipped model, which is compared with any old model or `source_only`."""
    layout, (shipped,) = problem.layout, explainer.models
    X, features = problem.X[layout.sample_of_target(EXPLAINED_ROWS)], explainer.feature_map
    outputs = _Outputs(classes, positive)
    rows = evenly_spaced(layout.n_target, PREDICTED_ROWS)
    target = problem.X[layout.n_source + rows]

    def explain(*models: Predict) -> _Sample:
        quick = Explainer(
            models, layout.response, features, explainer.background, QUICK_PATHS, QUICK_SCREENED
        )
        return _explain(quick, X, run)

    if not was_adapted:
        return {"drivers": _drivers(explain(shipped), features, outputs), "changes": None}
    new = shipped(target)
    if problem.old:
        old = problem.old.predictions[:, rows]
        # Only its scores are known, so both models are explained through the same surrogates.
        models = [_surrogate(problem, rows, predictions) for predictions in (new, old)]
        own, both = explain(shipped), explain(*models)
    else:
        old = source_only(target)
        own = both = explain(shipped, source_only)
    is_scored = ~np.isnan(old[0])
    new_means, old_means = new[:, is_scored].mean(axis=1), old[:, is_scored].mean(axis=1)
    moved = outputs.choose(new_means - old_means)
    changes = {
        "class": outputs.name(moved),
        "old_mean": float(old_means[moved]),
        "new_mean": float(new_means[moved]),
        "columns": _changes(both, features, bool(classes)),
    }
    return {"drivers": _drivers(own, features, outputs), "changes": changes}


@dataclass(frozen=True)
class _Outputs:
    classes: Sequence[str] | None
    positive: int | None

    def choose(self, gains: Array) -> int:
        """The output to report: the positive class, or else the one that gains most."""
        return int(gains.argmax()) if self.positive is None else self.positive

    def name(self, output: int) -> str | None:
        return self.classes[output] if self.classes else None


def _surrogate(problem: Problem, rows: Array, predictions: Array) -> Predict:
    """A model of the columns that mimics these predictions for these target rows."""
    assert problem.old
    known = np.full(problem.old.predictions.shape, np.nan)
    known[:, rows] = predictions
    mimicked = replace(problem.old, predictions=known, is_update=False, is_model_file=False)
    fit = fit_old_model(replace(problem, old=mimicked))
    assert fit
    return fit.smoothed


def _explain(explainer: Explainer, X: Matrix, run: Runner) -> _Sample:
    blocks = row_blocks(X.shape[0], 1, ROWS_PER_TASK)
    rows = list(chain(*run([partial(explainer.attribute, X[block]) for block in blocks])))
    predictions = np.stack([row.predictions for row in rows], axis=-1)
    names = _largest_inputs(rows, max(1, MAX_EFFECTS // predictions.size))
    both = {name: np.zeros((2, *predictions.shape), np.float32) for name in names}
    for number, row in enumerate(rows):
        for index, name in enumerate(row.inputs.tolist()):
            if name in both:
                both[name][..., number] = row.effects[..., index], row.score_effects[..., index]
    for name, pair in both.items():
        # A column's effects count from the sample's mean, less noisy than the background's.
        if explainer.feature_map.term(name) is None:
            pair -= pair.mean(axis=-1, keepdims=True)
    effects, score_effects = ({name: pair[n] for name, pair in both.items()} for n in range(2))
    return _Sample(X, predictions, effects, score_effects)


def _largest_inputs(rows: Sequence[Attribution], count: int) -> list[int]:
    """The `count` inputs with the largest total effect. Only many-class text has more."""
    inputs = np.concatenate([row.inputs for row in rows])
    sizes = np.concatenate([np.abs(row.effects).sum(axis=(0, 1)) for row in rows])
    names, places = np.unique(inputs, return_inverse=True)
    largest = np.argsort(-np.bincount(places, sizes), kind="stable")[:count]
    return list(names[np.sort(largest)].tolist())


def _drivers(sample: _Sample, features: FeatureMap, outputs: _Outputs) -> list[dict[str, Any]]:
    """The first model's columns, by the mean size of their effects."""
    inputs_of: dict[str, list[int]] = defaultdict(list)
    for name in sorted(sample.effects):
        inputs_of[features.column_name(name)].append(name)
    drivers = []
    for column, inputs in inputs_of.items():
        # What one class gains, the others lose, so the sum over classes counts each move twice.
        size = sum(float(np.abs(sample.effects[name][0]).sum()) for name in inputs)
        size /= sample.X.shape[0] * (2 if outputs.classes else 1)
        trend: dict[str, Any] = dict.fromkeys(("direction", "class", "part"))
        values = []
        for name in inputs:
            own, effects = np.flatnonzero(features.input_of == name), sample.effects[name][0]
            is_number = features.roles[own] == Role.NUMBER
            if is_number.any():
                trend = _trend(sample.X, own[is_number], effects, features, outputs)
            values += _value_effects(sample.X, own, effects, features, outputs)
        values.sort(key=lambda value: -abs(value["effect"]) * value["rows"])
        shown = values[: MAX_TERMS if len(inputs) > 1 else MAX_VALUES]
        drivers.append({"column": column, "effect": size, **trend, "values": shown})
    total = sum(driver["effect"] for driver in drivers) or 1
    drivers.sort(key=lambda driver: -driver["effect"])
    return [driver | {"share": 100 * driver["effect"] / total} for driver in drivers]


def _trend(
    X: Matrix, numbers: Array, effects: Array, features: FeatureMap, outputs: _Outputs
) -> dict[str, Any]:
    """Whether higher values raise the prediction. A date uses its most correlated feature."""
    trends = []
    for feature, values in zip(numbers, as_dense(X[:, numbers]).T, strict=True):
        ordered = np.sort(values)
        ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
        centred = ranks - ranks.mean()
        covariances = effects @ centred
        output = outputs.choose(covariances)
        norms = np.linalg.norm(centred) * np.linalg.norm(effects[output] - effects[output].mean())
        trends.append((float(covariances[output] / (norms or 1)), output, features.parts[feature]))
    correlation, output, part = max(trends, key=lambda trend: abs(trend[0]))
    if abs(correlation) < MIN_CORRELATION:
        return {"direction": "mixed", "class": None, "part": None}
    direction = "up" if correlation > 0 else "down"
    return {"direction": direction, "class": outputs.name(output), "part": part or None}


def _value_effects(
    X: Matrix, own: Array, effects: Array, features: FeatureMap, outputs: _Outputs
) -> list[dict[str, Any]]:
    """For each of an input's flags or sites, or its term, the mean effect on its rows, if clear."""
    flags, found = own[np.isin(features.roles[own], [Role.FLAG, Role.TERM])], []
    names, masks = [features.parts[feature] for feature in flags], as_dense(X[:, flags]).T != 0
    if features.roles[own[0]] == Role.SITE:
        codes, inverse = np.unique(as_dense(X[:, own])[:, 0], return_inverse=True)
        names = [features.value_text(own, code[None]) for code in codes]
        masks = inverse == np.arange(len(codes))[:, None]
    for name, has_it in zip(names, masks, strict=True):
        if (count := np.count_nonzero(has_it)) < 2:
            continue
        output = outputs.choose(effects[:, has_it].mean(axis=1))
        mean, deviation = effects[output, has_it].mean(), effects[output, has_it].std(ddof=1)
        if abs(mean) > MIN_T_STATISTIC * deviation / np.sqrt(count):
            value = {"value": name, "effect": float(mean)}
            found.append(value | {"class": outputs.name(output), "rows": int(count)})
    return found


def _changes(sample: _Sample, features: FeatureMap, for_classes: bool) -> list[dict[str, Any]]:
    """The inputs whose effects differ between the two models, most changed first.

    Effects on scores are compared. A mere change of a class's share would move all others.
    """
    # Weight each class by its probability, so that a row's unlikely classes hardly count.
    weights = sample.predictions.mean(axis=0) if for_classes else 1.0

    def size(effects: Array) -> float:
        return float((weights * np.abs(effects)).sum())

    sizes = {name: (size(new), size(old)) for name, (new, old) in sample.score_effects.items()}
    largest = max(map(max, sizes.values()), default=0)
    total = max(np.sum(list(sizes.values()), axis=0)) if largest else 1
    changes: list[dict[str, Any]] = []
    for name, (new, old) in sample.score_effects.items():
        (new_size, old_size), change = sizes[name], size(new - old)
        if change <= MIN_CHANGE * max(sizes[name]) or max(sizes[name]) < MIN_EFFECT * largest:
            continue
        norms = np.sqrt((weights * new**2).sum() * (weights * old**2).sum())
        kind = "reshaped"
        if min(sizes[name]) > MIN_CHANGE * max(sizes[name]) and (
            (weights * new * old).sum() < REVERSED_COSINE * norms
        ):
            kind = "reversed"
        elif max(sizes[name]) > STRONGER_RATIO * min(sizes[name]):
            kind = "stronger" if new_size > old_size else "weaker"
        changes.append(
            {
                "column": features.column_name(name),
                "term": features.term(name),
                "kind": kind,
                "old": float(100 * old_size / total),
                "new": float(100 * new_size / total),
                "change": float(100 * change / total),
            }
        )
    return sorted(changes, key=lambda entry: -entry["change"])[:MAX_CHANGES]

"""A task's metrics: from its hidden labels if it has any, and else from validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kccadaml.arrays import Array, winners
from kccadaml.numerics.base.layout import Split
from kccadaml.numerics.selection.calibration import calibration_error, class_probabilities, log_loss
from kccadaml.numerics.selection.evidence import BASELINES, OURS, weigh_evidence
from kccadaml.pipeline.results import BaselineResult, GridResult

HIDDEN, VALIDATION = "hidden labels", "validation"


def hidden_rows(hidden: Array, split: Split) -> Array:
    return np.setdiff1d(np.flatnonzero(hidden >= 0), split.labels.rows)


def error(predicted: Array, truth: Array) -> Array:
    return np.asarray(100 * (predicted != truth).mean(axis=-1))


def score_task(
    splits: Sequence[Split],
    ours: GridResult,
    baselines: Sequence[BaselineResult],
    target_design: Array,
    hidden: Array,
) -> dict[str, Any]:
    records, cell_errors = [], []
    for number, (split, others) in enumerate(zip(splits, baselines, strict=True)):
        fitted = {OURS: ours.fitted[number], **others.fitted}
        choice = fitted[OURS].choice
        evidence = weigh_evidence(split, {name: own.choice for name, own in fitted.items()})
        if ours.predictions is None:
            cells = choice.error
            record = {"error": {name: evidence[name]["error"] for name in (OURS, *BASELINES)}}
        else:
            rows = hidden_rows(hidden, split)
            cells = error(ours.predictions[number][:, rows], hidden[rows])
            scores = {
                name: (own.weights @ target_design.T)[:, rows] for name, own in fitted.items()
            }
            textbook = {name: predicted[rows] for name, predicted in others.textbook.items()}
            record = _against_hidden(scores, textbook, hidden[rows])
        record["error"]["oracle"] = cells.min()
        cell = {"a": ours.grid.cell_a[choice.index], "lambda": ours.grid.cell_lam[choice.index]}
        records.append(
            {**cell, **record, "expected": evidence[OURS], "verdict": evidence["verdict"]}
        )
        cell_errors.append(cells)
    result = {
        "summary": _summary(records, VALIDATION if ours.predictions is None else HIDDEN),
        "splits": records,
        "a": ours.grid.a,
        "lambda": ours.grid.lam,
        "cell_error": np.mean(cell_errors, axis=0).reshape(len(ours.grid.lam), -1).tolist(),
    }
    return dict(_rounded(result))


def _against_hidden(
    scores: Mapping[str, Array], textbook: Mapping[str, Array], truth: Array
) -> dict[str, Any]:
    predicted = {**{name: winners(own) for name, own in scores.items()}, **textbook}
    p = {name: class_probabilities(scores[name]) for name in (OURS, "pooled")}
    return {
        "error": {name: float(error(own, truth)) for name, own in predicted.items()},
        "log_loss": {name: log_loss(own, truth) for name, own in p.items()},
        "calibration_error": {name: calibration_error(own, truth) for name, own in p.items()},
    }


def _summary(records: Sequence[dict[str, Any]], measured_on: str) -> dict[str, Any]:
    def by_method(key: str) -> dict[str, Array]:
        return {m: np.array([r[key][m] for r in records], float) for m in records[0].get(key, ())}

    errors = by_method("error")
    a, lam = Counter((record["a"], record["lambda"]) for record in records).most_common(1)[0][0]
    return {
        "measured_on": measured_on,
        **{name: values.mean() for name, values in errors.items()},
        "spread": {name: values.std(ddof=len(values) > 1) for name, values in errors.items()},
        "a": a,
        "lambda": lam,
        "expected": by_method("expected")["error"].mean(),
        **{
            measure: {name: values.mean() for name, values in by_method(measure).items()}
            for measure in ("log_loss", "calibration_error")
            if measure in records[0]
        },
    }


def _rounded(value: Any, key: str = "") -> Any:
    """Plain JSON that hides a CPU's last bits. NaN would break `dvc metrics diff --json`."""
    if isinstance(value, dict):
        return {name: _rounded(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item, key) for item in value]
    if not isinstance(value, float | np.floating):
        return value
    if key in ("a", "lambda"):
        return float(value)
    return None if np.isnan(value) else round(float(value), 3)

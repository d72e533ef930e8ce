"""The metrics of the model that a task ships, under its method, threshold and costs."""

from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.evidence.evidence import Estimate, Figure
from kccadaml.evidence.metrics import ScoredRows, by_class, metric_value, metrics_of
from kccadaml.model.conclusion import Conclusion, conclude
from kccadaml.model.evaluation import evaluate
from kccadaml.model.fit import Fitted
from kccadaml.model.later_rows import Request
from kccadaml.model.model import Model
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.pipeline.scoring import hidden_rows
from kccadaml.report.plots import held_out_rows
from kccadaml.report.verdict import Verdict

WIDTH_ROWS = 2000  # of the target, for the intervals' mean width

Figures = dict[str, Any]


def describe_shipped(fitted: Fitted, hidden: Array, test: Path | None) -> dict[str, Figures]:
    """The entries of a task's summary that depend on its `model` and its `test`."""
    entries = {"shipped": _shipped(fitted, hidden)}
    if test:
        entries["test"] = _on_test_file(fitted.model, test)
    if not fitted.fit.splits.has_hidden_labels:  # then the labels are all the user's own
        entries["advice"] = fitted.model.evidence["advice"]
    return entries


def _shipped(fitted: Fitted, hidden: Array) -> Figures:
    """The verdict is that of `fitted`, the exported model. Figures are means over the splits."""
    model, fit = fitted.model, fitted.fit
    evidence, classes = model.fit_evidence, model.classes
    if fit.splits.has_hidden_labels:
        others = range(1, fit.splits.n_repeats)
        conclusions = [fitted.conclusion]
        conclusions += [conclude(fit, n, classes, fitted.options, only_error=True) for n in others]
        each = [_on_hidden_rows(fitted, n, found, hidden) for n, found in enumerate(conclusions)]
        figures = {key: _mean([split[key] for split in each]) for key in each[0]}
    else:
        figures = _figures(model, evidence.shipped)
        figures |= _decisions(fitted.conclusion, *held_out_rows(fitted))
    if isinstance(rule := model.output_rule, PredictionInterval):
        X = fit.problem.X[fit.problem.layout.sample_of_target(WIDTH_ROWS)]
        low, high = rule.bounds(model.outputs_for_features(X))
        figures |= {"level": rule.level, "width": float(np.mean(high - low))}
    verdict = Verdict.of(evidence, model.schema)
    return {
        "method": evidence.method,
        "verdict": evidence.verdict,
        "use": verdict.use,
        "headline": verdict.headline,
        "reason": verdict.reason,
        "metric": evidence.metric,
        **figures,
    }


def _on_test_file(model: Model, path: Path) -> Figures:
    """The exported model on the task's fixed file, as `kccadaml evaluate` scores it."""
    found = evaluate(model, Request([path], [], None, model.schema.read_options))
    if found.is_guess:
        raise InputError(f"The test file {path} has no label that can judge the model. Add some.")
    chosen = found.metrics[model.fit_evidence.metric]
    return {
        "rows": found.rows,
        **({"training_rows": found.training_rows} if found.training_rows else {}),
        "verdict": found.verdict,
        **_figures(model, found),
        "low": chosen.low,
        "high": chosen.high,
        **({"coverage": found.coverage} if found.level else {}),
    }


def _flagged_class(model: Model) -> int | None:
    name = model.fit_evidence.flagged_class
    return model.classes.index(name) if model.classes and name is not None else None


def _figures(model: Model, measured: Estimate) -> Figures:
    values = {name: metric.value for name, metric in measured.metrics.items()}
    figures = {"value": values.get(model.fit_evidence.metric), **values}
    if (number := _flagged_class(model)) is not None and measured.classes:
        figures |= measured.classes[number].model_dump(include={"precision", "recall"})
    return figures


def _decisions(conclusion: Conclusion, scored: ScoredRows, weights: Array) -> Figures:
    """What the rule does: the share of the target that it flags, and the cost of its mistakes."""
    rule, evidence, figures = conclusion.output_rule, conclusion.evidence, Figures()
    if thresholds := evidence.thresholds:
        in_use = next(line for line in thresholds.table if line.in_use)
        figures |= in_use.model_dump(include={"threshold", "flagged"})
    if isinstance(rule, DecisionRule) and not evidence.threshold and len(weights):
        costs = np.r_[rule.costs, 1][scored.y]  # a class that the model never saw costs 1
        missed = scored.point_predictions != scored.y
        figures["cost"] = float(np.average(costs * missed, weights=weights))
    return figures


def _on_hidden_rows(fitted: Fitted, number: int, conclusion: Conclusion, hidden: Array) -> Figures:
    """One split's figures."""
    model, response = fitted.model, fitted.fit.problem.layout.response
    rows, truth = hidden_rows(fitted.fit, number, hidden)
    assert conclusion.shipped.target is not None
    predictions, weights = conclusion.shipped.target[:, rows], np.ones(len(rows))
    decided = conclusion.output_rule.point_predictions(predictions)
    scored = ScoredRows(predictions, decided, truth, model.positive_number)
    values = {
        name: Figure(value=metric_value(name, scored), low=None, high=None)
        for name in metrics_of(response)
    }
    classes = by_class(scored, weights) if model.classes else []
    measured = Estimate(error=None, low=None, high=None, metrics=values, classes=classes)
    return _figures(model, measured) | _decisions(conclusion, scored, weights)


def _mean(values: list[float | None]) -> float | None:
    """Over the splits in which a figure is defined."""
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None

"""A task's metrics: from its hidden labels if it has any, and else from validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.problem import ADAPTED, KCCA_DAML, OLD_MODEL
from kccadaml.core.responses import Response
from kccadaml.core.settings import OutputOptions
from kccadaml.evidence.metrics import ScoredRows, calibration_error, error_of, log_loss
from kccadaml.evidence.verdict import baselines_in
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES
from kccadaml.members.steps import Fit
from kccadaml.model.conclusion import Conclusion, conclude
from kccadaml.paper.textbook import TEXTBOOK

HIDDEN, VALIDATION = "hidden labels", "validation"


def score_task(fit: Fit, hidden: Array) -> dict[str, Any]:
    """`hidden` has each target row's label, or NaN. The likeliest class counts as predicted."""
    splits, grid = fit.splits, fit[SEARCHES][0].grid
    scored = [_score_split(fit, n, hidden) for n in range(splits.n_repeats)]
    records, cell_errors = zip(*scored, strict=True)
    return {
        "summary": _summary(records, HIDDEN if splits.has_hidden_labels else VALIDATION),
        "splits": records,
        "a": grid.a,
        "lambda": grid.lam,
        "cell_error": np.mean(cell_errors, axis=0).reshape(len(grid.lam), -1).tolist(),
    }


def hidden_rows(fit: Fit, number: int, hidden: Array) -> tuple[Array, Array]:
    """The target rows that one split is scored on, and their labels."""
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(hidden)), fit.splits[number].labels.rows)
    return rows, fit.problem.layout.response.cast_labels(hidden[rows])


def _score_split(fit: Fit, number: int, hidden: Array) -> tuple[dict[str, Any], Array]:
    """One split's record, and the error of each cell of the grid."""
    response, search = fit.problem.layout.response, fit[SEARCHES][number]
    classes = [""] * response.n_outputs if response.is_classification else None  # names are unused
    rows, truth = hidden_rows(fit, number, hidden)

    def errors(conclusion: Conclusion) -> dict[str, Any]:
        if not len(rows):
            return {name: conclusion.evidence.models[name].error for name in conclusion.candidates}
        on_hidden = _on_hidden_rows(conclusion, rows, truth, list(conclusion.candidates))
        return {name: error_of(response, scored) for name, scored in on_hidden.items()}

    paper = conclude(fit, number, classes, OutputOptions(method="kcca_daml"), only_error=True)
    combined = conclude(fit, number, classes, OutputOptions(), only_error=True)
    combined_errors = errors(combined)
    advice = combined.evidence.to_dict()["advice"]
    record = {
        "error": {ADAPTED: combined_errors[ADAPTED], **errors(paper)},
        **_expectation(paper),
        "adapted_baselines": {
            name: combined_errors[name] for name in baselines_in(combined_errors)
        },
        ADAPTED: _expectation(combined) | {"weights": combined.evidence.weights, "advice": advice},
    }
    # A number's expected RMSE depends on the model under test. Use the report page's figure.
    if OLD_MODEL in combined_errors:
        record["error"][OLD_MODEL] = combined_errors[OLD_MODEL]
    probabilistic = _on_hidden_rows(combined, rows, truth, [ADAPTED])
    probabilistic |= _on_hidden_rows(paper, rows, truth, [KCCA_DAML, OLD_MODEL, "pooled"])

    cell_errors = np.where(paper.evidence.rows, search.error, np.nan)  # it may be withheld
    if len(rows):
        assert search.cell_predictions is not None
        cell_errors = np.array([_error(response, p[rows], truth) for p in search.cell_predictions])
        for name, predicted in fit[TEXTBOOK][number].items():
            record["error"][name] = _error(response, predicted[rows], truth)
    if len(rows) and classes:
        shares = np.full(len(rows), 1 / len(rows))
        record["log_loss"] = {
            name: float(log_loss(scored, shares)) for name, scored in probabilistic.items()
        }
        record["calibration_error"] = {
            name: calibration_error(scored.predictions, truth)
            for name, scored in probabilistic.items()
        }
    record["error"]["oracle"] = cell_errors.min()
    cell = {"a": search.best_params["a"], "lambda": search.best_params["lam"]}
    return cell | record, cell_errors


def _on_hidden_rows(
    conclusion: Conclusion, rows: Array, truth: Array, names: Sequence[str]
) -> dict[str, ScoredRows]:
    result = {}
    for name in names:
        candidate = conclusion.candidates.get(name)
        if candidate and (on_target := candidate.target) is not None:
            predictions = on_target[:, rows]
            decided = conclusion.output_rule.point_predictions(predictions)
            result[name] = ScoredRows(predictions, decided, truth)
    return result


def _error(response: Response, decided: Array, truth: Array) -> float:
    no_probabilities = np.zeros((0, len(truth)))
    return error_of(response, ScoredRows(no_probabilities, decided, truth))


def _expectation(conclusion: Conclusion) -> dict[str, Any]:
    """What the labelled rows led the fit to expect."""
    evidence = conclusion.evidence
    return {
        "expected": evidence.shipped.model_dump(include={"error", "low", "high"}),
        "verdict": evidence.verdict,
        **{
            f"against_{name}": evidence.models[name].verdict
            for name in (OLD_MODEL, "source_only")
            if name in evidence.models
        },
    }


def _summary(records: Sequence[dict[str, Any]], measured_on: str) -> dict[str, Any]:
    def gathered(parts: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
        return {key: np.array([part[key] for part in parts], float) for key in parts[0]}

    def means(parts: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        return {key: values.mean() for key, values in gathered(parts).items()}

    errors = gathered([record["error"] for record in records])
    a, lam = Counter((record["a"], record["lambda"]) for record in records).most_common(1)[0][0]
    summary = {
        "measured_on": measured_on,
        **{name: values.mean() for name, values in errors.items()},
        "spread": {name: values.std(ddof=len(values) > 1) for name, values in errors.items()},
        "a": a,
        "lambda": lam,
        "expected": means([record["expected"] for record in records])["error"],
    }
    for key in ("log_loss", "calibration_error", "adapted_baselines"):
        if key in records[0]:
            summary[key] = means([record[key] for record in records])
    summary["adapted_expected"] = means([each[ADAPTED]["expected"] for each in records])["error"]
    return summary


def rounded(value: Any, key: str = "") -> Any:
    """Round, so that a CPU's last bits seldom show. NaN becomes None, or DVC would fail."""
    if isinstance(value, dict):
        return {name: rounded(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item, key) for item in value]
    if not isinstance(value, float | np.floating):
        return value
    if key in ("a", "lambda", "threshold"):
        return float(value)
    number = float(value)
    digits = 2 - int(np.floor(np.log10(abs(number)))) if 0 < abs(number) < 0.1 else 3
    return None if np.isnan(number) else round(number, min(digits, 12))

"""A task's metrics: from its hidden labels if it has any, and else from validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kccadaml.arrays import Array
from kccadaml.evidence.conclusion import Conclusion, conclude
from kccadaml.evidence.metrics import Judged, calibration_error, error_of, log_loss
from kccadaml.evidence.verdict import ADAPTED, BASELINES, KCCA_DAML
from kccadaml.fitting import Fit
from kccadaml.responses import Classes, Response
from kccadaml.settings import Shipping

HIDDEN, VALIDATION = "hidden labels", "validation"


def score_task(fit: Fit, hidden: Array, paper_only: bool) -> dict[str, Any]:
    """`hidden` has each target row's label, or NaN. A class is predicted where it is likeliest."""
    records, cell_errors = zip(
        *(_score_split(fit, n, hidden, paper_only) for n in range(len(fit["splits"].each))),
        strict=True,
    )
    cells = fit["grid"][0].cells
    result = {
        "summary": _summary(records, HIDDEN if fit["splits"].hide_labels else VALIDATION),
        "splits": records,
        "a": cells.a,
        "lambda": cells.lam,
        "cell_error": np.mean(cell_errors, axis=0).reshape(len(cells.lam), -1).tolist(),
    }
    return dict(_rounded(result))


def _score_split(
    fit: Fit, number: int, hidden: Array, paper_only: bool
) -> tuple[dict[str, Any], Array]:
    response, search = fit["geometry"].layout.response, fit["grid"][number]
    classes = [""] * response.n_outputs if isinstance(response, Classes) else None
    rows = np.setdiff1d(np.flatnonzero(~np.isnan(hidden)), fit["splits"].each[number].labels.rows)
    truth = response.labels(hidden[rows])

    def errors(found: Conclusion) -> dict[str, Any]:
        if not len(rows):
            return {name: found.evidence[name]["error"] for name in found.candidates}
        return {name: error_of(response, own) for name, own in _judged(found, rows, truth).items()}

    paper = conclude(fit, number, classes, Shipping(), paper_only=True)
    record = {"error": errors(paper), **_foretold(paper)}
    probable = _judged(paper, rows, truth, [KCCA_DAML, "pooled"])
    if not paper_only:
        combined = conclude(fit, number, classes, Shipping(), paper_only=False)
        own = errors(combined)
        record["error"] = {ADAPTED: own[ADAPTED], **record["error"]}
        record["adapted_baselines"] = {name: own[name] for name in BASELINES}
        record[ADAPTED] = _foretold(combined) | {"weights": combined.evidence["weights"]}
        probable = _judged(combined, rows, truth, [ADAPTED]) | probable
    cells = search.error
    if len(rows):
        cells = np.array([_error(response, own[rows], truth) for own in search.cell_predictions])
        for name, answers in fit["textbook"][number].items():
            record["error"][name] = _error(response, answers[rows], truth)
    if len(rows) and classes:
        shares = np.full(len(rows), 1 / len(rows))
        record["log_loss"] = {name: float(log_loss(own, shares)) for name, own in probable.items()}
        record["calibration_error"] = {
            name: calibration_error(own.predictions, truth) for name, own in probable.items()
        }
    record["error"]["oracle"] = cells.min()
    cell = {"a": search.cells.cell_a[search.cell], "lambda": search.cells.cell_lam[search.cell]}
    return cell | record, cells


def _judged(
    found: Conclusion, rows: Array, truth: Array, names: Sequence[str] = ()
) -> dict[str, Judged]:
    targets = {name: found.candidates[name].target for name in names or found.candidates}
    return {
        name: Judged(own[:, rows], found.answering.answers(own[:, rows]), truth)
        for name, own in targets.items()
        if own is not None
    }


def _error(response: Response, answers: Array, truth: Array) -> float:
    return error_of(response, Judged(np.zeros((0, len(truth))), answers, truth))


def _foretold(found: Conclusion) -> dict[str, Any]:
    evidence = found.evidence
    return {
        "expected": {key: evidence[evidence["method"]][key] for key in ("error", "low", "high")},
        "verdict": evidence["verdict"],
        "against_source_only": evidence["source_only"]["verdict"],
    }


def _summary(records: Sequence[dict[str, Any]], measured_on: str) -> dict[str, Any]:
    def gathered(parts: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
        return {key: np.array([own[key] for own in parts], float) for key in parts[0]}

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
    if ADAPTED in errors:
        summary["adapted_expected"] = means([own[ADAPTED]["expected"] for own in records])["error"]
    return summary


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
    number = float(value)
    digits = 2 - int(np.floor(np.log10(abs(number)))) if 0 < abs(number) < 0.1 else 3
    return None if np.isnan(number) else round(number, min(digits, 12))

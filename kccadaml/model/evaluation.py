"""Score a saved model on newly labelled rows, in memory that does not grow with them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kccadaml.arrays import Array
from kccadaml.columns.schema import Schema
from kccadaml.errors import InputError
from kccadaml.evidence.decisions import OutputRule
from kccadaml.evidence.estimates import adjusted_effective_rows, estimate, exact_interval
from kccadaml.evidence.intervals import PredictionInterval
from kccadaml.evidence.metrics import METRICS, ScoredRows
from kccadaml.problem import Labels
from kccadaml.responses import Classes, Number
from kccadaml.tables.categories import UNKNOWN, read_categories
from kccadaml.tables.table import Table

AS_EXPECTED, WORSE, BETTER = "as expected", "worse than expected", "better than expected"
MAX_KEPT_CELLS = 200_000  # of predictions; past this, only the error is of every row
MAX_UNSEEN_CLASSES = 100  # that are named
CHANCE_AUC, USEFUL_AUC = 0.5, 0.7


def evaluate(
    schema: Schema,
    output_rule: OutputRule,
    evidence: Mapping[str, Any],
    blocks: Iterable[tuple[Table, Array]],
    name: str,
) -> dict[str, Any]:
    """`blocks` are a file's rows, with the model's outputs for them. The result is plain JSON."""
    classes = schema.classes
    response = Classes(len(classes)) if classes else Number(0, 1)
    rng, most = np.random.default_rng(0), max(2000, MAX_KEPT_CELLS // response.n_outputs)
    sample, rows, loss, unseen = None, 0, 0.0, Counter[str]()
    for block, outputs in blocks:
        block.column(schema.label, "Add the true labels, or use `kccadaml predict`.")
        y = schema.known_labels(block)
        known = ~np.isnan(y)
        misses = (output_rule.answers(outputs) - y)[known]
        rows, loss = rows + len(misses), loss + float(np.sum(misses != 0 if classes else misses**2))
        if classes and len(new := np.flatnonzero(y == len(classes))):
            found = read_categories(block.take(new), schema.label)
            unseen.update(dict(zip(found.spellings, found.counts.tolist(), strict=True)))
            unseen = Counter(dict(unseen.most_common(MAX_UNSEEN_CLASSES)))
        # The rows with the lowest random keys are a uniform sample of all so far.
        more = np.vstack([outputs, y, _entities(schema, block), rng.random(len(y))])[:, known]
        sample = more if sample is None else np.hstack([sample, more])
        sample = sample[:, np.sort(np.argsort(sample[-1])[:most])]
    if sample is None or not rows:
        raise InputError(
            f"{name} has no label in column {schema.label!r}. Label some rows, "
            "or use `kccadaml predict`."
        )
    outputs, y, entities = sample[:-3], response.cast_labels(sample[-3]), sample[-2]
    grouped = bool((entities >= 0).any())
    labels = Labels(np.arange(len(y)), y, np.ones(len(y)), entities if grouped else None)
    positive = evidence["positive"]
    place = classes.index(positive) if classes and positive is not None else None
    judged = ScoredRows(outputs, output_rule.answers(outputs), y, place)
    result = estimate(response, {name: judged}, labels)[name]
    checks = {}
    if isinstance(output_rule, PredictionInterval):
        low, high = output_rule.bounds(outputs)
        inside = ((low <= y) & (y <= high)) * 1.0
        result["coverage"], count = (
            100 * float(inside.mean()),
            adjusted_effective_rows(inside, labels),
        )
        checks = _coverage_check(
            exact_interval(inside.mean() * count, count)[1], output_rule, evidence
        )
        result["level"], whole = output_rule.level, (loss / rows) ** 0.5
        factor = whole / result["error"] if result["error"] else 1.0
        result |= {"error": whole, "low": result["low"] * factor, "high": result["high"] * factor}
    else:
        count = adjusted_effective_rows((judged.answers != y) * 1.0, labels) if grouped else rows
        result["low"], result["high"] = exact_interval(loss / rows * count, count)
        result |= {"error": 100 * loss / rows, "positive": positive, "unseen_classes": dict(unseen)}
    next(iter(result["metrics"].values())).update(
        value=result["error"], low=result["low"], high=result["high"]
    )
    foretold = evidence[evidence["method"]]
    checks = _metric_checks(result["metrics"], foretold, evidence["metric"]) | checks
    verdicts = {check["verdict"] for check in checks.values()}
    return result | {
        "rows": rows,
        "entities": len(np.unique(entities)) if grouped else None,
        "expected": {key: foretold[key] for key in ("error", "low", "high")},
        "checks": checks,
        "verdict": next((v for v in (WORSE, BETTER, AS_EXPECTED) if v in verdicts), None),
    }


def _entities(schema: Schema, block: Table) -> Array:
    """A number for each row's entity that is alike in all blocks, or a negative one of its own."""
    alone = -1.0 - block.start - np.arange(len(block))
    if schema.group is None or schema.group not in block:
        return alone
    found = read_categories(block, schema.group)
    hashes = np.array([-1 if v in UNKNOWN else zlib.crc32(v.encode()) for v in found.values])
    return np.where(hashes[found.codes] < 0, alone, hashes[found.codes])


def _metric_checks(
    found: Mapping[str, Any], foretold: Mapping[str, Any], chosen: str
) -> dict[str, Any]:
    """Compare the error, the chosen metric, the loss and the AUC with what the fit expected."""
    error, checks = next(iter(found)), {}
    metrics = {error: {**foretold, "value": foretold["error"]}} | foretold.get("metrics", {})
    loss = "brier" if "brier" in metrics else "log_loss"
    for name in dict.fromkeys([error, chosen, loss, "auc"]):
        expected = {key: metrics.get(name, {}).get(key) for key in ("value", "low", "high")}
        if name in found and (verdict := _verdict(name, found[name], expected)):
            checks[name] = {"verdict": verdict, "expected": expected}
    return checks


def _coverage_check(
    highest: float, interval: PredictionInterval, evidence: Mapping[str, Any]
) -> dict[str, Any]:
    """Whether the intervals hold too few values, which one huge label in the fit cannot hide.

    Intervals that were calibrated on few rows or entities have a coverage that varies by chance.
    """
    count = evidence["sampling"]["entities"] or evidence["rows"]
    if not count:
        return {}
    low, high = exact_interval(interval.level * count, count)
    expected = {"value": 100 * interval.level, "low": low, "high": high}
    return {"coverage": {"verdict": WORSE if highest < low else AS_EXPECTED, "expected": expected}}


def _verdict(name: str, found: Mapping[str, Any], expected: Mapping[str, Any]) -> str | None:
    """By whether the two 95% intervals meet."""
    if found["value"] is None:
        return None
    low, high = (found["value"] if found[end] is None else found[end] for end in ("low", "high"))
    # With few labels of a rare class the fit's interval reaches down to chance, or there is none.
    expected_auc = USEFUL_AUC if expected["value"] is None else expected["value"]
    if name == "auc" and low <= CHANCE_AUC < expected_auc and high < expected_auc:
        return WORSE
    if expected["low"] is None:
        return None
    if expected["low"] <= high and low <= expected["high"]:
        return AS_EXPECTED
    return BETTER if (low > expected["high"]) == METRICS[name].higher_is_better else WORSE

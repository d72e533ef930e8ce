"""Score a saved model on newly labelled rows, in memory that does not grow with them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from pydantic import Field

from kccadaml.columns.schema import Schema
from kccadaml.core.arrays import Array
from kccadaml.core.bloom import N_GRIDS, ChanceMatches
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Labels
from kccadaml.core.records import Record
from kccadaml.core.responses import Classes, Number, Response
from kccadaml.evidence.estimates import adjusted_effective_rows, estimate, exact_interval
from kccadaml.evidence.evidence import Estimate, Evidence, Figure
from kccadaml.evidence.metrics import METRICS, ScoredRows
from kccadaml.io.table import Table
from kccadaml.model.predictions import PredictingModel
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.values.categories import MISSING_MARKERS, read_categories

AS_EXPECTED, WORSE, BETTER = "as expected", "worse than expected", "better than expected"
MAX_KEPT_CELLS = 200_000  # of predictions; past this, only the error is of every row
MAX_UNSEEN_CLASSES = 100  # that are named
CHANCE_AUC, USEFUL_AUC = 0.5, 0.7


class EvaluatedModel(PredictingModel, Protocol):
    @property
    def fit_evidence(self) -> Evidence: ...

    @property
    def chance_matches(self) -> ChanceMatches: ...


class Check(Record):
    verdict: str
    expected: Figure


class Evaluation(Estimate):
    """A model's figures on later rows, against what its fit expected."""

    rows: int = 0
    training_rows: int = 0  # that were left out
    entities: int | None = None
    expected: Estimate | None = None
    checks: dict[str, Check] = Field(default={})  # by metric, and "coverage"
    verdict: str | None = None  # type: ignore[assignment]
    # For classes.
    positive: str | None = None
    unseen_classes: dict[str, int] = Field(default={})
    # For a number's intervals.
    level: float | None = None
    coverage: float | None = None  # in percent


@dataclass(frozen=True)
class ScoredBlock:
    """Some of a file's rows."""

    table: Table
    outputs: Array
    matches: Array  # with the rows that the model learned from: see `SeenRows.matches`


@dataclass
class _Scan:
    """One pass over labelled rows: exact totals, and a uniform sample for the other metrics."""

    response: Response
    sample: Array  # a column for each row: its outputs, label, entity and a random key
    n_rows: int = 0
    total_loss: float = 0.0  # the number of mistakes, or the sum of squared errors
    unseen_classes: Counter[str] = field(default_factory=Counter)

    def add(self, rows: Array, losses: Array, new_classes: Mapping[str, int]) -> None:
        self.n_rows += len(losses)
        self.total_loss += float(losses.sum())
        self.unseen_classes.update(new_classes)
        self.unseen_classes = Counter(dict(self.unseen_classes.most_common(MAX_UNSEEN_CLASSES)))
        # Reservoir sampling: the rows with the lowest random keys are a uniform sample so far.
        rows, most = np.hstack([self.sample, rows]), MAX_KEPT_CELLS // self.response.n_outputs
        self.sample = rows[:, np.sort(np.argsort(rows[-1])[: max(2000, most)])]

    @property
    def outputs(self) -> Array:
        return self.sample[:-3]

    @property
    def labels(self) -> Labels:
        y, entities, _ = self.sample[-3:]
        groups = entities if (entities >= 0).any() else None
        return Labels(np.arange(len(y)), self.response.cast_labels(y), np.ones(len(y)), groups)


def response_of(schema: Schema) -> Response:
    """Regression targets are not rescaled."""
    return Classes(len(schema.classes)) if schema.classes else Number(0, 1)


def evaluate(model: EvaluatedModel, blocks: Iterable[ScoredBlock], name: str) -> Evaluation:
    """`name` is that of the blocks' file."""
    schema, output_rule, evidence = model.schema, model.output_rule, model.fit_evidence
    classes, positive, expected = schema.classes, evidence.positive, evidence.shipped
    scan, n_seen = _scan(model, blocks, name)
    scored = ScoredRows(
        scan.outputs,
        output_rule.point_predictions(scan.outputs),
        scan.labels.y,
        classes.index(positive) if classes and positive is not None else None,
    )
    result = Evaluation(**estimate(scan.response, {name: scored}, scan.labels)[name].to_dict())
    checks: dict[str, Check] = {}
    # The sample gave all metrics. The error is now replaced by that of every row.
    if isinstance(output_rule, PredictionInterval):
        coverage, checks = _coverage(scan, output_rule, evidence)
        (of_sample, low, high), rmse = result.interval, (scan.total_loss / scan.n_rows) ** 0.5
        factor = rmse / of_sample if of_sample else 1.0
        result = result.with_error(rmse, low * factor, high * factor)
        result = result.replace(coverage=coverage, level=output_rule.level)
    else:
        result = result.with_error(*_error_rate(scan, scored))
        result = result.replace(positive=positive, unseen_classes=dict(scan.unseen_classes))

    checks = _metric_checks(result.metrics, expected, evidence.metric) | checks
    verdicts, entities = {check.verdict for check in checks.values()}, scan.labels.groups
    return result.replace(
        rows=scan.n_rows,
        training_rows=n_seen,
        entities=None if entities is None else len(np.unique(entities)),
        expected=Estimate(error=expected.error, low=expected.low, high=expected.high),
        checks=checks,
        verdict=next((v for v in (WORSE, BETTER, AS_EXPECTED) if v in verdicts), None),
    )


def _scan(model: EvaluatedModel, blocks: Iterable[ScoredBlock], name: str) -> tuple[_Scan, int]:
    """The rows that count, and how many were left out because the model learned from them."""
    schema, classes, rng = model.schema, model.schema.classes, np.random.default_rng(0)
    group = schema.group or model.fit_evidence.sampling.found.get("group")
    # Only the whole file shows whether the rows that it knows are too many for chance.
    no_rows = np.zeros(((len(classes) if classes else 2) + 3, 0))
    scans = [_Scan(response_of(schema), no_rows) for _ in range(N_GRIDS + 1)]
    n_by_matches, of_all = np.zeros(len(scans)), scans[-1]
    for block in blocks:
        table, y = block.table, schema.known_labels(block.table)
        n_by_matches += np.bincount(block.matches, ~np.isnan(y), len(n_by_matches))
        residuals = model.output_rule.point_predictions(block.outputs) - y
        losses = residuals != 0 if classes else residuals**2
        rows = np.vstack([block.outputs, y, _entities(group, table), rng.random(len(y))])
        for most_matches, scan in enumerate(scans):
            counts, new_classes = ~np.isnan(y) & (block.matches <= most_matches), {}
            if classes and len(new := np.flatnonzero(counts & (y == len(classes)))):
                found = read_categories(table.take(new), schema.label)
                new_classes = dict(zip(found.spellings, found.counts.tolist(), strict=True))
            scan.add(rows[:, counts], losses[counts], new_classes)
    if not of_all.n_rows:
        # Only now, since JSON Lines may have the key in a late block. The last block has all keys.
        table.column(schema.label, "Add the true labels, or use `kccadaml predict`.")
        raise InputError(
            f"{name} has no label in column {schema.label!r}. Label some rows, "
            "or use `kccadaml predict`."
        )
    of_new = scans[model.chance_matches.most_matches(n_by_matches)]
    if not of_new.n_rows:
        raise InputError(
            f"The model has learned from every labelled row of {name}, so they cannot judge it. "
            "Give rows that were labelled since the fit."
        )
    if model.chance_matches.misses_copies(n_by_matches):
        raise InputError(
            f"{name} has rounded copies of rows that the model has learned from, and they cannot "
            "all be told from new rows. Give only rows that were labelled since the fit."
        )
    return of_new, of_all.n_rows - of_new.n_rows


def _error_rate(scan: _Scan, scored: ScoredRows) -> tuple[float, float, float]:
    count: float = scan.n_rows
    if scan.labels.groups is not None:
        is_wrong = (scored.point_predictions != scored.y).astype(float)
        count = adjusted_effective_rows(is_wrong, scan.labels)
    low, high = exact_interval(scan.total_loss / scan.n_rows * count, count)
    return 100 * scan.total_loss / scan.n_rows, low, high


def _entities(group: str | None, block: Table) -> Array:
    """Each row's entity as a hash, equal across blocks. A row with none gets a unique negative."""
    alone = -1.0 - block.start - np.arange(len(block))
    if group is None or group not in block:
        return alone
    found = read_categories(block, group)
    hashes = np.array(
        [-1 if v in MISSING_MARKERS else zlib.crc32(v.encode()) for v in found.values]
    )
    return np.where(hashes[found.codes] < 0, alone, hashes[found.codes])


def _metric_checks(found: Mapping[str, Figure], by_fit: Estimate, chosen: str) -> dict[str, Check]:
    """Compare the error, the chosen metric, the loss and the AUC with what the fit expected."""
    error, checks = next(iter(found)), {}
    metrics = {error: Figure(value=by_fit.error, low=by_fit.low, high=by_fit.high)} | by_fit.metrics
    loss = "brier" if "brier" in metrics else "log_loss"
    for name in dict.fromkeys([error, chosen, loss, "auc"]):
        expected = metrics.get(name, Figure(value=None, low=None, high=None))
        if name in found and (verdict := _verdict(name, found[name], expected)):
            checks[name] = Check(verdict=verdict, expected=expected)
    return checks


def _coverage(
    scan: _Scan, interval: PredictionInterval, evidence: Evidence
) -> tuple[float, dict[str, Check]]:
    """The percentage of labels inside their intervals, and a check of whether it is too low.

    One huge label in the fit widens the expected RMSE, but cannot hide a drift from this check.
    """
    lower, upper = interval.bounds(scan.outputs)
    inside = ((lower <= scan.labels.y) & (scan.labels.y <= upper)).astype(float)
    coverage, count = 100 * float(inside.mean()), adjusted_effective_rows(inside, scan.labels)
    n_calibration = evidence.sampling.entities or evidence.rows
    if not n_calibration:
        return coverage, {}
    # Intervals that were calibrated on few rows or entities have a coverage that varies by chance.
    low, high = exact_interval(interval.level * n_calibration, n_calibration)
    _, highest_plausible = exact_interval(inside.mean() * count, count)
    verdict = WORSE if highest_plausible < low else AS_EXPECTED
    expected = Figure(value=100 * interval.level, low=low, high=high)
    return coverage, {"coverage": Check(verdict=verdict, expected=expected)}


def _verdict(name: str, found: Figure, expected: Figure) -> str | None:
    """As expected if the two 95% intervals overlap, and else better or worse."""
    if found.value is None:
        return None
    low, high = (found.value if end is None else end for end in (found.low, found.high))
    # With few labels of a rare class the fit's interval reaches down to chance, or there is none.
    expected_auc = USEFUL_AUC if expected.value is None else expected.value
    if name == "auc" and low <= CHANCE_AUC < expected_auc and high < expected_auc:
        return WORSE
    if expected.low is None or expected.high is None:
        return None
    if expected.low <= high and low <= expected.high:
        return AS_EXPECTED
    return BETTER if (low > expected.high) == METRICS[name].higher_is_better else WORSE

"""The error, and the class shares or the mean, of each segment of some rows and of all together.

All, some or none of the rows have a label. `totals.py` does the sums, and this file says of what.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from kccadaml.core.arrays import Array, run_starts
from kccadaml.evidence.estimates import TAIL
from kccadaml.evidence.evidence import Figure, Segment
from kccadaml.evidence.totals import Amount, Count, SquaredErrors, Strata, Sums, Term, Total
from kccadaml.outputs.decisions import OutputRule
from kccadaml.outputs.intervals import PredictionInterval

# A typical offset: of a chance's logit, of the log of an RMSE, and of a mean in RMSEs.
LOGIT_OFFSET, RMSE_OFFSET, MEAN_OFFSET = 0.3, 0.2, 0.3
NOISE_SHARE = 0.5  # of a row's guessed squared error, that follows the width of its interval
# A row's side: it has no label, it has one, or it has one that `suggest` drew with a known chance.
UNLABELLED, LABELLED, DRAWN = SIDES = range(3)


@dataclass(frozen=True)
class Guesser:
    """What a model expects of each row's label, and of its own mistakes."""

    rule: OutputRule
    classes: Sequence[str] | None
    flagged_class: str | None
    rmse: float | None  # that the fit expected
    typical_noise: float | None  # the mean `noise_variance` of the rows that it was expected on
    level_doubt: float = 1.0  # multiplies the typical offset of a share or a mean
    error_doubt: float = 1.0  # and that of the error
    noise_share: float = NOISE_SHARE
    overconfidence: float = 0.0  # by how much a predicted class's probability is too high

    def terms(self, outputs: Array, y: Array) -> Iterator[tuple[str, Term]]:
        """The error comes first. `y` is NaN where unknown."""
        predicted, unknown = self.rule.point_predictions(outputs), 0 * y
        if isinstance(self.rule, PredictionInterval):
            variances, (low, high) = self._variances(self.rule, outputs), self.rule.bounds(outputs)
            yield (
                "error",
                SquaredErrors(variances, (predicted - y) ** 2, self.error_doubt * RMSE_OFFSET),
            )
            scale = self.level_doubt * MEAN_OFFSET * float(np.sqrt(variances.mean()))
            yield "mean", Amount(predicted, y, scale, variances)
            levels, inside = np.full(len(y), self.rule.level), (low <= y) & (y <= high)
            yield "covered", Count(levels, inside + unknown, LOGIT_OFFSET)
            return
        doubts = np.minimum(1 - outputs[predicted, np.arange(len(y))] + self.overconfidence, 1)
        yield "error", Count(doubts, (predicted != y) + unknown, self.error_doubt * LOGIT_OFFSET)
        for number, chances in enumerate(outputs):
            yield "share", Count(chances, (y == number) + unknown, self.level_doubt * LOGIT_OFFSET)
        if self.classes and len(self.classes) == 2:
            number = self.classes.index(self.flagged_class or self.classes[1])
            for name, rows in (("found", predicted == number), ("missed", predicted != number)):
                chances = np.where(rows, outputs[number], np.nan)
                yield name, Count(chances, (y == number) + unknown, LOGIT_OFFSET)

    def _variances(self, rule: PredictionInterval, outputs: Array) -> Array:
        noise = rule.noise_variance(outputs)
        if not self.rmse:
            return np.asarray(noise / (2 * ndtri((1 + rule.level) / 2)) ** 2 + 1e-100)
        relative = noise / self.typical_noise if self.typical_noise else np.ones(len(noise))
        return self.rmse**2 * (1 - self.noise_share + self.noise_share * relative)

    def sums(self, outputs: Array, y: Array, cells: Array, n_cells: int) -> Array:
        """(terms, 2, cells): the sum of the rows' values or else guesses, and their count."""
        found = []
        for _, term in self.terms(outputs, y):
            counts = ~np.isnan(term.guesses)
            values = np.where(np.isnan(y), term.guesses, term.values)[counts]
            found.append([np.bincount(cells[counts], each, n_cells) for each in (values, None)])
        return np.array(found, float)


@dataclass(frozen=True)
class SampledRows:
    """Within each side of each segment, a uniform sample."""

    outputs: Array
    y: Array
    segments: Array
    sides: Array
    weights: Array  # of each label as evidence, and 0 if it is none
    groups: Array | None
    sums: Array  # `Guesser.sums` of all rows, (terms, 2, segments, sides)
    # A mask of the segments whose LABELLED rows are no random sample of them.
    is_uneven: Array
    order: Array | None  # of the segments in time, if they are periods
    predicted_share: float | Array = 1.0  # of each segment's unlabelled rows, that gave their sums


@dataclass(frozen=True)
class SegmentFigures:
    """Each list has an entry for each segment, and last one for all rows."""

    figures: list[Segment]
    errors: Array  # draws of the error of further such rows, (segments + 1, draws)
    of_labels: Array  # the error of the labelled rows alone
    highest_coverage: Array  # that is plausible, in percent


@np.errstate(invalid="ignore", divide="ignore")  # a segment may have no row of some kind
def estimate_segments(guesser: Guesser, rows: SampledRows, of_new_rows: bool) -> SegmentFigures:
    """An error is that of these very rows, unless it is asked `of_new_rows` like them."""
    sizes = np.vstack([rows.sums[0, 1], rows.sums[0, 1].sum(axis=0)]).round()
    n_labels = np.bincount(rows.segments, rows.weights > 0, len(sizes))
    n_labels[-1] = n_labels.sum()
    columns: dict[str, Any] = {
        "rows": sizes[:, LABELLED:].sum(axis=1).astype(int).tolist(),
        "unlabelled": sizes[:, UNLABELLED].astype(int).tolist(),
        "is_guess": (n_labels == 0).tolist(),
    }
    totals, shares, coverage = {}, [], np.full((3, len(sizes)), 100.0)
    for name, total in _totals(guesser, rows):
        if name == "share":  # there may be very many, so their draws are not kept
            shares.append(_interval(100 * total.actual / total.n_rows))
        else:
            totals[name] = total

    def rate(actual: Array, expected: Array) -> Array:
        """Its interval holds both for these rows and for further ones."""
        (value, low, high), of_new = _interval(actual), _interval(expected)
        value = of_new[0] if of_new_rows else value
        return np.array([value, np.fmin(low, of_new[1]), np.fmax(high, of_new[2])])

    errors = [_as_error(guesser, each / totals["error"].n_rows) for each in totals["error"].both]
    columns |= dict(zip(("error", "low", "high"), rate(*errors).tolist(), strict=True))
    if guesser.classes:
        by_class = map(_figures, _adding_up(np.array(shares), rows.sums, sizes))
        pairs = zip(*by_class, strict=True)
        columns["shares"] = [dict(zip(guesser.classes, each, strict=True)) for each in pairs]
    else:
        columns["mean"] = _figures(_interval(totals["mean"].actual / totals["mean"].n_rows))
        coverage = rate(*(100 * each / totals["covered"].n_rows for each in totals["covered"].both))
        columns["coverage"] = [
            float(c) if n else None for c, n in zip(coverage[0], n_labels, strict=True)
        ]
    if "found" in totals:
        flagged, others = totals["found"], totals["missed"]
        columns["flagged"] = (100 * flagged.n_rows / totals["error"].n_rows)[:, 0].tolist()
        for name, draws in _error_rates(flagged, others).items():
            columns[name] = _figures(np.where(np.isnan(draws[0][:, 0]), np.nan, rate(*draws)))
    lines = zip(*columns.values(), strict=True)
    figures = [Segment(**dict(zip(columns, line, strict=True))) for line in lines]
    losses = np.nan_to_num(next(guesser.terms(rows.outputs, rows.y))[1].values) * rows.weights
    sums = [np.bincount(rows.segments, each, len(sizes) - 1) for each in (losses, rows.weights)]
    of_labels = np.divide(*(np.r_[each, each.sum()] for each in sums))
    return SegmentFigures(figures, errors[1][:, 1:], _as_error(guesser, of_labels), coverage[2])


def error_draws(guesser: Guesser, rows: SampledRows) -> Array:
    """Of further such rows, (segments + 1, 1 + draws): the best estimate, and then draws."""
    _, total = next(_totals(guesser, rows))
    return _as_error(guesser, total.expected / total.n_rows)


def _as_error(guesser: Guesser, loss: Array) -> Array:
    return 100 * loss if guesser.classes else np.sqrt(loss)


def _error_rates(flagged: Total, others: Total) -> dict[str, list[Array]]:
    """Of these rows and of further ones, from the positives among the flagged and the others."""
    counts = flagged.n_rows + 0.5, others.n_rows + 0.5
    shares = np.random.default_rng(0).beta(*counts, flagged.expected.shape)
    shares[:, :1] = flagged.n_rows / (flagged.n_rows + others.n_rows)
    precision, omitted = (
        np.nan_to_num(each.expected / each.n_rows, nan=0.5) for each in (flagged, others)
    )
    tables = (
        (flagged.actual, flagged.n_rows, others.actual, others.n_rows),
        (shares * precision, shares, (1 - shares) * omitted, 1 - shares),
    )
    return {
        "false_positive_rate": [
            100 * (n - hit) / (n - hit + m - lost) for hit, n, lost, m in tables
        ],
        "false_negative_rate": [100 * lost / (hit + lost) for hit, _, lost, _ in tables],
    }


def _totals(guesser: Guesser, rows: SampledRows) -> Iterator[tuple[str, Total]]:
    """Each term's, in each segment and last in all."""
    n_segments, uneven = len(rows.is_uneven), np.flatnonzero(rows.is_uneven)
    # Labelled rows that are unlike the rest of their segment are a stratum of their own.
    of_cells = np.repeat(np.arange(n_segments)[:, None], len(SIDES), axis=1)
    of_cells[uneven, LABELLED] = n_segments + np.arange(len(uneven))
    count, rng = n_segments + len(uneven), np.random.default_rng(0)
    order = None
    if rows.order is not None:  # labels come late, so a period's labelled stratum is the earlier
        in_time = of_cells[rows.order][:, [LABELLED, UNLABELLED]].ravel()
        order = in_time[run_starts(in_time)]
    strata = Strata(count, of_cells[rows.segments, rows.sides], rows.weights, rows.groups, order)

    def by_segment(values: Array) -> Array:
        summed = values[:n_segments].copy()
        summed[uneven] += values[n_segments:]
        return np.vstack([summed, summed.sum(axis=0)])

    for (name, term), sums in zip(guesser.terms(rows.outputs, rows.y), rows.sums, strict=True):
        labelled = of_cells[:, LABELLED:].ravel()
        known, n_known = (np.bincount(labelled, each.ravel(), count) for each in sums[..., 1:])
        of_rest = *sums[..., UNLABELLED], sums[1, :, UNLABELLED] * rows.predicted_share
        rest = (np.pad(each, (0, len(uneven))) for each in of_rest)
        total = term.total(strata, Sums(known, n_known, *rest), rng)
        yield name, Total(*map(by_segment, (total.actual, total.expected, total.n_rows)))


def _interval(draws: Array) -> Array:
    """The value, the low end and the high end, (3, segments)."""
    value, ordered = draws[:, 0], np.sort(draws[:, 1:], axis=1)
    last = np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0)  # a ratio may be undefined in some
    places = np.c_[np.floor(TAIL * last), np.ceil((1 - TAIL) * last)].astype(int)
    low, high = np.take_along_axis(ordered, places, axis=1).T
    return np.array([value, np.fmin(low, value), np.fmax(high, value)])


def _adding_up(shares: Array, sums: Array, sizes: Array) -> Array:
    """Classes are estimated one by one, so their unlabelled rows are scaled to the right number."""
    known = sums[1 : 1 + len(shares), 0, :, LABELLED:].sum(axis=2)
    known = 100 * np.c_[known, known.sum(axis=1)] / sizes.sum(axis=1)
    guessed, wanted = shares[:, 0] - known, 100 * sizes[:, UNLABELLED] / sizes.sum(axis=1)
    values = known + guessed * wanted / np.maximum(guessed.sum(axis=0), 1e-9)
    ends = np.minimum(shares[:, 1], values), np.maximum(shares[:, 2], values)
    return np.stack([values, *ends], axis=1)


def _figures(intervals: Array) -> list[Figure]:
    lines = (line if np.isfinite(line[0]) else [None] * 3 for line in intervals.T.tolist())
    return [Figure(value=value, low=low, high=high) for value, low, high in lines]

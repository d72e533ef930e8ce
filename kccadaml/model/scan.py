"""One pass over later rows, in memory that does not grow with them: exact sums, and samples.

Rows are kept by cell: their segment, their side, and how often they match a training row. Only the
whole file shows whether those matches are too many for chance.
"""

import logging
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.bloom import N_GRIDS
from kccadaml.core.draws import Draws, inverse_chance_weights
from kccadaml.core.errors import InputError
from kccadaml.core.reservoir import Reservoir
from kccadaml.evidence.by_segment import DRAWN, LABELLED, SIDES, UNLABELLED, SampledRows
from kccadaml.io.table import Table, listed, normalise_text
from kccadaml.model.column_changes import WatchedRows
from kccadaml.model.column_samples import ColumnSamples
from kccadaml.model.later_rows import EvaluatedModel, Request, ScoredBlock, file_names
from kccadaml.task.sampling import MIN_ROWS, is_one_stretch
from kccadaml.task.segmenting import Segments
from kccadaml.values.categories import MISSING_MARKERS, read_categories

# Limits on the samples of predictions.
MAX_KEPT_CELLS, MIN_KEPT_ROWS, MAX_UNLABELLED_ROWS = 200_000, 2000, 50_000
MAX_UNSEEN_CLASSES = 100  # that are named
ONE_CLASS_CHANCE = 0.001  # below this, labels that are all of one class were picked for it
CELL_SHAPE = len(SIDES), N_GRIDS + 1  # within a segment

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LaterRows:
    """What a scan has kept, without any training rows."""

    rows: SampledRows
    copies: Array  # how many rows of the files each sampled one stands for
    n_seen: int
    unseen_classes: dict[str, int]
    watched: list[WatchedRows | None]  # each segment's, and last all rows'
    watched_files: dict[str, WatchedRows | None]  # where the segments are neither files nor periods
    # "uneven" if no random label stands for most unlabelled rows; "one class" if picked for that.
    labels_drawn: str | None
    labels_follow_predictions: bool  # as those of a review queue do


class Scan:
    def __init__(self, model: EvaluatedModel, segments: Segments, has_several_files: bool) -> None:
        """Segments that have no header are the files."""
        self.model, self.segments, self.n_rows = model, segments, 0
        self.watches_files = has_several_files and bool(segments.header)
        self.rng, self.sums = np.random.default_rng(0), np.zeros((1, 1, 0))
        self.unseen = [Counter[str]() for _ in range(N_GRIDS + 1)]  # by the most matches
        most = max(MIN_KEPT_ROWS, MAX_KEPT_CELLS // len(model.schema.classes or [0]))
        self.labelled, self.unlabelled = Reservoir(most), Reservoir(min(most, MAX_UNLABELLED_ROWS))
        # A feed breaks for a whole file, which other segments would dilute.
        self.columns, self.columns_by_file = ColumnSamples(), dict[str, ColumnSamples]()

    def add(self, block: ScoredBlock) -> None:
        model, rows, table = self.model, block.rows, block.rows.table
        y, draws, keys = rows.y, Draws.from_marks(rows.marks), self.rng.random(len(table))
        if not self.segments.header:
            segments = np.full(len(y), self.segments.number(rows.file, rows.file, table))
        else:
            segments = self.segments.of_rows(table)
        known, matches = ~np.isnan(y), np.where(np.isnan(y), 0, block.matches)
        sides = np.where(known, np.where(draws.is_drawn, DRAWN, LABELLED), UNLABELLED)
        shape = len(self.segments.names), *CELL_SHAPE
        cells = np.ravel_multi_index((segments, sides, matches), shape)
        sums = model.guesser.sums(block.outputs, y, cells, int(np.prod(shape)))
        sums[..., : self.sums.shape[-1]] += self.sums
        self.sums = sums
        for most_matches, counts in enumerate(self.unseen):
            counts.update(rows.new_classes[(rows.new_classes != "") & (matches <= most_matches)])
            self.unseen[most_matches] = Counter(dict(counts.most_common(MAX_UNSEEN_CLASSES)))

        entities = self._entities(table)
        values = np.vstack([y, entities, *vars(draws).values(), block.outputs]).T
        self.labelled.add(keys[known], cells[known], values[known])
        self.unlabelled.add(keys[~known], cells[~known], values[~known])
        self.columns.add(block, keys, cells, entities, self.n_rows)
        if self.watches_files and not self.segments.are_periods:
            of_file = self.columns_by_file.setdefault(rows.file, ColumnSamples())
            of_file.add(block, keys, cells % np.prod(CELL_SHAPE), entities, self.n_rows)
        self.n_rows += len(y)

    def _entities(self, table: Table) -> Array:
        """Each row's entity as a hash, equal across blocks; or else a unique negative."""
        group = self.model.schema.group or self.model.fit_evidence.sampling.found.get("group")
        alone = -1.0 - self.n_rows - np.arange(len(table))
        if group is None or group not in table:
            return alone
        found = read_categories(table, group)
        hashes = np.array(
            [-1 if v in MISSING_MARKERS else zlib.crc32(v.encode()) for v in found.values]
        )
        return np.where(hashes[found.codes] < 0, alone, hashes[found.codes])

    def finish(self, name: str) -> LaterRows:
        sums = self.sums.reshape(*self.sums.shape[:2], -1, *CELL_SHAPE)
        sizes, n_matches = sums[0, 1], self._most_matches(sums[0, 1], name) + 1
        cells = np.arange(sizes.size).reshape(sizes.shape)[..., :n_matches]
        samples = self.labelled, self.unlabelled
        of_rows, values = (
            np.concatenate([s.cells for s in samples]),
            np.vstack([s.values for s in samples]),
        )
        copies = (sizes.ravel() / np.maximum(np.bincount(of_rows, minlength=sizes.size), 1))[
            of_rows
        ]
        is_new = np.isin(of_rows, cells)
        (y, entities, *rest), copies = values[is_new].T, copies[is_new]
        segments, sides, _ = np.unravel_index(of_rows[is_new], sizes.shape)
        draws, outputs = Draws(*rest[:5]), np.array(rest[5:])

        counts, unseen = sizes[..., :n_matches].sum(axis=2), self.unseen[n_matches - 1]
        if len(unseen) > 1 and unseen.total() >= counts[:, LABELLED:].sum():
            raise InputError(
                f"The labels of {name} are {listed(list(unseen), 5)}, and the model's classes are "
                f"{listed(self.model.schema.classes or (), 5)}. Name the classes alike."
            )
        is_uneven = np.array(list(map(self.columns.labels_are_uneven, cells)))
        weights = copies * (sides != UNLABELLED)
        for segment in np.unique(segments[sides == DRAWN]):
            own = (segments == segment) & (sides >= (DRAWN if is_uneven[segment] else LABELLED))
            # A file of only the drawn rows stands for those that they were drawn from.
            n_rows = max(counts[segment].sum(), np.nanmax(draws.pool_size[own]) * (len(sizes) == 1))
            if n_rows > counts[segment, LABELLED:].sum():
                weights[own] *= inverse_chance_weights(draws[own], int(n_rows))
        are_picked = self._are_of_one_class(y[sides == LABELLED], outputs[:, sides == UNLABELLED])
        weights *= ~(are_picked & (sides == LABELLED))
        n_unlabelled = counts[:, UNLABELLED]
        is_mostly_uneven = (
            n_unlabelled @ (is_uneven & (counts[:, DRAWN] == 0)) > n_unlabelled.sum() / 2
        )
        groups = entities if (entities >= 0).any() else None
        order = np.array(self.segments.order) if self.segments.are_periods else None
        summed = sums[..., :n_matches].sum(axis=4)
        return LaterRows(
            SampledRows(outputs, y, segments, sides, weights, groups, summed, is_uneven, order),
            copies,
            round(sizes[..., n_matches:].sum()),
            dict(unseen),
            self._watched(cells, counts.sum(axis=1)),
            {file: each.watched(cells[0]) for file, each in self.columns_by_file.items()},
            "one class" if are_picked else "uneven" if is_mostly_uneven else None,
            bool(is_mostly_uneven) and _follow_predictions(outputs, sides),
        )

    def _most_matches(self, sizes: Array, name: str) -> int:
        n_by_matches, chance = sizes[:, LABELLED:].sum(axis=(0, 1)), self.model.chance_matches
        if not n_by_matches.any():
            return N_GRIDS
        if not sizes[..., : (most := chance.most_matches(n_by_matches)) + 1].any():
            raise InputError(
                f"The model has learned from every labelled row of {name}, so they cannot judge "
                "it. Give rows that were labelled since the fit."
            )
        if n_by_matches[: most + 1].any() and chance.misses_copies(n_by_matches):
            raise InputError(
                f"{name} has rounded copies of rows that the model has learned from, and they "
                "cannot all be told from new rows. Give only rows that were labelled since the fit."
            )
        return most

    def _are_of_one_class(self, y: Array, unlabelled: Array) -> bool:
        """As when cancellations are known at once, and the other bookings only after the stay."""
        if not (self.model.schema.classes and unlabelled.size) or len(y) < MIN_ROWS or np.ptp(y):
            return False
        share = unlabelled[int(y[0])].mean() if y[0] < len(unlabelled) else 1
        return bool(share ** len(y) < ONE_CLASS_CHANCE ** (1 if share < 0.5 else 2))

    def _watched(self, cells: Array, sizes: Array) -> list[WatchedRows | None]:
        whole = self.columns.watched(cells)
        each = [self.columns.watched(cells[[n]]) for n in range(len(cells) * (len(cells) > 1))]
        if whole and self.segments.header and not self.segments.are_periods:
            pairs = zip(each, sizes / sizes.sum(), strict=False)
            each = [rows and replace(rows, within=(whole.sample, share)) for rows, share in pairs]
        return [*(each or [whole]), whole]


def _follow_predictions(outputs: Array, sides: Array) -> bool:
    signs = outputs[0], outputs.max(axis=0)
    return any(is_one_stretch(values, sides != UNLABELLED) for values in signs)


def scan_blocks(
    model: EvaluatedModel, blocks: Iterable[ScoredBlock], asked: Request
) -> tuple[LaterRows, Segments]:
    """With no column to go `by`, the segments are the fit's if the rows have that, or the files."""
    scan, by, name = None, asked.by, listed(file_names(asked.files))
    for block in blocks:
        if scan is None:
            table, fitted = block.rows.table, model.schema.by
            header = by or (fitted if fitted and fitted in table else "")
            header = table.headers.get(normalise_text(header), header)
            if (group := model.schema.group) and group not in table:
                log.warning(
                    "%s has no column %r, so its rows count as unrelated, and the intervals may "
                    "be too narrow.",
                    *(name, group),
                )
            scan = Scan(model, Segments.by(header, model.schema.columns), len(asked.files) > 1)
        scan.add(block)
    assert scan
    return scan.finish(name), scan.segments

"""The one builder of a `Task`, for the command line, `adapt`, the estimators and the stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.columns.schema import RowNames
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.problem import Problem, Splits
from kccadaml.core.settings import FOLDS
from kccadaml.task.domains import DataDescription, Domains
from kccadaml.task.folds import Folds
from kccadaml.task.site_splits import holding_out_sites
from kccadaml.task.splitting import describe_split, make_checked_split, without_source_copies


@dataclass(frozen=True)
class Task:
    """All that a fit starts from. The members get only the first two fields.

    Target labels are in the splits alone, so steps that need none are cached apart from them.
    """

    problem: Problem
    splits: Splits
    data: DataDescription
    row_names: RowNames  # of the target's file
    positions: Array  # of the target's rows as they were given, among the problem's target rows

    @property
    def target_features(self) -> Matrix:
        """Of the target's file, in its order."""
        rows = self.positions[: len(self.row_names.ids)]
        return self.problem.X[self.problem.layout.n_source + rows]


def build_task(
    domains: Domains, folds: Folds = FOLDS, seed: int = 0, visible: Sequence[Array] = ()
) -> Task:
    """Put the rows in order, make the folds, and guard both against leaks.

    There is one split with all labels; or in a benchmark, one for each mask of `visible` labels.
    """
    if not visible:
        domains = without_source_copies(domains)
    raw_y, domains = domains.y, domains.for_training()
    if visible:  # they were drawn at random, so they need no check, and must not decide the order
        ordered = domains.with_labels(domains.domain >= 0).ordered(seed)
        items = [
            describe_split(domains.with_labels(mask), ordered, np.where(mask, raw_y, np.nan), folds)
            for mask in visible
        ]
    else:
        ordered, split = make_checked_split(domains, raw_y, folds, seed)
        items = [split]
    problem, splits = ordered.problem, Splits(items, has_hidden_labels=bool(visible))
    if problem.old:
        from kccadaml.task.memorising import guard_against_memorising  # slow to import

        problem, splits = guard_against_memorising(problem, splits)
    if problem.site:
        sites = problem.site.codes(problem.X[problem.layout.target])
        items = [*splits, *(holding_out_sites(split, sites, FOLDS) for split in splits)]
        splits = replace(splits, items=items, has_sites=True)
    positions = np.argsort(ordered.target_order)
    return Task(problem, splits, domains.description, domains.row_names, positions)

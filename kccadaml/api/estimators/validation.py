"""Turn `groups`, `times`, `suggested` and `cv` from Python into what a fit's folds need."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from kccadaml.api.estimators.inputs import Stacked, as_column
from kccadaml.api.estimators.selection import TargetKFold
from kccadaml.core.arrays import Array
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
from kccadaml.io.table import shorten
from kccadaml.task.domains import Domains
from kccadaml.task.folds import Folds
from kccadaml.task.further_labels import read_marks
from kccadaml.task.row_context import read_groups, read_times


def with_context(
    domains: Domains, rows: Array, count: int, groups: Any, times: Any, suggested: Any
) -> Domains:
    """Add those arguments that are arrays. `rows` has each domain row's number in X."""
    context, labelled = domains.context, (domains.domain < 0) & ~np.isnan(domains.y)
    if groups is not None and not isinstance(groups, str):
        table = as_column(groups, "groups", count).take(rows)
        context = replace(context, groups=read_groups([table], "groups", labelled))
    if times is not None and not isinstance(times, str):
        table = as_column(times, "times", count).take(rows)
        context = replace(context, times=read_times([table], "times", labelled))
    if suggested is not None:
        table = as_column(suggested, "suggested", count, header=SUGGESTED).take(rows)
        domains = replace(domains, marks=read_marks(table))
    return replace(domains, context=context)


def read_folds(cv: Any, stacked: Stacked, domains: Domains, rows: Array) -> Folds:
    """A splitter gets the labelled target rows, in order of time or else in X's order."""
    if isinstance(cv, int | np.integer) and cv >= 2:
        return int(cv)
    domain_row = np.full(stacked.count, -1)  # for each row of X, its index in `domains`
    domain_row[rows] = np.arange(len(rows))
    if isinstance(cv, str) or not hasattr(cv, "split"):
        return _renumbered_splits(cv, domain_row)
    if isinstance(cv, PredefinedSplit):  # it numbers all of X's rows
        return _renumbered_splits(cv.split(), domain_row)
    labelled = np.flatnonzero((domains.domain < 0) & ~np.isnan(domains.y))
    times, groups = domains.context.times, domains.context.groups
    labelled = labelled[np.argsort(rows[labelled])]
    if times is not None:
        labelled = labelled[np.argsort(times[labelled], kind="stable")]
    if not len(labelled):
        return []
    if isinstance(cv, TargetKFold):
        cv = TargetKFold(cv.n_splits, sample_domain=-1, random_state=cv.random_state)
    y = domains.y[labelled] if stacked.classes is None else domains.y[labelled].astype(int)
    extra = {} if groups is None else {"groups": groups[labelled]}
    try:
        pairs = list(cv.split(domains.X[labelled], y, **extra))
    except ValueError as error:
        raise InputError(
            f"cv cannot split the {len(labelled):,} labelled target rows: {error} "
            "Change cv, or give it what it needs, such as groups=."
        ) from None
    return _renumbered_splits(pairs, labelled)


def _renumbered_splits(pairs: Any, domain_row: Array) -> list[tuple[Array, Array]]:
    """A pair with None for its training rows trains on all others."""
    try:
        return [
            (
                domain_row if train is None else domain_row[np.asarray(train, int)],
                domain_row[np.asarray(test, int)],
            )
            for train, test in pairs
        ]
    except (TypeError, ValueError, IndexError):
        raise InputError(
            f"cv cannot be {shorten(repr(pairs))}. Give a number of folds from 2, a scikit-learn "
            "splitter, or a list of (train, test) row numbers of X."
        ) from None

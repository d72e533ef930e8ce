"""Make a split of the domains' labelled target rows, and record how they were drawn."""

from dataclasses import replace
from typing import Any

import numpy as np

from kccadaml.arrays import Array, spread
from kccadaml.columns.domains import Domains
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.sampling import ENTITIES, Compared, find_differences, find_early_labels
from kccadaml.folds import Folds, make_split
from kccadaml.problem import Arranged, Split

# These bound the time of the sampling check.
MOST_LABELLED, FEWEST_UNLABELLED, UNLABELLED_A_LABEL = 2000, 2000, 10
MOST_MATRIX_COLUMNS = 100  # that are tested one by one; the neighbours' test sees them all


def split_domains(
    domains: Domains, arranged: Arranged, y_as_given: Array, folds: Folds, check: bool = True
) -> Split:
    """`domains.y` has the labels for training. Without `check`, they are known to be random."""
    split = make_split(arranged, domains.y, domains.weights, domains.suggested, folds, y_as_given)
    layout, held_out = arranged.problem.layout, split.validation.labels
    sampling: dict[str, Any] = {"entities": None, "in_source": 0, "extrapolation": None}
    if arranged.groups is not None:
        entities = np.unique(arranged.groups[held_out.rows])
        shared = np.isin(entities, np.asarray(layout.source_groups))
        sampling |= {"entities": len(entities), "in_source": int(shared.sum())}
    unlabelled = np.flatnonzero(np.isnan(domains.y[arranged.target_order]))
    if arranged.times is not None:
        sampling["extrapolation"] = _extrapolation(split, arranged.times, unlabelled)
    check &= arranged.times is not None or _trains_on_all_other_folds(split)
    differences = _differences(domains, arranged, split, unlabelled) if check else []
    return replace(split, sampling=sampling | {"differences": differences})


def _differences(
    domains: Domains, arranged: Arranged, split: Split, unlabelled: Array
) -> list[dict[str, str | None]]:
    """How the labelled rows differ from the rest, beyond what the stated group or time allows."""
    groups, times = arranged.groups, arranged.times
    random = split.labels.rows[~domains.suggested[arranged.target_order[split.labels.rows]]]
    if not len(random) or (groups is not None and times is not None):
        return []
    if times is not None:  # look for whole entities within the labelled period
        start, end = np.fmin.reduce(times[random]), np.fmax.reduce(times[random])
        within = unlabelled[(start < times[unlabelled]) & (times[unlabelled] < end)]
        rows, compared = _compared(domains, arranged, random, within)
        found = find_differences(replace(compared, dates={**compared.dates, "": times[rows]}))
        stated = ("", domains.schema.time)
        return [f for f in found if f["kind"] == ENTITIES and f["column"] not in stated]
    if groups is None:
        return find_differences(_compared(domains, arranged, random, unlabelled)[1])
    # Entities were drawn, so one row stands for each.
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    drawn, others = (np.isin(groups[firsts], groups[r]) for r in (random, split.labels.rows))
    between = find_differences(_compared(domains, arranged, firsts[drawn], firsts[~others])[1])
    # An entity may also have labels on its first rows alone.
    partly = np.intersect1d(groups[random], groups[unlabelled])
    rows, compared = _compared(
        domains, arranged, *(side[np.isin(groups[side], partly)] for side in (random, unlabelled))
    )
    return between or find_early_labels(compared, groups[rows])


def _trains_on_all_other_folds(split: Split) -> bool:
    """If not, the user's own splitter has set rows apart, as TimeSeriesSplit does."""
    validation = split.validation
    return bool((validation.seen == Split.plain(validation.labels, validation.fold).seen).all())


def _extrapolation(split: Split, times: Array, unlabelled: Array) -> float:
    """How many times further the unlabelled rows lie from the labels than held-out rows did."""
    labelled, later = times[split.labels.rows], times[unlabelled]
    leads = [
        labelled[split.fold == number].mean() - labelled[seen].mean()
        for number, seen in enumerate(split.seen[:-1])
        if seen.any() and not np.isnan(labelled[seen | (split.fold == number)]).any()
    ]
    if not leads or np.isnan(later).all() or np.mean(leads) <= 0:
        return 1.0
    # A root mean square, since a drift's share of the squared error grows with the square.
    ahead = np.sqrt(np.nanmean(np.maximum(later - np.nanmean(labelled), 0) ** 2))
    return max(1.0, float(ahead / np.mean(leads)))


def _compared(
    domains: Domains, arranged: Arranged, labelled: Array, unlabelled: Array
) -> tuple[Array, Compared]:
    """A sample of each side: its target rows, and what the check may look at."""
    problem, schema, context = arranged.problem, domains.schema, domains.context
    features = _number_features(domains)
    labelled = labelled[spread(len(labelled), MOST_LABELLED)]
    most = max(FEWEST_UNLABELLED, UNLABELLED_A_LABEL * len(labelled))
    rows = np.r_[labelled, unlabelled[spread(len(unlabelled), most)]]
    X, given = problem.X[problem.layout.n_source + rows], arranged.target_order[rows]
    columns = X[:, list(features.values())]
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    return rows, Compared(
        np.arange(len(rows)) < len(labelled),
        X,
        dict(zip(features, columns.T, strict=True)),
        {name: values[given] for name, values in context.dates.items()},
        {name: codes[given] for name, codes in context.categories.items() if name != schema.group},
    )


def _number_features(domains: Domains) -> dict[str, int]:
    """Each column of numbers, and its place among the features."""
    schema = domains.schema
    if schema.matrix:
        names = schema.names if isinstance(domains.X, np.ndarray) else []
        return {names[place]: place for place in spread(len(names), MOST_MATRIX_COLUMNS).tolist()}
    starts = np.cumsum([0, *schema.widths]).tolist()
    return {
        column.name: start
        for column, start in zip(schema.columns, starts, strict=False)
        if isinstance(column, NumberColumn)
    }

"""Split the labelled target rows so that validation holds for the unlabelled ones.

Where the sampling check finds that whole entities or one stretch of time were labelled, the folds
follow that column, as if the user had stated it. Where nothing explains a difference, the split
says that its figures must be withheld.
"""

import logging
from dataclasses import replace
from functools import reduce

import numpy as np

from kccadaml.columns.number import NumberColumn
from kccadaml.core.arrays import Array, as_dense, evenly_spaced
from kccadaml.core.groups import MIN_GROUPS, group_codes
from kccadaml.core.problem import NOT_RANDOM, Split, is_column_feature
from kccadaml.task.domains import Domains
from kccadaml.task.folds import Folds, make_split
from kccadaml.task.ordering import OrderedRows
from kccadaml.task.row_context import with_lone_entities
from kccadaml.task.sampling import (
    ENTITIES,
    TIME,
    Finding,
    RowsToCheck,
    find_differences,
    find_early_labels,
)
from kccadaml.task.seen_rows import find_edited_copies, find_source_copies
from kccadaml.task.selection import find_selection, is_list_of_one_class
from kccadaml.task.site_splits import matched_by_site, weighted_by_site

# These bound the time of the sampling check.
MAX_LABELLED, MIN_UNLABELLED, UNLABELLED_PER_LABEL = 2000, 2000, 10
MAX_MATRIX_COLUMNS = 100  # that are tested one by one; the neighbours' test sees them all
STATED_TIMES = ""  # a name that no column can have
MIN_POOL_SHARE = 0.95  # of the rows that have no label now, that a round must have had on offer
MOST = 0.5
MIN_DRAWN_ALONE = 20  # suggested labels, for them to judge without others that fail the check

log = logging.getLogger(__name__)


def without_source_copies(domains: Domains) -> Domains:
    """Every fold learns from the whole source, so it must hold no labelled target row."""
    in_source, is_labelled = domains.domain >= 0, ~np.isnan(domains.y)
    sides = in_source, ~in_source & is_labelled, ~in_source & ~is_labelled
    rows, roles = list(map(np.flatnonzero, sides)), domains.schema.roles
    columns = [features for _, features in domains.schema.watched]
    found = (
        find_source_copies(domains.X, roles, *rows),
        find_edited_copies(domains.X, roles, columns, *rows),
    )
    copies, copied = (np.union1d(*pair) for pair in zip(*found, strict=True))
    if not len(copies):
        return domains
    y, note = domains.y.copy(), f"{len(copied):,} labelled target rows are in the source too."
    y[copies] = np.nan
    sizes, left = (
        np.bincount(domains.domain[in_source], ~np.isnan(v[in_source])) for v in (domains.y, y)
    )
    # A tuned encoder has learned them already, and a source must not lose most of its rows.
    if domains.schema.tuned or (left < sizes / 2).any():
        log.warning("%s They are used for training, not validation.", note)
        return domains.not_judging_by(np.isin(np.arange(len(y)), copied))
    log.warning("%s They are left out of the source, and so count once.", note)
    return replace(domains, y=y)


def make_checked_split(
    domains: Domains, raw_y: Array, folds: Folds, seed: int
) -> tuple[OrderedRows, Split]:
    """`domains.y` has the labels for training, and `raw_y` the labels with their outliers."""
    findings: list[Finding] = []
    while True:
        ordered = domains.ordered(seed)
        split = describe_split(domains, ordered, raw_y, folds)
        if not (found := _differences(domains, ordered, split)):
            return ordered, _for_other_sites(domains, ordered, split.noting(differences=findings))
        is_drawn = _drawn_from_whole_target(domains)
        if np.sum(is_drawn & ~np.isnan(domains.y)) >= MIN_DRAWN_ALONE:
            log.warning(
                "Only the labels that suggest drew from the whole target are a random sample of "
                "it. The others are used for training, not validation."
            )
            domains = domains.not_judging_by(~is_drawn)
            continue
        findings += found
        related = reduce(_validated_by, found, domains) if isinstance(folds, int) else domains
        if related is domains and (unlabelled := _without_labels_of_one_class(domains)):
            related, raw_y = unlabelled, unlabelled.y
        if related is domains:
            return ordered, split.noting(differences=findings, withheld=NOT_RANDOM)
        domains = related


def _sites(domains: Domains, ordered: OrderedRows) -> Array | None:
    """Each target row's, by the stated column or by one that the check has found."""
    problem, context = ordered.problem, domains.context
    if problem.site:
        return problem.site.codes(problem.X[problem.layout.target])
    return group_codes(ordered.groups, 0) if "site" in context.found else None


def _for_other_sites(domains: Domains, ordered: OrderedRows, split: Split) -> Split:
    """One site's labels do not show how the model does at others."""
    sites, share = _sites(domains, ordered), split.sampling.unlabelled_sites or 0
    if sites is None or share < MOST or np.ptp(sites[split.validation.labels.rows]):
        return split
    finding: Finding = {"kind": ENTITIES, "column": domains.schema.site}
    return split.noting(differences=[finding], withheld=NOT_RANDOM)


def _validated_by(domains: Domains, finding: Finding) -> Domains:
    """With the finding's column as their group or their time; unchanged if it cannot be that."""
    context, name = domains.context, finding["column"]
    role = {ENTITIES: "group", TIME: "time"}.get(str(finding["kind"]))
    if not (name and role) or (role == "time" and context.times is not None):
        return domains
    if name in context.categories:
        values = np.where(context.categories[name] < 0, np.nan, context.categories[name])
    elif name in (ordered := context.serials | context.dates):
        values = ordered[name]
    else:
        values = as_dense(domains.X[:, [_number_features(domains)[name]]])[:, 0]
    in_target = domains.domain < 0
    judging = in_target & ~np.isnan(domains.y) & ~domains.training_only & ~np.isnan(values)
    if len(np.unique(values[judging])) < MIN_GROUPS:
        return domains
    context = replace(context, found=context.found | {role: name})
    if role == "time":
        return replace(domains, context=replace(context, times=values))
    codes = np.where(np.isnan(values), -1, np.unique(values, return_inverse=True)[1])
    groups = with_lone_entities(codes)
    if context.groups is not None:  # they give way only to larger ones that hold them whole
        inner, outer = context.groups[in_target], groups[in_target]
        n_pairs = np.unique([inner, outer], axis=1).shape[1]
        if not len(np.unique(outer)) < len(np.unique(inner)) == n_pairs:
            return domains
    # Labelled entities that are mostly left to predict are sites, which were labelled unevenly.
    is_partial = np.isnan(domains.y[in_target & np.isin(groups, groups[judging])]).mean() > MOST
    if is_partial and not domains.schema.site:
        context = replace(context, found=context.found | {"site": name})
    return replace(domains, context=replace(context, groups=groups))


def _without_labels_of_one_class(domains: Domains) -> Domains | None:
    """Picked rows of one class, such as known frauds, would teach that all rows are of it."""
    is_picked = (domains.domain < 0) & ~np.isnan(domains.y) & ~_drawn_from_whole_target(domains)
    if not is_list_of_one_class(domains, y := domains.y[is_picked]):
        return None
    log.warning(
        "%s labelled target rows are all %r, and unlike the other rows. They would bias the model "
        "to that class, so they are not used. Label rows of every class, as `suggest` draws them.",
        *(f"{len(y):,}", (domains.schema.classes or [])[int(y[0])]),
    )
    return domains.with_labels(~is_picked)


def _drawn_from_whole_target(domains: Domains) -> Array:
    """A mask of the suggested rows, less those of rounds from before the target grew."""
    n_unlabelled = np.count_nonzero((domains.domain < 0) & np.isnan(domains.y))
    return np.asarray(domains.draws.pool_size >= MIN_POOL_SHARE * n_unlabelled)


def describe_split(domains: Domains, ordered: OrderedRows, raw_y: Array, folds: Folds) -> Split:
    """Make the folds, with no check, and record how their rows were drawn."""
    training_only = domains.training_only | _known_unlike_the_rest(domains)
    split = make_split(
        ordered, domains.y, domains.weights, training_only, folds, raw_y, domains.draws
    )
    if (sites := _sites(domains, ordered)) is not None:
        split = weighted_by_site(split, sites)
    layout, held_out = ordered.problem.layout, split.validation
    suggested = int(held_out.draws.is_drawn.sum()) if held_out.draws else 0
    split = split.noting(
        suggested=suggested, found=domains.context.found, no_new_rows=domains.context.is_held_back
    )
    if ordered.groups is not None:
        entities = np.unique(ordered.groups[held_out.labels.rows])
        shared = np.isin(entities, np.asarray(layout.source_groups))
        in_source = int(shared.sum()) if layout.has_real_source else 0
        split = split.noting(entities=len(entities), in_source=in_source)
    if ordered.times is not None:
        others = ordered.times[_unlabelled(domains, ordered)]
        both_ways = "time" in domains.context.found  # a user who states it asks about later rows
        split = split.noting(extrapolation=_extrapolation(split, ordered.times, others, both_ways))
    return split


def _unlabelled(domains: Domains, ordered: OrderedRows) -> Array:
    return np.flatnonzero(np.isnan(domains.y[ordered.target_order]))


def _known_unlike_the_rest(domains: Domains) -> Array:
    """A mask of the rows of the source's entities, unless most rows to predict are of those."""
    groups, in_source = domains.context.groups, domains.domain >= 0
    if groups is None:
        return np.zeros(len(in_source), bool)
    is_known = np.isin(groups, groups[in_source & ~np.isnan(domains.y)])
    to_predict = is_known[~in_source & np.isnan(domains.y)]
    return np.asarray(is_known & (len(to_predict) > 2 * to_predict.sum()))


def _differences(domains: Domains, ordered: OrderedRows, split: Split) -> list[Finding]:
    """How the labelled rows differ from the rest, beyond what the stated group or time allows."""
    groups, times, unlabelled = ordered.groups, ordered.times, _unlabelled(domains, ordered)
    if times is None and not _trains_on_all_other_folds(split):
        return []
    # Suggested rows are meant to differ, and their weights undo that.
    is_checked = ~domains.training_only & ~_drawn_from_whole_target(domains)
    drawn = split.labels.rows[is_checked[ordered.target_order[split.labels.rows]]]
    if not len(drawn) or (groups is not None and times is not None):
        return []
    if times is not None:
        return _entities_within_labelled_period(domains, ordered, times, drawn, unlabelled)
    if groups is None:
        rows, compared = _rows_to_check(domains, ordered, drawn, unlabelled)
        given = ordered.target_order[rows]
        return find_differences(compared) or find_selection(domains, given, compared.labelled)
    # Entities were drawn, so one row stands for each.
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    of_drawn = firsts[np.isin(groups[firsts], groups[drawn])]
    of_unlabelled = firsts[~np.isin(groups[firsts], groups[split.labels.rows])]
    if found := find_differences(_rows_to_check(domains, ordered, of_drawn, of_unlabelled)[1]):
        return found
    # An entity may also have labels on its first rows alone.
    partly_labelled = np.intersect1d(groups[drawn], groups[unlabelled])
    sides = (side[np.isin(groups[side], partly_labelled)] for side in (drawn, unlabelled))
    rows, compared = _rows_to_check(domains, ordered, *sides)
    return find_early_labels(compared, groups[rows])


def _entities_within_labelled_period(
    domains: Domains, ordered: OrderedRows, times: Array, labelled: Array, unlabelled: Array
) -> list[Finding]:
    start, end = np.fmin.reduce(times[labelled]), np.fmax.reduce(times[labelled])
    within = unlabelled[(start < times[unlabelled]) & (times[unlabelled] < end)]
    rows, compared = _rows_to_check(domains, ordered, labelled, within)
    # The times are tested too, so that a column which only follows them is not taken for the cause.
    dates = {**compared.dates, STATED_TIMES: times[rows]}
    return [
        finding
        for finding in find_differences(replace(compared, dates=dates))
        if finding["kind"] == ENTITIES
        and finding["column"]
        not in (STATED_TIMES, domains.schema.time, domains.context.found.get("time"))
    ]


def _trains_on_all_other_folds(split: Split) -> bool:
    """If not, the user's own splitter has set rows apart, as TimeSeriesSplit does."""
    validation = split.validation
    return bool(
        (
            validation.train_masks == Split.plain(validation.labels, validation.fold).train_masks
        ).all()
    )


def _extrapolation(split: Split, times: Array, others: Array, both_ways: bool) -> float:
    """How many times further the `others` lie from the labels' times than held-out rows did."""
    labelled = times[split.labels.rows]
    leads = [
        labelled[split.fold == number].mean() - labelled[seen].mean()
        for number, seen in enumerate(split.train_masks[:-1])
        if seen.any() and not np.isnan(labelled[seen | (split.fold == number)]).any()
    ]
    if not leads or np.isnan(others).all() or np.mean(leads) <= 0:
        return 1.0
    # A root mean square, since a drift's share of the squared error grows with the square.
    distances = others - np.nanmean(labelled)
    ahead = np.sqrt(np.nanmean((distances if both_ways else np.maximum(distances, 0)) ** 2))
    return max(1.0, float(ahead / np.mean(leads)))


def _rows_to_check(
    domains: Domains, ordered: OrderedRows, labelled: Array, unlabelled: Array
) -> tuple[Array, RowsToCheck]:
    """A sample of each side: its target rows, and what the check may look at."""
    problem, schema, context = ordered.problem, domains.schema, domains.context
    features = _number_features(domains)
    if problem.site:
        sites = problem.site.codes(problem.X[problem.layout.target])
        labelled, unlabelled = matched_by_site(labelled, unlabelled, sites)
    labelled = labelled[evenly_spaced(len(labelled), MAX_LABELLED)]
    most = max(MIN_UNLABELLED, UNLABELLED_PER_LABEL * len(labelled))
    rows = np.r_[labelled, unlabelled[evenly_spaced(len(unlabelled), most)]]
    X, given = problem.X[problem.layout.n_source + rows], ordered.target_order[rows]
    columns = as_dense(X[:, list(features.values())])
    if problem.old or problem.tuned:  # in a number's own unit, scores would rule the distances
        X = X[:, is_column_feature(problem.roles)]
    return rows, RowsToCheck(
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
        return {
            names[position]: position
            for position in evenly_spaced(len(names), MAX_MATRIX_COLUMNS).tolist()
        }
    return {
        column.name: start
        for column, start in zip(schema.columns, schema.starts.tolist(), strict=False)
        if isinstance(column, NumberColumn)
    }

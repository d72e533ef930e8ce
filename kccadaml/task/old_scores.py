"""Add an old model's scores to the features, and check them against the labelled rows."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kccadaml.columns.checks import MIN_ROWS, NEARLY_NONE
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.old_model import OldModel
from kccadaml.core.arrays import Array, Matrix, append_columns
from kccadaml.core.bloom import N_GRIDS
from kccadaml.core.errors import InputError
from kccadaml.io.table import Table
from kccadaml.task.domains import Domains, GivenOldModel

MIN_PROFILE_ROWS = 100  # an update with fewer keeps the old model's profiles of its numbers

log = logging.getLogger(__name__)


def with_old_model(
    domains: Domains, given: OldModel, targets: Sequence[Table | Matrix], hides_all: bool = False
) -> Domains:
    """Add its scores as features. `targets` have the target's rows, in the domains' order.

    `hides_all` says that the pipeline will hide every target label.
    """
    given, in_target = given.without_rows(targets), domains.domain < 0
    is_labelled = ~np.isnan(domains.y[in_target])

    def encode(model: OldModel, tables: Sequence[Table | Matrix] = targets) -> Array:
        features = np.zeros((len(in_target), model.n_features))
        features[in_target] = model.encode_for_fit(tables)
        return features

    # An update keeps only the first model of its series, or each file would hold all before it.
    # With no labels, the result is the given model itself.
    learns = is_labelled.any() and not hides_all
    kept, features = given.first() if learns else given, encode(given)
    _check_coverage(features[in_target, -1] > 0, is_labelled)
    has_seen = np.zeros(len(in_target), bool)
    has_seen[in_target] = _labels_seen_before(given, targets, is_labelled)
    stored = kept.having_seen(targets, is_labelled) if learns else kept
    summaries = stored.summaries(features[in_target])
    profiles = [ColumnProfile.fit([each], continuous=not stored.classes) for each in summaries]
    blind = [rows for rows in map(given.at_new_sites, targets) if rows is not None]
    return replace(
        domains.not_judging_by(has_seen),
        profiles=[*domains.profiles, *profiles],
        X=append_columns(domains.X, features if kept is given else encode(kept)),
        schema=replace(domains.schema, old_model=stored),
        old=GivenOldModel(
            given, features, kept is not given, encode(given, blind) if blind else None
        ),
    )


def with_old_profiles(domains: Domains, old_model: OldModel) -> Domains:
    """A few rows do not show what is usual for a column, so the old model's view of it is kept."""
    log.warning(
        "An update learns the columns from its own rows, and has only %d. If you have more, "
        "even with no label, add a few hundred.",
        len(domains.y),
    )
    old_profiles = old_model.column_profiles()
    profiles = [
        old_profiles.get(column.name, profile) if isinstance(column, NumberColumn) else profile
        for column, profile in zip(domains.schema.columns, domains.profiles, strict=True)
    ]
    return replace(domains, profiles=profiles)


def _check_coverage(has_scores: Array, is_labelled: Array) -> None:
    """Both are masks of the target's rows."""
    to_predict = has_scores[~is_labelled] if np.sum(~is_labelled) >= MIN_ROWS else has_scores
    if to_predict.mean() < NEARLY_NONE:
        raise InputError(
            "Hardly any of the target's unlabelled rows has an old score. Add the old model's "
            "scores for the rows to be predicted too."
        )
    if count := np.count_nonzero(~has_scores):
        log.warning(
            "The old model's score is missing on %s of the target's rows. There it is estimated "
            "from their other columns.",
            f"{count:,}",
        )


def _labels_seen_before(
    model: OldModel, targets: Sequence[Table | Matrix], is_labelled: Array
) -> Array:
    """A mask of the labelled target rows that the model is known to have learned from."""
    if not model.chance_matches:
        return np.zeros(len(is_labelled), bool)
    matches = np.concatenate(list(map(model.training_rows, targets))) * is_labelled
    n_by_matches = np.bincount(matches[is_labelled], minlength=N_GRIDS + 1)
    seen: Array = matches > model.chance_matches.most_matches(n_by_matches)
    if not seen.any():
        return seen
    log.warning(
        "The old model was fitted on %s of the labelled rows, which would flatter it. They are "
        "used for training, not validation.",
        f"{seen.sum():,}",
    )
    return seen

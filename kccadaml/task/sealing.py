"""Order a task's rows, draw its labelled target rows, and set the other labels aside."""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.groups import group_codes
from kccadaml.core.problem import Splits
from kccadaml.pipeline.params import Params
from kccadaml.task.domains import Domains
from kccadaml.task.ordering import OrderedRows
from kccadaml.task.splitting import describe_split, make_checked_split, without_source_copies


@dataclass(frozen=True)
class SealedTask:
    domains: Domains  # with no label that a split does not draw
    ordered: OrderedRows
    splits: Splits
    hidden: Array  # each of the problem's target rows' label, or NaN


def seal(domains: Domains, labelled: int | None, params: Params) -> SealedTask:
    """With `labelled`, each split keeps that many target labels; without, all are used."""
    domains = without_source_copies(domains)
    y, in_source = domains.y, domains.domain >= 0
    if labelled is None:
        masks, scored = [~np.isnan(y)], np.zeros(np.count_nonzero(~in_source), bool)
    else:
        visible = np.where(in_source, y, np.nan)
        blinded = replace(domains, y=visible).ordered(
            params.seed
        )  # hidden labels must not decide the order
        drawable, scored = _drawable(blinded, ~np.isnan(y[blinded.target_order]), labelled)
        masks = [~np.isnan(visible) for _ in range(params.repeats)]
        for mask, rows in zip(masks, _draw(blinded, drawable, labelled, params), strict=True):
            mask[blinded.target_order[rows]] = True
    drawn = np.any(masks, axis=0)
    if classes := domains.schema.classes:
        # Even the existence of a class must not be learnt from hidden labels.
        known = np.union1d(y[drawn], _old_models_classes(domains))
        unseen = np.where(np.isnan(y), np.nan, len(known))
        y = np.where(np.isin(y, known), np.searchsorted(known, y), unseen)
        schema = replace(domains.schema, classes=[classes[int(number)] for number in known])
        domains = replace(domains, schema=schema)
    domains = replace(domains, y=np.where(drawn, y, np.nan)).for_training()
    if labelled is None:
        ordered, split = make_checked_split(domains, y, params.folds, params.seed)
        splits = [split]
    else:
        ordered = replace(domains, y=np.where(in_source, domains.y, np.nan)).ordered(params.seed)
        splits = [
            describe_split(
                replace(domains, y=np.where(mask, domains.y, np.nan)),
                ordered,
                np.where(mask, y, np.nan),
                params.folds,
            )
            for mask in masks
        ]
    hidden = np.where(scored, y[ordered.target_order], np.nan)
    problem, checked = ordered.problem, Splits(splits, labelled is not None)
    if problem.old:
        from kccadaml.task.memorising import guard_against_memorising  # slow to import

        problem, checked = guard_against_memorising(problem, checked)
    return SealedTask(domains, replace(ordered, problem=problem), checked, hidden)


def _old_models_classes(domains: Domains) -> Array:
    """Their numbers. One class's probability speaks of all the others too."""
    classes = domains.schema.classes or []
    if not domains.old:
        return np.zeros(0)
    scored = domains.old.model.score_features(classes).outputs
    return scored if len(scored) > 1 else np.arange(len(classes))


def _drawable(ordered: OrderedRows, known: Array, count: int) -> tuple[Array, Array]:
    """Masks of the target rows that may be drawn, and of those that may be scored.

    With a time, labels are drawn from the earlier half, or more if needed, and the rest is scored.
    """
    drawable = scored = known
    if ordered.times is not None and len(times := np.sort(ordered.times[known])):
        last = times[min(max(count, len(times) // 2), len(times)) - 1]
        drawable, scored = known & (ordered.times <= last), known & (ordered.times > last)
        if ordered.groups is not None:  # and those are of other entities
            even = group_codes(ordered.groups, len(known)) % 2 == 0
            drawable, scored = drawable & even, scored & ~even
    if count >= known.sum() or not scored.any():
        later = "" if ordered.times is None else "later ones "
        raise InputError(
            f"labelled is {count}, but the target has {known.sum()} rows with a label, and some "
            f"{later}must stay hidden for scoring. Lower it."
        )
    return drawable, scored


def _draw(ordered: OrderedRows, drawable: Array, count: int, params: Params) -> list[Array]:
    """Uniform draws: a stratified one would leak the hidden classes' shares.

    Entities are drawn whole until there are `count` rows, so that the hidden rows are of new ones.
    """
    rows, draws = np.flatnonzero(drawable), []
    entity = group_codes(None if ordered.groups is None else ordered.groups[rows], len(rows))
    sizes = np.bincount(entity)
    for rng in np.random.default_rng(params.seed).spawn(params.repeats):
        order = rng.permutation(len(sizes))
        chosen = order[np.cumsum(sizes[order]) - sizes[order] < count]
        if len(chosen) == len(sizes) and ordered.times is None:
            raise InputError(
                f"labelled is {count}, which takes all {len(sizes)} of the target's entities, and "
                "some must stay hidden for scoring. Lower it."
            )
        draws.append(rows[np.isin(entity, chosen)])
    return draws

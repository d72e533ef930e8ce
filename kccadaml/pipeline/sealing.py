"""For a benchmark: draw each split's labelled target rows, and set the other labels aside."""

from dataclasses import replace

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.groups import group_codes
from kccadaml.pipeline.params import Params
from kccadaml.task.build import Task, build_task
from kccadaml.task.domains import Domains
from kccadaml.task.ordering import OrderedRows
from kccadaml.task.splitting import without_source_copies


def seal(domains: Domains, labelled: int, params: Params) -> tuple[Task, Array]:
    """A task whose splits each keep that many labels; and its target rows' labels to score on."""
    domains = without_source_copies(domains)
    y, in_source = domains.y, domains.domain >= 0
    blinded = domains.with_labels(in_source).ordered(params.seed)  # or labels decide the order
    drawable, is_scored = _drawable(blinded, ~np.isnan(y[blinded.target_order]), labelled)
    visible = [in_source & ~np.isnan(y) for _ in range(params.repeats)]
    for mask, rows in zip(visible, _draw(blinded, drawable, labelled, params), strict=True):
        mask[blinded.target_order[rows]] = True
    is_drawn = np.any(visible, axis=0)
    if classes := domains.schema.classes:
        # Even the existence of a class must not be learnt from hidden labels.
        known = np.union1d(y[is_drawn], _old_models_classes(domains))
        unseen = np.where(np.isnan(y), np.nan, len(known))
        y = np.where(np.isin(y, known), np.searchsorted(known, y), unseen)
        schema = replace(domains.schema, classes=[classes[int(number)] for number in known])
        domains = replace(domains, schema=schema, y=y)
    task = build_task(domains.with_labels(is_drawn), params.folds, params.seed, visible)
    return task, np.where(is_scored, y[blinded.target_order], np.nan)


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

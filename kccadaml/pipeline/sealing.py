"""Order a task's rows, draw its labelled target rows, and set the other labels aside."""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.arrays import Array
from kccadaml.columns.domains import Domains
from kccadaml.errors import InputError
from kccadaml.pipeline.params import Params
from kccadaml.problem import Arranged, Splits, make_split


@dataclass(frozen=True)
class Sealed:
    domains: Domains  # with no label that a split does not draw
    arranged: Arranged
    splits: Splits
    hidden: Array  # each of the problem's target rows' label, or NaN


def seal(domains: Domains, labelled: int | None, params: Params) -> Sealed:
    """With `labelled`, each split keeps that many target labels; without, all are used."""
    y, in_source = domains.y, domains.domain >= 0
    if labelled is None:
        masks, visible = [~np.isnan(y)], y
    else:
        visible = np.where(in_source, y, np.nan)
        rows = replace(domains, y=visible).arranged(params.seed).target_order
        masks = [
            in_source | own for own in _draw(rows[~np.isnan(y[rows])], len(y), labelled, params)
        ]
    drawn = np.any(masks, axis=0)
    if classes := domains.schema.classes:
        # Even the existence of a class must not be learnt from hidden labels.
        known = np.unique(y[drawn])
        y = np.where(np.isin(y, known), np.searchsorted(known, y), y * 0 + len(known))
        schema = replace(domains.schema, classes=[classes[int(number)] for number in known])
        domains = replace(domains, schema=schema)
    domains = replace(domains, y=np.where(drawn, y, np.nan)).tamed()
    arranged = replace(domains, y=domains.y + 0 * visible).arranged(params.seed)
    rest = domains.weights, domains.suggested, params.folds
    splits = [make_split(arranged, np.where(own, domains.y, np.nan), *rest) for own in masks]
    hidden = y[arranged.target_order] * (np.nan if labelled is None else 1)
    return Sealed(domains, arranged, Splits(splits, labelled is not None), hidden)


def _draw(rows: Array, size: int, count: int, params: Params) -> list[Array]:
    """Uniform draws: a stratified one would pass on the hidden classes' shares."""
    if count >= len(rows):
        raise InputError(
            f"labelled is {count}, but the target has {len(rows)} rows with a label, and some "
            "must stay hidden for scoring. Lower it."
        )
    generators = np.random.default_rng(params.seed).spawn(params.repeats)
    return [np.isin(np.arange(size), rng.permutation(rows)[:count]) for rng in generators]

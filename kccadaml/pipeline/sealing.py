"""Order a task's rows, draw its labelled target rows, and set the other labels aside."""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.data.domains.build import Domains
from kccadaml.data.features.schema import Schema
from kccadaml.errors import InputError
from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.base.layout import Layout, make_layout, make_split
from kccadaml.numerics.order import canonical_order
from kccadaml.pipeline.splits import Splits
from kccadaml.pipeline.stage.params import Params


@dataclass(frozen=True)
class Sealed:
    X: Matrix
    layout: Layout
    schema: Schema
    splits: Splits
    positions: Array  # where each row of the target's file went among the target rows
    hidden: Array  # each target row's class, or -1


def seal(domains: Domains, labelled: int | None, params: Params) -> Sealed:
    """With `labelled`, each split keeps that many target labels; without, all are used."""
    visible = domains.y if labelled is None else np.where(domains.domain < 0, -1, domains.y)
    order, keys = canonical_order(domains.X, visible, domains.domain, params.seed)
    y, target = domains.y[order], domains.domain[order] < 0
    masks = [y[target] >= 0] if labelled is None else _draw(y[target] >= 0, labelled, params)
    # Even the existence of a class must not be learnt from hidden labels.
    known = np.union1d(y[~target], y[target][np.any(masks, axis=0)])
    y = np.where(np.isin(y, known), np.searchsorted(known, y), np.where(y < 0, -1, len(known)))
    splits = [make_split(np.where(m, y[target], -1), keys[target], params.folds) for m in masks]
    return Sealed(
        domains.X[order],
        make_layout(y, domains.domain[order], len(known)),
        replace(domains.schema, classes=[domains.schema.classes[number] for number in known]),
        Splits(splits, labelled is not None),
        np.argsort(order[target]),
        np.full(target.sum(), -1) if labelled is None else y[target],
    )


def _draw(has_label: Array, count: int, params: Params) -> list[Array]:
    """Uniform draws: a stratified one would pass on the hidden classes' shares."""
    rows = np.flatnonzero(has_label)
    if count >= len(rows):
        raise InputError(
            f"labelled is {count}, but the target has {len(rows)} rows with a label, and some "
            "must stay hidden for scoring. Lower it."
        )
    generators = np.random.default_rng(params.seed).spawn(params.repeats)
    return [np.isin(np.arange(len(has_label)), rng.permutation(rows)[:count]) for rng in generators]

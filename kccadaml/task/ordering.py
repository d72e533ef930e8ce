"""Build a `Problem` whose rows are in an order that depends on their content alone.

Every later sample, fold and tie follows that order, so shuffling a file cannot change the model.
"""

from dataclasses import dataclass, replace

import numpy as np

from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.groups import design_effects, intraclass_correlation
from kccadaml.core.hashing import row_hashes
from kccadaml.core.problem import Layout, OldScores, Problem, Role
from kccadaml.core.responses import Classes, Number

UNKNOWN_CORRELATION = 0.5  # among an entity's labels, where the source cannot show it
CORRELATION_CELLS = 5_000_000  # of source labels, to measure it on
MAX_STAND_IN_ROWS = 1000


@dataclass(frozen=True)
class OrderedRows:
    """A problem, and what the folds need to know about its rows."""

    problem: Problem
    target_order: Array  # for each of the problem's target rows, its index among the given rows
    hashes: Array  # of each of the problem's rows
    groups: Array | None  # the entity of each of the problem's target rows
    times: Array | None  # and its time


def order_rows(
    X: Matrix,
    roles: Array,
    y: Array,
    domain: Array,
    weights: Array,
    n_classes: int | None,
    seed: int,
    groups: Array | None = None,
    times: Array | None = None,
    old: OldScores | None = None,
) -> OrderedRows:
    """Sort the rows by domain and then by hash, and merge identical source rows.

    `y` is NaN where unknown, `domain` negative on the target, and `n_classes` None for a number.
    `old` has predictions for all the given rows. Source rows with no label are left out.
    """
    is_tuned = roles == Role.TUNED_SCORE  # these vary by machine, and must not move the folds
    hashes = row_hashes(X[:, ~is_tuned] if is_tuned.any() else X, seed)
    tie_breakers = [values for values in (times, groups) if values is not None]
    order = np.lexsort((*tie_breakers, weights, y, hashes, np.maximum(domain, -1), domain < 0))
    source, target = order[((domain >= 0) & ~np.isnan(y))[order]], order[domain[order] < 0]
    if groups is not None:
        # Entities are numbered as they first appear, so that their names decide nothing.
        _, first, entity = np.unique(groups[order], return_index=True, return_inverse=True)
        groups = first[entity][np.argsort(order)]
    if len(source) or old is None:
        source, layout = _merge_source(source, hashes, y, domain, weights, groups, n_classes)
    else:
        source, layout = _stand_in_source(target, old.predictions, groups, n_classes)

    rows = np.concatenate([source, target])
    if old:
        blind = None if old.at_new_sites is None else old.at_new_sites[:, target]
        old = replace(old, predictions=old.predictions[:, target], at_new_sites=blind)
    return OrderedRows(
        Problem(X[rows], roles, layout, old=old),
        target,
        hashes[rows],
        None if groups is None else groups[target],
        None if times is None else times[target],
    )


def _merge_source(
    source: Array,
    hashes: Array,
    y: Array,
    domain: Array,
    weights: Array,
    groups: Array | None,
    n_classes: int | None,
) -> tuple[Array, Layout]:
    """The distinct rows among `source`, which is sorted, and the layout."""
    compared = [hashes, y, domain] if groups is None else [hashes, y, domain, groups]
    changes = [values[source][1:] != values[source][:-1] for values in compared]
    firsts = np.flatnonzero(np.r_[True, np.any(changes, axis=0)])
    merged = source[firsts]
    summed = np.add.reduceat(weights[source], firsts)
    summed = summed / _unit_weight(summed if groups is None else weights[source])

    response = Classes(n_classes) if n_classes else _standardising_response(y[merged])
    sizes = tuple(np.unique(domain[merged], return_counts=True)[1].tolist())
    n_target = int(np.count_nonzero(domain < 0))
    layout = Layout(response, response.cast_labels(y[merged]), summed, sizes, n_target)
    if groups is not None:
        sample = source[evenly_spaced(len(source), CORRELATION_CELLS // response.n_outputs)]
        codes = response.label_codes(response.cast_labels(y[sample]))
        correlation = intraclass_correlation(codes, groups[sample])
        copies = np.diff(firsts, append=len(source))
        layout = _weight_by_entity(layout, groups[merged], copies, correlation)
    return merged, layout


def _stand_in_source(
    target: Array, old_predictions: Array, groups: Array | None, n_classes: int | None
) -> tuple[Array, Layout]:
    """A sample of the target's rows, labelled by the old model, and the layout."""
    scored = target[~np.isnan(old_predictions[0, target])]
    rows = scored[evenly_spaced(len(scored), MAX_STAND_IN_ROWS)]
    soft_labels = old_predictions[:, rows]
    y = soft_labels.argmax(axis=0) if n_classes else soft_labels[0]
    return rows, Layout(
        Classes(n_classes) if n_classes else _standardising_response(y),
        y,
        np.ones(len(rows)),
        (len(rows),),
        len(target),
        source_groups=None if groups is None else groups[rows],
        correlation=0.0 if groups is None else UNKNOWN_CORRELATION,
        soft_labels=soft_labels,
    )


def _weight_by_entity(
    layout: Layout, groups: Array, copies: Array, correlation: float | None
) -> Layout:
    """Divide each source row's weight by its entity's design effect."""
    correlation = UNKNOWN_CORRELATION if correlation is None else correlation
    weights = layout.source_row_weights / design_effects(groups, copies, correlation)
    # Keep the total weight: a smaller one would over-regularise the teachers.
    design_effect = float(layout.source_row_weights.sum() / weights.sum())
    return replace(
        layout,
        source_row_weights=weights * design_effect,
        source_groups=groups,
        correlation=correlation,
        design_effect=design_effect,
    )


def _unit_weight(weights: Array) -> float:
    """The weight that counts as one row, so that the weights' unit does not matter."""
    if (weights == np.round(weights)).all():  # counts of copies
        return float(weights.min())
    return float(np.quantile(weights, 0.5, weights=weights, method="inverted_cdf"))


def _standardising_response(y: Array) -> Number:
    return Number(float(y.mean()), float(y.std()) or float(abs(y[0])) or 1.0)

"""Rid a model from a file before version 4 of its training rows, so that an update may keep it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import Column
from kccadaml.columns.text import TextColumn, least_row_counts
from kccadaml.core.arrays import Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Predictor
from kccadaml.explain.background import choose_background, made_up_rows
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.io.table import Table
from kccadaml.kernels import limits
from kccadaml.kernels.predictor import KernelPredictor
from kccadaml.kernels.reduced_set import ReducedSet
from kccadaml.members.old_student import Version3Student
from kccadaml.model.model import Model
from kccadaml.model.predictor_parts import members_of, with_members
from kccadaml.outputs.decisions import adjusted_predictions
from kccadaml.task.seen_rows import SeenRows, row_keys


def stored_rows(predictor: Predictor) -> list[Matrix]:
    """Its kernels' landmarks, and then its students' labelled rows."""
    members = members_of(predictor)
    landmarks = [each.basis.rows for each in members if isinstance(each, KernelPredictor)]
    return landmarks + [each.training_X for each in members if isinstance(each, Version3Student)]


def labelled_rows(predictor: Predictor, n_features: int) -> Matrix:
    students = [each for each in members_of(predictor) if isinstance(each, Version3Student)]
    rows = (each.training_X for each in students)
    return max(rows, key=lambda X: X.shape[0], default=np.zeros((0, n_features)))


def drop_rows(model: Model, targets: Sequence[Table | Matrix]) -> Model:
    """Its kernels move to centroids, and match its scores on its own rows and the `targets`'."""
    schema, roles = model.schema, model.schema.roles
    if schema.old_model:
        schema = replace(schema, old_model=schema.old_model.without_rows(targets))
    new = [schema.encode(data)[0] for data in targets]
    X = sparse.vstack([*map(sparse.csr_matrix, [*new, *stored_rows(model.predictor)])], "csr")
    # In the order of their keys, so that the order of the files' rows changes nothing.
    X = X[np.unique(row_keys(X, roles), return_index=True)[1]]

    counts, is_kept, columns = X.getnnz(axis=0), np.ones(len(roles)), []
    for column, start, end in zip(schema.columns, schema.starts, schema.starts[1:], strict=False):
        column, rare = _without_rare_values(column, counts[start:end])
        is_kept[start + rare] = 0
        columns.append(column)
    schema, keeping = replace(schema, columns=columns), sparse.diags(is_kept)
    X = X[evenly_spaced(X.shape[0], limits.REDUCED_TARGET_ROWS)] @ keeping
    X = X if sparse.issparse(new[0]) else as_dense(X)

    predictor = with_members(model.predictor, partial(_without_rows, X, roles))
    predict = partial(adjusted_predictions, predictor, model.output_rule)
    return replace(
        model,
        schema=schema,
        predictor=predictor,
        background=choose_background(made_up_rows(X, FeatureMap.of(schema)), roles, predict),
        seen=SeenRows.of_all(labelled_rows(model.predictor, len(roles)) @ keeping, roles),
        validation=None,
        has_rows=False,
    )


def _without_rare_values(column: Column, counts: Array) -> tuple[Column, Array]:
    """The column, and the indices of its rare values' features.

    Those features keep their places, under names in capitals that match no cell.
    """
    if isinstance(column, TextColumn):
        field = "terms"
        counts = np.maximum(counts[: len(column.terms)], least_row_counts(column))
    elif isinstance(column, CategoryColumn):
        field = "levels"
    else:
        return column, np.zeros(0, int)
    is_rare = counts < MIN_SHARED_ROWS
    names = [f"RARE{n}" if is_rare[n] else name for n, name in enumerate(getattr(column, field))]
    return replace(column, **{field: names}), np.flatnonzero(is_rare)  # type: ignore[arg-type]


def _without_rows(X: Matrix, roles: Array, member: Predictor) -> Predictor:
    if isinstance(member, KernelPredictor):
        count = min(member.basis.rows.shape[0], limits.REDUCED_POINTS)
        reduced = ReducedSet.of(member.basis.kernel, X, np.ones(X.shape[0]), roles, count)
        return reduced.predictor(member.scores(X), member.response)
    return member.without_rows(X) if isinstance(member, Version3Student) else member

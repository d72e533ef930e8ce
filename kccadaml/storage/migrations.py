"""Open model files of versions 1 to 3 as today's `Model`. Each is given today's fields."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kccadaml.columns.column import Column
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.text import TextColumn
from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.problem import KCCA_DAML
from kccadaml.core.responses import Classes
from kccadaml.explain.background import choose_background
from kccadaml.kernels.kernel import Kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.learners.features import Preprocessor
from kccadaml.learners.teacher_models import Teacher
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.learners.trees import Trees
from kccadaml.model.dropping_rows import labelled_rows, stored_rows
from kccadaml.model.model import Model
from kccadaml.outputs.decisions import DecisionRule, adjusted_predictions
from kccadaml.runtime.archive import Fields, Unpacker
from kccadaml.storage.checks import check_stored
from kccadaml.storage.old_parts import (
    LogTransform,
    Version1CategoryColumn,
    Version2Teacher,
)
from kccadaml.storage.parts import build_part
from kccadaml.task.seen_rows import SeenRows

VERSION_2_LEVEL = 0.9  # the only coverage that its intervals have


def read_version_1(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    """It holds one kernel model, for classes."""
    read, stored = unpacker.array, manifest["schema"]
    columns = [_version_1_column(**column) for column in stored["columns"]]
    schema = Schema(**{**stored, "columns": columns})
    arrays: dict[str, Any] = {name: read(name) for name in ("scale", "centre", "components")}
    weights, n_classes = read("weights"), len(stored["classes"])
    if manifest["sparse"]:
        parts = tuple(read(f"rows_{part}") for part in ("data", "indices", "indptr"))
        rows = sparse.csr_matrix(parts, (weights.shape[1], len(schema.roles)))
        rows.check_format()
    else:
        rows = read("rows")
    basis = Basis(Kernel(**manifest["kernel"], **arrays), rows)
    first_features = (rows[:, [start]] for start in schema.starts[:-1])
    stored_model = {
        "schema": schema,
        "predictor": KernelPredictor(basis, weights, Classes(n_classes)),
        "answering": DecisionRule(np.ones(n_classes), np.ones(n_classes)),
        "usual": list(map(_version_1_profile, columns, first_features)),
        "best_params": manifest["best_params"],
        "evidence": manifest["evidence"],
    }
    return _upgraded_model(stored_model)


def read_version_2(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    """Two parts had other fields. The schema's `group` and `time` take their default, None."""

    def build(name: str, fields: Fields) -> Any:
        if name == "interval":
            widths = np.array([1.0 * fields.pop("width")])  # TypeError unless it is a number
            levels = np.array([VERSION_2_LEVEL])
            fields |= {"level": VERSION_2_LEVEL, "levels": levels, "multipliers": widths}
            fields["scale"] = None
        elif name == "category column" and fields.pop("one_gap") is not True:
            raise ValueError("version 2 always wrote one_gap as true")
        return _build_version_3_part(name, fields)

    model: Model = replace(unpacker, build=build).unpack(manifest["model"])
    return model


def read_version_3(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    model: Model = replace(unpacker, build=_build_version_3_part).unpack(manifest["model"])
    return model


class _AwaitingPreprocessor(NamedTuple):
    """A teacher that standardises by the target's rows. Its ensemble, built next, has how."""

    teacher: Version2Teacher


class _WithClassifier(NamedTuple):
    """An ensemble and its domain classifier, which goes to the student that is built next."""

    teachers: TeacherEnsemble
    classifier: Teacher


def _build_version_3_part(name: str, fields: Fields) -> Any:
    if name == "symmetric trees":
        return _expanded_trees(**fields)
    if name == "student":
        if isinstance(fields["panel"], _WithClassifier):
            fields["panel"], fields["domain_classifier"] = fields["panel"]
        name, fields["expansions"] = "version 3 student", []
    if name == "model":  # an update holds one too
        return _upgraded_model(fields)
    if name == "teacher":
        is_forest, own_scale, link = fields.pop("forest"), fields.pop("own_scale"), fields["logs"]
        check_stored([is_forest, own_scale], list[bool])
        if isinstance(link, LogTransform):
            fields |= {"logs": None, "transform": link}
        if fields["form"] == "vectors":
            fields |= {"form": "", "linear": None, "vector_model": fields["linear"]}
        if is_forest or own_scale or fields.keys() & {"transform", "vector_model"}:
            name, fields = "version 2 teacher", fields | {"is_forest": is_forest}
        if own_scale:
            return _AwaitingPreprocessor(build_part(name, fields))
    elif name == "panel":
        check_stored(of_target := fields.pop("target_design"), Preprocessor)
        fields["teachers"] = [
            replace(each.teacher, preprocessor=of_target)
            if isinstance(each, _AwaitingPreprocessor)
            else each
            for each in fields["teachers"]
        ]
        if classifier := fields.pop("domain_classifier", None):
            return _WithClassifier(build_part(name, fields), classifier)
    return build_part(name, fields)


def _expanded_trees(feature: Array, threshold: Array, values: Array) -> Trees:
    """From trees with one split for each level, (trees, levels), and values for their leaves."""
    n_trees, n_leaves, n_outputs = values.shape
    if not feature.shape == threshold.shape == (n_trees, np.log2(n_leaves)):
        raise ValueError("the levels do not give these leaves")
    nodes, roots = np.arange(2 * n_leaves - 1), np.arange(n_trees) * (2 * n_leaves - 1)
    level, at_leaves = np.log2(nodes + 1).astype(int), ((0, 0), (0, 1))
    return Trees(
        roots,
        np.pad(feature, at_leaves)[:, level].ravel(),
        np.pad(threshold, at_leaves, constant_values=np.inf)[:, level].ravel(),
        (roots[:, None] + np.where(nodes < n_leaves - 1, 2 * nodes + 1, nodes)).ravel(),
        np.pad(values, ((0, 0), (n_leaves - 1, 0), (0, 0))).reshape(-1, n_outputs),
    )


def _upgraded_model(fields: Fields) -> Model:
    """Add the evidence's implied keys, the rows' hashes, and the rows that explanations need."""
    classes, roles = fields["schema"].classes or [], fields["schema"].roles
    implied = {
        "method": KCCA_DAML,
        "metric": "error" if classes else "rmse",
        "positive": classes[1] if len(classes) == 2 else None,
        "sampling": {},
        "drift": {"expected": 0.0, "worst": 0.0},
    }
    # These files hold the labelled target rows, but do not say which other rows are the source's.
    labelled = labelled_rows(fields["predictor"], len(roles))
    later = {
        "evidence": implied | fields["evidence"],
        "seen": SeenRows.of_all(labelled, roles),
        "has_rows": True,
    }
    has_background = fields.get("background") is not None
    stand_in = {} if has_background else {"background": np.zeros((1, len(roles)))}
    model: Model = build_part("model", fields | later | stand_in)
    if has_background:
        return model
    check_stored(model, Model)  # before it predicts
    rows = next(
        (X for X in (labelled, *stored_rows(model.predictor)) if X.shape[0]), model.background
    )
    predict = partial(adjusted_predictions, model.predictor, model.output_rule)
    return replace(model, background=choose_background(rows, roles, predict))


def _version_1_column(
    name: str,
    kind: str,
    weight: float,
    fill: float,
    centre: float,
    levels: list[str],
    idf: list[float],
) -> Column:
    if kind == "number":
        return NumberColumn(name, weight, fill, centre)
    if kind == "category":
        return Version1CategoryColumn(name, weight, levels)
    if kind == "text":
        return TextColumn(name, weight, levels, np.array(idf))
    raise ValueError(f"version 1 has no {kind} column")


def _version_1_profile(column: Column, first_feature: Matrix) -> ColumnProfile:
    """Recover a number's distribution from the stored rows. Assume other values were all known."""
    summary: Array = np.zeros(1)
    if isinstance(column, NumberColumn):
        summary = as_dense(first_feature)[:, 0] / column.weight + column.centre
    return ColumnProfile.fit([summary], column.continuous)

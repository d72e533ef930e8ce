"""Open model files of versions 1 to 3 as today's `Model`. docs/model-file.md has their formats."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.column import Column
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.text import TextColumn
from kccadaml.core.arrays import Array, Matrix, as_dense
from kccadaml.core.responses import Classes
from kccadaml.evidence.verdict import KCCA_DAML
from kccadaml.kernels.kernel import Kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.model.members import students_in
from kccadaml.model.model import Model
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.runtime.archive import Fields, Unpacker
from kccadaml.task.seen_rows import NO_KEYS, SeenRows, row_keys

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
    model = Model(
        schema,
        KernelPredictor(basis, weights, Classes(n_classes)),
        DecisionRule(np.ones(n_classes), np.ones(n_classes)),
        list(map(_version_1_profile, columns, first_features)),
        manifest["best_params"],
        manifest["evidence"],
    )
    return _brought_up_to_date(model)


def read_version_2(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    """Two parts had other fields. The schema's `group` and `time` take their default, None."""

    def build_upgraded(name: str, fields: Fields) -> Any:
        if name == "interval":
            widths = np.array([1.0 * fields.pop("width")])  # TypeError unless it is a number
            levels = np.array([VERSION_2_LEVEL])
            fields |= {"level": VERSION_2_LEVEL, "levels": levels, "multipliers": widths}
            fields["scale"] = None
        elif name == "category column" and fields.pop("one_gap") is not True:
            raise ValueError("version 2 always wrote one_gap as true")
        return unpacker.build(name, fields)

    return _brought_up_to_date(replace(unpacker, build=build_upgraded).unpack(manifest["model"]))


def read_version_3(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    def build_upgraded(name: str, fields: Fields) -> Any:
        part = unpacker.build(name, fields)
        return _brought_up_to_date(part) if name == "model" else part  # an update holds one too

    model: Model = replace(unpacker, build=build_upgraded).unpack(manifest["model"])
    return model


def _brought_up_to_date(model: Model) -> Model:
    """Add the evidence's later keys, with the values that were implied, and the rows' keys."""
    classes = model.classes or []
    implied: dict[str, Any] = {
        "method": KCCA_DAML,
        "metric": "error" if classes else "rmse",
        "positive": classes[1] if len(classes) == 2 else None,
        "drift": {"expected": 0.0, "worst": 0.0},
    }
    sampling: dict[str, Any] = dict.fromkeys(("entities", "extrapolation", "withheld"))
    sampling |= {"in_source": 0, "differences": [], "found": {}} | model.evidence.get(
        "sampling", {}
    )
    # These files hold the labelled target rows, but do not say which other rows are the source's.
    held = [student.training_X for student in students_in(model.predictor)]
    keys = row_keys(max(held, key=lambda X: X.shape[0]), model.schema.roles) if held else NO_KEYS
    seen = SeenRows.of(keys, np.ones(len(keys)), NO_KEYS)
    return replace(model, evidence=implied | model.evidence | {"sampling": sampling}, seen=seen)


@dataclass(frozen=True)
class Version1CategoryColumn(CategoryColumn):
    """Each spelling of a missing value, such as "NA" or "?", is a level of its own."""

    def level_indices(self, spelt_as: Array, is_missing: Array) -> Array:
        return spelt_as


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

"""Open a model file of version 1, which holds one kernel model for classes."""

from typing import Any

import numpy as np
from scipy import sparse

from kccadaml.archive import Unpacker
from kccadaml.arrays import Array
from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.checks import Usual
from kccadaml.columns.column import Column
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.text import TextColumn
from kccadaml.evidence.answers import Decision
from kccadaml.kernels.kernel import Kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.model.model import Model
from kccadaml.responses import Classes


def read_version_1(manifest: dict[str, Any], unpacker: Unpacker) -> Model:
    read, stored = unpacker.array, manifest["schema"]
    schema = Schema(**{**stored, "columns": [_column(**own) for own in stored["columns"]]})
    arrays: dict[str, Any] = {name: read(name) for name in ("scale", "centre", "components")}
    weights, count = read("weights"), len(stored["classes"])
    if manifest["sparse"]:
        parts = tuple(read(f"rows_{part}") for part in ("data", "indices", "indptr"))
        rows = sparse.csr_matrix(parts, (weights.shape[1], len(schema.roles)))
        rows.check_format()
    else:
        rows = read("rows")
    basis = Basis(Kernel(**manifest["kernel"], **arrays), rows)
    starts = schema.starts
    return Model(
        schema,
        KernelPredictor(basis, weights, Classes(count)),
        Decision(np.ones(count), np.ones(count)),
        [_usual(own, rows[:, [start]]) for own, start in zip(schema.columns, starts, strict=False)],
        manifest["best_params"],
        manifest["evidence"],
    )


def _column(
    name: str,
    kind: str,
    weight: float,
    fill: float,
    centre: float,
    levels: list[str],
    idf: list[float],
) -> Column:
    return {
        "number": NumberColumn(name, weight, fill, centre),
        "category": CategoryColumn(name, weight, levels, one_gap=False),
        "text": TextColumn(name, weight, levels if kind == "text" else [], np.array(idf)),
    }[kind]


def _usual(column: Column, first_feature: Any) -> Usual:
    """The stored rows show what a number was like. Other columns' values were mostly known."""
    signal: Array = np.zeros(1)
    if isinstance(column, NumberColumn):
        signal = sparse.csr_matrix(first_feature).toarray()[:, 0] / column.weight + column.centre
    return Usual.fit(column, [signal])

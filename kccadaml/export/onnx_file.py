"""The whole graph, with its outputs and its metadata, checked against the model."""

import json
from typing import Any, Protocol

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
from scipy.special import ndtri

from kccadaml import __version__
from kccadaml.columns.date import DateColumn
from kccadaml.columns.schema import Schema
from kccadaml.columns.score_columns import ScoreColumns
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Predictor
from kccadaml.evidence.evidence import Evidence
from kccadaml.export import inputs
from kccadaml.export.graph import DOUBLE, STRING, Graph, Tensor, side_by_side
from kccadaml.export.learners import Features, for_each_site, tree_sums
from kccadaml.export.predictors import REFIT, predict
from kccadaml.export.trial_rows import trial_rows
from kccadaml.io.frames import from_arrow
from kccadaml.io.table import listed
from kccadaml.learners.noise import SCALE_FLOOR
from kccadaml.outputs.decisions import DecisionRule, OutputRule
from kccadaml.outputs.intervals import FEATURE_CLIP, PredictionInterval

# So many of the trial rows must agree this closely: in probability, or in standard deviations.
MIN_AGREEING, TOLERANCE = 0.995, 1e-3


class ExportedModel(Protocol):
    @property
    def schema(self) -> Schema: ...
    @property
    def predictor(self) -> Predictor: ...
    @property
    def output_rule(self) -> OutputRule: ...
    @property
    def fit_evidence(self) -> Evidence: ...
    @property
    def background(self) -> Matrix: ...
    @property
    def has_rows(self) -> bool: ...

    def outputs_for_block(self, X: Matrix) -> Array: ...


def onnx_bytes(model: ExportedModel) -> bytes:
    _require_exportable(model)
    graph, schema, rule = Graph(), model.schema, model.output_rule
    X = _features(graph, model, takes_matrix=bool(schema.matrix))
    predictions = predict(model.predictor, X)
    if isinstance(rule, DecisionRule):
        outputs = _decision(rule, predictions, schema.classes or [])
    else:
        outputs = _interval(rule, predictions, X)
    # A name can be only an input's or an output's.
    while shared := outputs.keys() & graph.inputs.keys():
        outputs = {name + "_" * (name in shared): output for name, output in outputs.items()}
    proto = graph.finish(outputs)
    proto.producer_name, proto.producer_version = "kccadaml", __version__
    onnx.helper.set_model_props(proto, {k: json.dumps(v) for k, v in _metadata(model).items()})
    content: bytes = proto.SerializeToString()
    _check(content, model)
    return content


def _series(model: ExportedModel) -> list[ExportedModel]:
    """It, and the models that it updates."""
    earlier = getattr(model.schema.old_model, "model", None)
    return [model, *(_series(earlier) if earlier else ())]


def _require_exportable(model: ExportedModel) -> None:
    columns = [column for each in _series(model) for column in each.schema.columns]
    for kind, content in (("text", "free text"), ("image", "images")):
        if names := list(dict.fromkeys(repr(c.name) for c in columns if c.kind == kind)):
            raise InputError(
                f"Column {listed(names)} has {content}, which a graph cannot read. Serve the model "
                "with kccadaml.load_model(path).predict(records). Or fit with your own encoder's "
                "vectors in its place, and export that model."
            )
    if model.has_rows:
        raise InputError(REFIT)


def _features(graph: Graph, model: ExportedModel, takes_matrix: bool) -> Tensor:
    schema, old = model.schema, model.schema.old_model
    blocks = [inputs.column_features(graph, column) for column in schema.columns]
    if matrix := schema.matrix:
        if takes_matrix:
            raw = graph.input(inputs.MATRIX_INPUT, DOUBLE, len(matrix.fill))
        else:
            raw = side_by_side([inputs.numbers(graph, name) for name in matrix.names])
        blocks = [inputs.matrix_features(raw, matrix)]
    if not old:
        return side_by_side(blocks)
    if isinstance(old, ScoreColumns):
        scores = inputs.old_scores(graph, old)
    else:
        earlier = _series(model)[1]
        scores = predict(earlier.predictor, _features(graph, earlier, takes_matrix))
        if isinstance(earlier.output_rule, PredictionInterval):
            scores = scores.clip(*earlier.output_rule.limits)
    lacks_scores = scores.apply("IsNaN").any()
    return side_by_side([*blocks, lacks_scores.where(0, scores), lacks_scores.where(0, 1)])


def _decision(rule: DecisionRule, predictions: Tensor, classes: list[str]) -> dict[str, Any]:
    weighted = predictions * rule.class_weights.astype(float)
    numbers = (weighted * rule.costs.astype(float)).apply("ArgMax", axis=1, keepdims=0)
    return {
        "probabilities": (weighted / weighted.sum(), DOUBLE, (len(classes),)),
        "prediction": (
            numbers.graph.node("Gather", np.array(classes, object), numbers),
            STRING,
            (),
        ),
    }


def _interval(rule: PredictionInterval, predictions: Tensor, X: Tensor) -> dict[str, Any]:
    values = predictions.clip(*rule.limits)
    base = values if rule.inlier_range is None else values.clip(*rule.inlier_range)
    half = rule.multiplier * base.apply("Max", rule.floor) ** rule.power
    if scale := rule.scale:
        table = Features(scale.preprocessor, X).table
        sizes = tree_sums(scale.forest, table) if scale.forest else 1
        half = half * (sizes + SCALE_FLOOR) ** scale.exponent
        if len(scale.features):
            features = (table.columns(scale.features) - scale.centre) / scale.deviation
            half *= features.clip(-FEATURE_CLIP, FEATURE_CLIP).times([scale.slopes]).apply("Exp")
        if scale.site and scale.site_factors is not None:
            half *= for_each_site(scale.site, scale.site_factors[:, None], X)
    half += ndtri((1 + rule.level) / 2) * rule.excess_variation * (values - base).apply("Abs")
    ends = {"prediction": values, "low": values - half, "high": values + half}
    return {name: (end.clip(*rule.limits).columns(0), DOUBLE, ()) for name, end in ends.items()}


def _metadata(model: ExportedModel) -> dict[str, Any]:
    schema, evidence, rule = model.schema, model.fit_evidence, model.output_rule
    expected = evidence.shipped.model_dump(include={"error", "low", "high"})
    columns = [column for each in _series(model)[::-1] for column in each.schema.columns]
    metadata = {
        "label": schema.label,
        "expected_error": expected | {"measure": "error in percent" if schema.classes else "rmse"},
        "columns": {column.name: column.description for column in columns},
    }
    if isinstance(rule, PredictionInterval):
        return metadata | {"level": rule.level}
    return metadata | {"classes": schema.classes, "costs": rule.costs.tolist()}


def _check(content: bytes, model: ExportedModel) -> None:
    onnx.checker.check_model(content)
    session, rule = onnxruntime.InferenceSession(content), model.output_rule
    rows, data = _trial(model)
    found = session.run(None, {each.name: rows[each.name] for each in session.get_inputs()})
    outputs = model.outputs_for_block(model.schema.encode(data)[0])
    points = rule.point_predictions(outputs)
    if isinstance(rule, DecisionRule):
        agrees = np.abs(found[0].T - rule.adjusted(outputs)).max(axis=0) < TOLERANCE
        agrees &= found[1] == np.array(model.schema.classes, object)[points]
    else:
        wanted = np.vstack([points, rule.bounds(outputs)])
        agrees = np.isclose(found, wanted, rtol=1e-6, atol=TOLERANCE * wanted.std()).all(axis=0)
    if agrees.mean() < MIN_AGREEING:
        raise InputError(
            f"The graph agrees with the model on only {agrees.mean():.1%} of some trial rows, so "
            "it is not written. Serve the model with kccadaml.load_model(path).predict(records)."
        )


def _trial(model: ExportedModel) -> tuple[dict[str, Array], Any]:
    """The same rows for the graph and for the model."""
    rows: dict[str, Array] = {}
    for each in _series(model)[::-1]:
        rows |= trial_rows(each.schema, each.background)
        if each.schema.matrix:
            rows |= dict(zip(each.schema.names, rows[inputs.MATRIX_INPUT].T, strict=True))
    if model.schema.matrix and not isinstance(model.schema.old_model, ScoreColumns):
        return rows, rows[inputs.MATRIX_INPUT]
    cells = {name: pa.array(list(values), from_pandas=True) for name, values in rows.items()}
    for column in (column for each in _series(model) for column in each.schema.columns):
        if isinstance(column, DateColumn):
            cells[column.name] = pa.array(rows[column.name].astype("datetime64[s]"))
    return rows, from_arrow("The trial", pa.table(cells))

"""Check a model that was read from a file, so that damage cannot hang it or give a wrong number.

Each field is checked against its annotation and `ARRAY_SHAPES`. That the parts fit each other is
then shown by predicting a few rows.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.score_columns import ScoreColumns
from kccadaml.columns.tags import SEPARATORS, TagsColumn
from kccadaml.core.bloom import N_GRIDS
from kccadaml.core.problem import CONSTANT, Predictor
from kccadaml.core.settings import KERNELS
from kccadaml.evidence.metrics import METRICS
from kccadaml.kernels.kernel import Kernel
from kccadaml.learners.segments import ExcessModel
from kccadaml.model.model import Model
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.storage.parts import STORED_NAMES
from kccadaml.values.labels import MAX_CLASSES

# By a part's stored name: each array's axes. Axes of one name have one length within the part.
ARRAY_SHAPES = {
    "date column": "centre[n] deviation[n] parts[n]",
    "text column": "terms[n] idf[n]",
    "matrix columns": "fill[n] flagged[flags] roles[features]",
    "fences": "low[n] high[n]",
    "embedding": "centre[n]",
    "pretrained": "fingerprint[probes,width]",
    "tuned encoder": "head_weights[scores,width] head_bias[scores]",
    "usual": "edges[edges] shares[domains,bins] plausible[2] level_shares[levels] odd_sites[odd]",
    "seen rows": "spacing[features]",
    "decision": "costs[classes] class_weights[classes]",
    "validation": "held_out[classes,rows] on_target[classes,sample]",
    "labels": "rows[n] y[n] weights[n] groups[n]",
    "interval": "levels[n] multipliers[n] inlier_range[2]",
    "row scale": "features[n] centre[n] deviation[n] slopes[n] site_factors[codes]",
    "mixed model": "sloped[n] site_weights[codes,scores,features]",
    "mixture": "members[n] weights[n]",
    "kernel predictor": "weights[scores,rows] slopes[scores,features]",
    "basis": "rows[rows,features] views[rows,components]",
    "kernel": "scale[n] centre[n] components[n,components]",
    "student": "teacher_weights[teachers] bias[scores,1]",
    "version 3 student": "teacher_weights[teachers] bias[scores,1] kernels[kernels] "
    "amplitudes[kernels,2] training_X[rows,features] dual_coefficients[scores,rows]",
    "expansion": "centroids[n,features] coefficients[scores,n] slopes[scores,features] "
    "term_slopes[scores,terms] bias[scores,1]",
    "view": "scale[n] centre[n] distance_weights[n] term_centre[terms]",
    "panel": "feature_importances[n]",
    "teacher": "bias[scores,1]",
    "version 2 teacher": "bias[scores,1]",
    "design": "numbers[n] flags[a] rare_flags[b] terms[c] vectors[d] mean[n] deviation[n] "
    "quantiles[n,knots] normal_scores[n,knots] limits[2,n]",
    "linear": "weights[scores,features] bias[scores,1]",
    "trees": "roots[trees] feature[nodes] threshold[nodes] left[nodes] values[nodes,outputs]",
    "network": "centre[n]",
    "excess": "features[n]",
    "rules": "features[n] signs[n] cuts[n]",
    "score features": "outputs[n]",
    "correction": "site_weights[codes,scores,2]",
    "old predictor": "floors[classes,1]",
}
# These go by a field's name, in any part.
INDICES = {"roots", "feature", "left", "features", "outputs", "flagged", "roles"}
INDICES |= {"numbers", "flags", "rare_flags", "terms", "vectors", "filters", "sloped", "odd_sites"}
MAY_BE_INFINITE = {"threshold", "plausible", "lowest", "highest"}
POSITIVE = {"deviation", "costs", "level", "levels", "training_share", "n_classes", "n_outputs"}
POSITIVE |= {"site_factors", "n_sites"}
NOT_NEGATIVE = {"multipliers", "class_weights", "shares", "smoothing", "floors", "length", "idf"}
NOT_NEGATIVE |= {"chance", "spacing", "level_shares", "typical_noise"}
NOT_NEGATIVE |= {"held_out", "on_target", "weight", "n_numbers", "n_later_features", "rarer_class"}
UPPER_LIMITS = {"n_classes": MAX_CLASSES + 1, "n_outputs": MAX_CLASSES + 1, "power": 2, "chance": 1}


def check_stored(value: Any, kind: Any) -> None:
    """Raises one of Python's own errors, such as ValueError, if the value is damaged."""
    _require(_conforms(value, kind))


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError("the model's parts do not fit together")


def _conforms(value: Any, hint: Any, name: str = "") -> bool:
    """Whether the value has the annotated type throughout. Raises if a part of it is unusable."""
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return any(_conforms(value, alternative, name) for alternative in inner)
    if origin is Literal:
        return value in inner
    if isinstance(value, np.ndarray):
        has_type = value.dtype.kind in ("iu" if name in INDICES else "biuf")
        return origin in (np.ndarray, Any) and has_type and _is_in_range(value, name)
    if sparse.issparse(value):
        value.check_format(full_check=True)
        return origin is Any and _conforms(value.data, np.ndarray)
    if is_dataclass(value):
        has_type = hasattr(value, "predict") if hint is Predictor else isinstance(value, origin)
        if has_type:
            _check_part(value)
        return has_type
    if isinstance(value, list | dict) and origin is type(value):
        items = value.values() if isinstance(value, dict) else value
        if inner[-1] is str:  # a text column has many terms
            return all(type(item) is str for item in items)
        return inner[-1] is Any or all(_conforms(item, inner[-1], name) for item in items)
    if origin in (float, int) and type(value) in (origin, int):
        return _is_in_range(np.float64(value), name)
    return value is None if hint is Any else type(value) is origin


def _is_in_range(values: Any, name: str) -> bool:
    if name in MAY_BE_INFINITE:
        return not np.isnan(values).any()
    if name in POSITIVE and (values <= 0).any():
        return False
    if name in INDICES | NOT_NEGATIVE and (values < 0).any():
        return False
    return bool(
        np.isfinite(values).all() and not (name in UPPER_LIMITS and values > UPPER_LIMITS[name])
    )


_type_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _check_part(part: Any) -> None:
    hints = _type_hints(type(part))
    _require(*(_conforms(getattr(part, f.name), hints[f.name], f.name) for f in fields(part)))
    lengths = {"1": 1, "2": 2}
    for entry in ARRAY_SHAPES.get(STORED_NAMES[type(part)], "").split():
        name, axes = entry.removesuffix("]").split("[")
        stored = getattr(part, name)
        for value in stored.values() if isinstance(stored, dict) else [stored]:
            if value is not None:
                shape = (len(value),) if isinstance(value, list) else value.shape
                pairs = zip(axes.split(","), shape, strict=True)
                _require(*(lengths.setdefault(axis, size) == size for axis, size in pairs))
    if isinstance(part, Kernel):
        _require(part.name in KERNELS)
    elif isinstance(part, TagsColumn):
        _require(part.separator in list(SEPARATORS))
    elif isinstance(part, MatrixColumns):
        _require(part.encode(np.zeros((1, len(part.bounds.low)))).shape == (1, len(part.roles)))
    elif isinstance(part, ScoreColumns):
        _require(
            len(part.names) == (len(part.classes or ()) if part.form == "probabilities" else 1)
        )
    elif isinstance(part, ExcessModel):  # the rows that are predicted below may not reach it
        _require(part.forest.predict(np.zeros((1, len(part.features)))).shape == (1, 1))
    elif isinstance(part, Model):  # also one inside an update
        _check_fits_schema(part)
        _check_evidence(part)
        _check_predicts(part)


def _check_fits_schema(model: Model) -> None:
    schema, rule, n_classes = model.schema, model.output_rule, len(model.classes or ())
    if isinstance(rule, DecisionRule):
        _require(len(rule.costs) == len(set(schema.classes or ())) == n_classes > 1)
        _require(rule.class_weights.any())
    else:
        assert isinstance(rule, PredictionInterval)
        _require(schema.classes is None, rule.lowest <= rule.highest, rule.level < 1)
        _require(len(rule.levels), rule.lowest < np.inf, rule.highest > -np.inf)
    _require(len(schema.columns) <= len(model.profiles) <= len(schema.watched))
    for profile in model.profiles:
        _require(profile.shares.shape[0], profile.shares.shape[1] == len(profile.edges) + 2)
        odd, site = profile.odd_sites, schema.site_feature
        _require(odd is None or not site or (odd < site.n_sites).all())
    for column, profile in zip(schema.columns, model.profiles, strict=False):
        shares, n_levels = profile.level_shares, len(getattr(column, "levels", ()))
        _require(shares is None or len(shares) == n_levels + 2 > 2)
        _require(column.weight > 0, column.units.shape == (2, len(column.features)))
        _require(getattr(column, "decimal_mark", None) in (None, ".", ","))
    _require({schema.label_decimal_mark, schema.read_options.decimal} <= {None, ".", ","})
    _require(model.background.shape[0], model.background.shape[1:] == schema.roles.shape)
    _require(model.seen.spacing.shape == schema.roles.shape)
    for bits in model.seen.filters:
        _require(bits.dtype == np.uint8, bits.ndim == 2, len(bits) == N_GRIDS, bits.size)
    if validation := model.validation:
        y, held_out = validation.labels.y, validation.held_out
        _require(len(validation.on_target) == n_classes, validation.shipped in held_out)
        _require(y.dtype.kind in "iu", (y >= 0).all(), (y < n_classes).all())
        _require(
            held_out[validation.shipped].shape[1] == len(y), (validation.labels.weights > 0).all()
        )
        _require((validation.rarer_class or 0) < n_classes)


def _check_evidence(model: Model) -> None:
    """Its types were checked as it was read."""
    evidence = model.fit_evidence
    _require(evidence.metric in METRICS, evidence.positive in (None, *(model.classes or ())))
    _require((evidence.sampling.entities or 0) >= 0, np.isfinite(evidence.drift.worst))
    compared = [*model.validation.held_out, CONSTANT] if model.validation else []
    for name in (evidence.method, *compared):
        estimate = evidence.models[name]
        json.dumps(estimate.to_dict(), allow_nan=False)
        _require(*((f.low is None) == (f.high is None) for f in estimate.metrics.values()))
        _require((estimate.error is None) == (estimate.low is None) == (estimate.high is None))


def _check_predicts(model: Model) -> None:
    """On three rows, with which an array of the wrong shape is unlikely to broadcast."""
    schema = model.schema
    rows = np.zeros((3, len(schema.roles)))
    # One row sets about 100 features, and the last, which says that an old model gave scores.
    rows[1, :: max(1, len(schema.roles) // 100)] = rows[1, -1] = 1
    with np.errstate(all="ignore"):
        outputs = model.outputs_for_block(sparse.csr_matrix(rows))
        variances = model.output_rule.noise_variance(outputs)
    _require(outputs.shape == (len(schema.classes) if schema.classes else 2, len(rows)))
    _require(not np.isnan(variances).any())

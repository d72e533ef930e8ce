"""The names under which a model file stores each class and its fields.

Stored names are the format, and never change. Names in the code may: they are mapped here.
A field that is not listed is stored under its name in the code, so renaming it needs an entry.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from kccadaml.columns.category import CategoryColumn
from kccadaml.columns.date import DateColumn
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.matrix import MatrixColumns
from kccadaml.columns.number import NumberColumn
from kccadaml.columns.outliers import OutlierBounds
from kccadaml.columns.schema import Schema
from kccadaml.columns.score_columns import ScoreColumns
from kccadaml.columns.site import SiteColumn
from kccadaml.columns.tags import TagsColumn
from kccadaml.columns.text import TextColumn
from kccadaml.columns.tuned import TunedColumns
from kccadaml.columns.vectors import Embedding, ImageColumn, VectorColumn
from kccadaml.core.problem import Labels, Rules, ScoreFeatures
from kccadaml.core.responses import Classes, Number
from kccadaml.core.sites import SiteFeature
from kccadaml.encoders.encoder import Pretrained
from kccadaml.encoders.fine_tuning import TunedEncoder
from kccadaml.encoders.text_settings import OnnxSettings
from kccadaml.evidence.evidence import Evidence
from kccadaml.io.table import ReadOptions
from kccadaml.kernels.kernel import Kernel
from kccadaml.kernels.predictor import Basis, KernelPredictor
from kccadaml.learners.features import Preprocessor
from kccadaml.learners.linear import LinearModel
from kccadaml.learners.links import LogitLink, LogLink
from kccadaml.learners.network import Network
from kccadaml.learners.old_model import Correction, OldPredictor
from kccadaml.learners.segments import ExcessModel, SumPredictor
from kccadaml.learners.teacher_models import Teacher
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.learners.trees import Trees
from kccadaml.members.combining import Mixture
from kccadaml.members.mixed_model import MixedModel
from kccadaml.members.old_student import Version3Student
from kccadaml.members.pooled import PooledModel
from kccadaml.members.score_forest import ScoreForest
from kccadaml.members.student import Student
from kccadaml.members.student_kernel import Expansion, StudentKernel
from kccadaml.model.model import Model
from kccadaml.model.updating import EarlierModel
from kccadaml.outputs.decisions import DecisionRule, Validation
from kccadaml.outputs.intervals import PredictionInterval, RowScale
from kccadaml.runtime.archive import Fields, field_values
from kccadaml.storage.old_parts import (
    LogTransform,
    Version1CategoryColumn,
    Version2Teacher,
)
from kccadaml.task.seen_rows import SeenRows

Converter: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Part:
    """A class, and how its stored form differs."""

    kind: type
    field_names: dict[str, str] = field(default_factory=dict)  # from the code to the file
    # By a field's name: the functions that turn its value into the stored one, and back.
    converters: dict[str, tuple[Converter, Converter]] = field(default_factory=dict)


def _renamed(values: dict[Any, Any]) -> tuple[Converter, Converter]:
    return (lambda value: values.get(value, value)), lambda value: _inverted(values).get(
        value, value
    )


_TEACHER = Part(
    Teacher,
    {"feature_set": "form", "link": "logs"},
    {"feature_set": _renamed({None: "", "linear": "straight", "additive": "bent"})},
)
_STUDENT_FIELDS = {
    "teachers": "panel",
    "teacher_weights": "slopes",
    "kernels": "views",
    "amplitudes": "sizes",
    "training_X": "rows",
    "dual_coefficients": "coefficients",
}

# All that a file can hold, by its stored name.
PARTS = {
    "model": Part(
        Model,
        {"output_rule": "answering", "profiles": "usual", "fit_evidence": "evidence"},
        {"fit_evidence": (Evidence.to_dict, Evidence.from_dict)},
    ),
    "schema": Part(Schema, {"read_options": "reading", "label_decimal_mark": "label_mark"}),
    "reading": Part(ReadOptions),
    "image column": Part(ImageColumn),
    "vector column": Part(VectorColumn),
    "date column": Part(DateColumn),
    "number column": Part(NumberColumn, {"flags_missing": "gaps", "decimal_mark": "mark"}),
    "text column": Part(TextColumn),
    "category column": Part(CategoryColumn),
    "matrix columns": Part(MatrixColumns, {"bounds": "fences", "flagged": "gaps"}),
    "fences": Part(OutlierBounds),
    "embedding": Part(Embedding),
    "pretrained": Part(Pretrained),
    "tuned columns": Part(TunedColumns),
    "tuned encoder": Part(TunedEncoder),
    "onnx settings": Part(OnnxSettings),
    "usual": Part(ColumnProfile, {"plausible": "far"}),
    "seen rows": Part(SeenRows),
    "classes": Part(Classes, {"n_classes": "n_outputs"}),
    "number": Part(Number),
    "decision": Part(DecisionRule),
    "validation": Part(Validation),
    "labels": Part(Labels),
    "interval": Part(
        PredictionInterval, {"inlier_range": "ordinary", "excess_variation": "excess_spread"}
    ),
    "row scale": Part(RowScale, {"preprocessor": "design"}),
    "mixture": Part(Mixture),
    "kernel predictor": Part(KernelPredictor),
    "basis": Part(Basis),
    "kernel": Part(Kernel),
    "student": Part(Student, _STUDENT_FIELDS),
    "version 3 student": Part(Version3Student, _STUDENT_FIELDS),
    "expansion": Part(Expansion),
    "view": Part(StudentKernel, {"is_text": "of_text"}),
    "panel": Part(
        TeacherEnsemble,
        {
            "preprocessor": "design",
            "members": "teachers",
            "feature_importances": "importance",
            "is_text_task": "text_leads",
            "source_is_informative": "has_pattern",
        },
    ),
    "teacher": _TEACHER,
    "version 2 teacher": Part(
        Version2Teacher, _TEACHER.field_names | {"logs": "transform"}, _TEACHER.converters
    ),
    "logs": Part(LogTransform, {"max_log": "highest"}),
    "design": Part(Preprocessor, {"mean": "centre", "quantiles": "knots"}),
    "linear": Part(LinearModel),
    "trees": Part(Trees),
    "pooled": Part(PooledModel, {"preprocessor": "design"}),
    "sum": Part(SumPredictor),
    "excess": Part(ExcessModel),
    "rules": Part(Rules),
    "score columns": Part(ScoreColumns),
    "earlier model": Part(EarlierModel),
    "version 1 category column": Part(Version1CategoryColumn),
    "score features": Part(ScoreFeatures),
    "old predictor": Part(OldPredictor),
    "correction": Part(Correction),
    "score forest": Part(ScoreForest),
    "tags column": Part(TagsColumn),
    "site column": Part(SiteColumn),
    "site feature": Part(SiteFeature),
    "mixed model": Part(MixedModel),
    "network": Part(Network),
    "log link": Part(LogLink),
    "logit link": Part(LogitLink),
}
STORED_NAMES = {part.kind: name for name, part in PARTS.items()}


def describe_part(instance: Any) -> tuple[str, Fields]:
    """Its stored name and fields. Raises KeyError for a class that no file can hold."""
    name, values = STORED_NAMES[type(instance)], field_values(instance)
    part = PARTS[name]
    for key, (to_file, _) in part.converters.items():
        values[key] = to_file(values[key])
    return name, {part.field_names.get(key, key): value for key, value in values.items()}


def build_part(name: str, stored: Fields) -> Any:
    """The inverse of `describe_part`."""
    part = PARTS[name]
    names_in_code = _inverted(part.field_names)
    values = {names_in_code.get(key, key): value for key, value in stored.items()}
    for key, (_, from_file) in part.converters.items():
        values[key] = from_file(values[key])
    return part.kind(**values)


def _inverted(mapping: dict[Any, Any]) -> dict[Any, Any]:
    return {value: key for key, value in mapping.items()}

"""The input of `build_task`: the rows of all domains as one labelled matrix."""

from dataclasses import dataclass, field, replace

import numpy as np

from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.schema import RowNames, Schema
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.draws import Draws
from kccadaml.core.problem import OldScores, Segment
from kccadaml.task.label_outliers import clip_labels
from kccadaml.task.ordering import OrderedRows, order_rows
from kccadaml.task.row_context import RowContext


@dataclass(frozen=True)
class DataDescription:
    """What a model needs to know of its rows, beside their features."""

    schema: Schema
    profiles: list[ColumnProfile]
    source_names: list[str]
    old_model: OldModel | None = None  # as the user gave it; the schema may keep only its `first`
    segments: Array | None = None  # of the target's rows, as they were given
    segment_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GivenOldModel:
    model: OldModel
    features: Array  # from its `encode`, and zero on the source's rows
    is_update: bool  # whether the schema keeps an earlier model in its place
    at_new_sites: Array | None = None  # its features if it did not know the rows' sites


@dataclass(frozen=True)
class Domains:
    """The encoded rows of all domains, as the files give them. Arrays have one entry per row."""

    X: Matrix
    y: Array  # class numbers or values, and NaN where unlabelled
    domain: Array  # each source's number from 0, and -1 for the target
    weights: Array
    marks: Array  # from `suggest`, or ""; see `draws.py`
    schema: Schema
    source_names: list[str]
    ids: list[str]  # of the target file's rows, which come first among the target's
    profiles: list[ColumnProfile]
    context: RowContext = field(default_factory=RowContext)
    segments: list[Segment] = field(default_factory=list)
    old: GivenOldModel | None = None
    image_names: dict[str, list[str]] = field(default_factory=dict)  # of the same rows as `ids`
    # A mask of labelled rows that would flatter the fit, such as those that an old model has seen.
    never_held_out: Array | None = None

    @property
    def row_names(self) -> RowNames:
        return RowNames(self.schema.id_name, self.ids, self.image_names)

    @property
    def description(self) -> DataDescription:
        old_model, context = self.old.model if self.old else None, self.context
        segments = None if context.segments is None else context.segments[self.domain < 0]
        named = self.schema, self.profiles, self.source_names
        return DataDescription(*named, old_model, segments, context.segment_names)

    @property
    def draws(self) -> Draws:
        return Draws.from_marks(self.marks)

    @property
    def training_only(self) -> Array:
        """A mask of the rows whose labels cannot judge a model fairly."""
        unknown_chance: Array = (self.marks != "") & ~self.draws.is_drawn
        excluded = self.never_held_out
        return unknown_chance if excluded is None else unknown_chance | excluded

    def not_judging_by(self, rows: Array) -> "Domains":
        """With the labels in this mask for training only."""
        earlier = self.never_held_out
        return replace(self, never_held_out=rows if earlier is None else earlier | rows)

    def with_labels(self, rows: Array) -> "Domains":
        """With only the labels in this mask."""
        return replace(self, y=np.where(rows, self.y, np.nan))

    def ordered(self, seed: int) -> OrderedRows:
        n_classes = len(self.schema.classes) if self.schema.classes else None
        rows = self.X, self.schema.roles, self.y, self.domain, self.weights
        context = self.context.groups, self.context.times
        ordered = order_rows(*rows, n_classes, seed, *context, self.old_scores())
        schema, problem = self.schema, replace(ordered.problem, segments=self.segments)
        problem = replace(problem, tuned=schema.tuned_scores, site=schema.site_feature)
        return replace(ordered, problem=problem)

    def for_training(self) -> "Domains":
        """With a number's outliers clipped."""
        if self.schema.classes:
            return self
        old_values = old.predictions[0] if (old := self.old_scores()) else None
        y, segments = clip_labels(self.X, self.y, self.domain, self.schema.label, old_values)
        return replace(self, y=y, segments=segments)

    def old_scores(self) -> OldScores | None:
        if not (self.old and self.schema.old_model):
            return None
        given, kept, classes = self.old.model, self.schema.old_model, self.schema.classes
        read, blind = given.score_features(classes).predict, self.old.at_new_sites
        return OldScores(
            kept.score_features(classes),
            read(self.old.features),
            is_model_file=given.is_model_file,
            is_update=self.old.is_update,
            expected_rmse=given.expected_rmse,
            at_new_sites=None if blind is None else read(blind),
        )

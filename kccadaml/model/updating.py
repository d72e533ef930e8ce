"""Update one of our own models: it becomes the old model, and passes its settings on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kccadaml.columns.column import IGNORED
from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import COLUMN_OPTIONS, TableOptions
from kccadaml.core.arrays import Array, Matrix, append_columns, stack_rows
from kccadaml.core.bloom import ChanceMatches
from kccadaml.core.errors import InputError
from kccadaml.core.hashing import row_hashes
from kccadaml.core.problem import OLD_MODEL
from kccadaml.core.settings import OutputOptions
from kccadaml.io.table import ReadOptions, Table, normalise_text
from kccadaml.model.dropping_rows import drop_rows
from kccadaml.model.model import Model
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.values.categories import class_key


@dataclass(frozen=True)
class EarlierModel(OldModel):
    """A model that is stored inside its update, and reads the same rows."""

    model: Model

    is_model_file = True

    @classmethod
    def of(cls, model: Model) -> "EarlierModel":
        inner = model.schema.old_model
        if isinstance(inner, EarlierModel) and model.fit_evidence.method == OLD_MODEL:
            return inner  # an update with no labels changed nothing
        return cls(model.classes, model)

    @property
    def headers(self) -> list[str]:
        inner = self.model.schema.old_model
        return [*self.model.schema.names, *(inner.headers if inner else ())]

    @property
    def score_headers(self) -> list[str]:
        inner = self.model.schema.old_model
        return inner.score_headers if inner else []

    @property
    def description(self) -> str:
        return "scores that the old model reads"

    def scores(self, data: Table | Matrix) -> Array:
        self._require_columns(data)
        return self._scores_for_features(self.model.schema.encode(data)[0])

    def encode_for_fit(self, targets: Sequence[Table | Matrix]) -> Array:
        for data in targets:
            self._require_columns(data)
        own = replace(self.model.schema, old_model=None)
        X = stack_rows([own.encode(data)[0] for data in targets])
        if inner := self.model.schema.old_model:
            X = append_columns(X, inner.encode_for_fit(targets))
        # A score's last bits vary with its row's place in a batch, and the folds go by its hash.
        _, distinct, places = np.unique(row_hashes(X, 0), return_index=True, return_inverse=True)
        return self._features(self._scores_for_features(X[distinct]))[places]

    def _scores_for_features(self, X: Matrix) -> Array:
        outputs = self.model.outputs_for_features(X)
        if self.classes:
            return outputs.T
        return self.model.output_rule.point_predictions(outputs)[:, None]

    def at_new_sites(self, data: Table | Matrix) -> Table | None:
        if not ((site := self.model.schema.site) and isinstance(data, Table)):
            return None
        others = {key: name for key, name in data.headers.items() if key != normalise_text(site)}
        return data.with_headers(others).with_empty([site])

    def first(self) -> "EarlierModel":
        inner = self.model.schema.old_model
        return inner.first() if isinstance(inner, EarlierModel) else self

    @property
    def expected_rmse(self) -> float | None:
        return None if self.classes else self.model.fit_evidence.shipped.error

    @property
    def label_unit(self) -> str:
        return self.model.schema.label_unit

    def training_rows(self, data: Table | Matrix) -> Array:
        X = self.model.schema.encode_columns(data)[0]
        return self.model.matches_seen(data, X)

    @property
    def chance_matches(self) -> ChanceMatches:
        return self.model.chance_matches

    def having_seen(self, targets: Sequence[Table | Matrix], is_labelled: Array) -> "EarlierModel":
        schema, seen = self.model.schema, self.model.seen
        keys = [seen.keys_of(schema.encode_columns(data)[0], schema.roles) for data in targets]
        seen = seen.adding(np.hstack(keys)[:, is_labelled])
        return replace(self, model=replace(self.model, seen=seen))

    def without_rows(self, targets: Sequence[Table | Matrix]) -> "EarlierModel":
        if not self.model.has_rows:
            return self
        for data in targets:
            self._require_columns(data)
        return replace(self, model=drop_rows(self.model, targets))

    def column_profiles(self) -> dict[str, ColumnProfile]:
        pairs = zip(self.model.schema.columns, self.model.profiles, strict=False)
        return {column.name: profile for column, profile in pairs}

    def read_options(self, stated: ReadOptions) -> ReadOptions:
        return self.model.read_options(stated.encoding, stated.decimal, stated.no_header or None)

    def table_options(self, stated: TableOptions, target: Table) -> TableOptions:
        """Its columns keep their kinds and encoders, unless the user states others."""
        self._require_columns(target)
        read = set(map(normalise_text, self.headers))
        if ignored := [name for name in stated.ignore if normalise_text(name) in read]:
            raise InputError(
                f"The old model reads {ignored[0]!r}, so an update cannot ignore it. To be rid of "
                "that column, fit a new model."
            )
        schema, values = self.model.schema, super().table_options(stated, target).model_dump()
        roles = {"id": schema.id, "group": schema.group, "time": schema.time, "site": schema.site}
        named = [name for key in (*COLUMN_OPTIONS, "old_scores") for name in values[key]]
        named += filter(None, [stated.label, stated.domain, stated.id, stated.group, stated.site])
        is_free = set(target.headers).difference(map(normalise_text, named)).__contains__
        kinds = {column.name: column.kind for column in schema.columns}
        kinds |= {name: "ignore" for name, why in schema.unused.items() if why == IGNORED}
        for name, kind in kinds.items():
            if kind in COLUMN_OPTIONS and is_free(normalise_text(name)):
                values[kind].append(name)
        for role, header in roles.items():
            if header and values[role] is None and is_free(normalise_text(header)):
                values[role] = header
        if schema.by and schema.by in target and not (stated.by or schema.is_by_site):
            values["by"] = schema.by
        for column in schema.columns:
            if encoder := getattr(column, "encoder", None):
                key = "image_encoder" if column.kind == "image" else "encoder"
                values[key] = values[key] or encoder.full_name
        return TableOptions(**values)

    def output_options(self, stated: OutputOptions, classes: list[str] | None) -> OutputOptions:
        """It decides and reports as it did, unless the user states otherwise."""
        evidence, rule = self.model.fit_evidence, self.model.output_rule
        values: dict[str, Any] = {"metric": evidence.metric}
        if not isinstance(rule, DecisionRule):
            values["level"] = rule.level
        elif not stated.stated_rules:
            values["positive"], threshold = evidence.positive, evidence.threshold
            if threshold and len(classes or ()) == 2:
                positive, value = stated.positive or threshold.class_name, threshold.value
                is_same = class_key(positive) == class_key(threshold.class_name)
                # A recall or a share that was asked for is found anew.
                asked = threshold.model_dump(include={"recall", "share"}, exclude_none=True)
                values |= (asked or {"threshold": value}) if is_same else {"threshold": 1 - value}
                values["positive"] = positive
            elif np.ptp(rule.costs) > 0:
                values["cost"] = dict(zip(self.classes or (), rule.costs.tolist(), strict=True))
        given = stated.model_dump(include=set(OutputOptions.model_fields), exclude_none=True)
        return OutputOptions(**values | given)

    def _require_columns(self, data: Table | Matrix) -> None:
        if isinstance(data, Table):
            for name in self.model.schema.names:
                data.column(name, "The old model needs it: add it, with empty cells if unknown.")
        elif not self.model.schema.matrix:
            raise InputError(
                "The old model was fitted on named columns. Pass X as a DataFrame, to "
                "AdaptiveClassifier or AdaptiveRegressor."
            )

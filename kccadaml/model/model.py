"""A fitted model that takes tables."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.columns.drift import ColumnProfile
from kccadaml.columns.schema import RowNames, Schema, row_numbers
from kccadaml.core.arrays import Array, Matrix, row_blocks
from kccadaml.core.bloom import ChanceMatches
from kccadaml.core.errors import InputError, keyword_spelling, option
from kccadaml.core.problem import Predictor
from kccadaml.core.settings import REASONS, DecisionOptions, ExplainOptions, parse_options
from kccadaml.evidence.by_segment import Guesser
from kccadaml.evidence.evidence import Evidence
from kccadaml.evidence.verdict import under_new_rule
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.explain.reasons import reasons_table
from kccadaml.explain.shapley import Explainer
from kccadaml.io.reader import as_table, stream_table
from kccadaml.io.table import ReadOptions, Table
from kccadaml.model.batches import BatchSample, check_batch
from kccadaml.model.evaluation import evaluate, response_of
from kccadaml.model.frames import Evaluated
from kccadaml.model.harm import with_earlier_features
from kccadaml.model.inputs import as_tables, given_tables
from kccadaml.model.labelling import suggestions_table
from kccadaml.model.later_rows import Request, file_names
from kccadaml.model.predictions import predictions_table
from kccadaml.model.suggest import DrawOptions
from kccadaml.outputs.decisions import (
    DecisionRule,
    OutputRule,
    Validation,
    adjusted_predictions,
    make_decision,
)
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.atomic import write_together
from kccadaml.runtime.fingerprint import EXPORT_LIBRARIES
from kccadaml.runtime.runner import Runner, serial
from kccadaml.task.further_labels import label_files
from kccadaml.task.seen_rows import SeenRows

MAX_BLOCK_ROWS, MIN_BLOCK_ROWS, BLOCK_CELLS = 16_384, 1024, 1_000_000
EXPLAINED_BLOCK_ROWS = 128


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """What `load_model` returns. docs/reference/python.md says which of it is public.

    `data` is the path of a table, a DataFrame, an Arrow table, a dict of columns, a record or a
    list of records. Columns are matched by name. A model that was fitted on an array takes
    arrays too.
    """

    schema: Schema
    predictor: Predictor
    output_rule: OutputRule
    profiles: list[ColumnProfile]
    best_params: dict[str, float]
    fit_evidence: Evidence
    background: Matrix  # the made-up typical rows that explanations start from
    seen: SeenRows
    validation: Validation | None = None  # of a classifier, unless it is very large
    has_rows: bool = False  # of its training data, as those of files before version 4 do
    typical_noise: float | None = None  # see `Guesser`; those files lack it

    @cached_property
    def path(self) -> str | None:
        """`load_model` sets it, so that a decision can name its command. No file stores it."""
        return None

    @cached_property
    def evidence(self) -> dict[str, Any]:
        return self.fit_evidence.to_dict()

    @property
    def classes(self) -> list[str] | None:
        return None if self.schema.classes is None else list(self.schema.classes)

    @property
    def positive_number(self) -> int | None:
        """The index of the class that one-class figures are for."""
        positive = self.fit_evidence.positive
        return self.classes.index(positive) if self.classes and positive is not None else None

    def predict(
        self, data: Any, *, encoding: str | None = None, decimal: str | None = None
    ) -> Array:
        """Each row's class, as text, or its value."""
        predicted = self.output_rule.point_predictions(self.outputs(data, encoding, decimal))
        return np.array(self.classes, dtype=object)[predicted] if self.classes else predicted

    def predict_proba(
        self, data: Any, *, encoding: str | None = None, decimal: str | None = None
    ) -> Array:
        """Each class's probability, (rows, classes), in the order of `classes`."""
        if not isinstance(self.output_rule, DecisionRule):
            raise InputError("This model predicts a number. Use predict or predict_interval.")
        return self.output_rule.adjusted(self.outputs(data, encoding, decimal)).T

    def predict_interval(
        self,
        data: Any,
        *,
        level: float | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> Array:
        """The low and the high end of each row's interval, (rows, 2). `level` is its coverage."""
        if not isinstance(self.output_rule, PredictionInterval):
            raise InputError("This model predicts classes. Use predict or predict_proba.")
        return self.output_rule.at(level).bounds(self.outputs(data, encoding, decimal)).T

    def explain(
        self,
        data: Any,
        reasons: int = REASONS,
        *,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> pa.Table:
        """Each row's prediction and its main reasons, as from `kccadaml predict --explain`."""
        if self._takes_as_matrix(data):
            return self.explain_features(self.checked_features(data), reasons)
        table = self._whole_table(data, self.read_options(encoding, decimal))
        return self.explain_features(self.checked_features(table), reasons, table)

    def table_for(self, data: Any) -> pa.Table:
        """What `kccadaml predict` writes."""
        table = self._whole_table(data, self.schema.read_options)
        return self.predictions(self.schema.row_names(table), self.schema.encode(table)[0])

    def explain_features(self, X: Matrix, reasons: int, table: Table | None = None) -> pa.Table:
        """Without their `table`, rows are named by their numbers."""
        reasons = parse_options(ExplainOptions, {"reasons": reasons}).reasons
        names = self.schema.row_names(table) if table else RowNames(*row_numbers(0, X.shape[0]))
        return self.predictions(names, X, reasons)

    def predictions(
        self, row_names: RowNames, X: Matrix, reasons: int = 0, run: Runner = serial
    ) -> pa.Table:
        """The table that `predict` writes, with that many reasons for each row."""
        table = predictions_table(self, row_names, self.outputs_for_features(X, run))
        if not reasons:
            return table
        arguments = self.classes, self.positive_number, reasons
        blocks = row_blocks(X.shape[0], 1, EXPLAINED_BLOCK_ROWS)
        parts = run(
            [partial(reasons_table, self.explainer, X[rows], *arguments) for rows in blocks]
        )
        explained = pa.concat_tables(parts)
        names = [*table.column_names, *explained.column_names]
        return pa.table([*table.columns, *explained.columns], names=names)

    @cached_property
    def explainer(self) -> Explainer:
        predict = partial(adjusted_predictions, self.predictor, self.output_rule)
        return Explainer(
            [predict], response_of(self.schema), FeatureMap.of(self.schema), self.background
        )

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write it as an ONNX graph, as `kccadaml export` does."""
        check_outputs({"ONNX": Path(path)})
        write_together({Path(path): self.onnx_writer()})

    def onnx_writer(self) -> Callable[[Path], object]:
        if not all(map(find_spec, EXPORT_LIBRARIES)):
            raise InputError("Export needs ONNX and its runtime. Run: pip install onnx onnxruntime")
        from kccadaml.export.onnx_file import onnx_bytes  # it imports those

        return partial(Path.write_bytes, data=onnx_bytes(self))

    def with_threshold(
        self,
        threshold: float | None = None,
        *,
        recall: float | str | None = None,
        share: float | str | None = None,
        positive: Any = None,
    ) -> "Model":
        """This model with another threshold, or with the one for a recall or a flagged share."""
        given = {"threshold": threshold, "recall": recall, "share": share, "positive": positive}
        options = parse_options(DecisionOptions, given)
        if not options.stated_rules:
            raise InputError(
                f"Give one of {option('threshold')}, {option('recall')} and {option('share')}."
            )
        if positive is None and self.validation:
            options = options.model_copy(update={"positive": self.validation.stated_positive})
        return self.with_decision(options)

    def with_decision(self, options: DecisionOptions) -> "Model":
        """With the rule, and the evidence, that a fit with these options would have."""
        classes, rule = self.classes, self.output_rule
        if not (classes and isinstance(rule, DecisionRule)):
            raise InputError(
                f"{option(options.stated_rules[0])} is for classes, and this model predicts a "
                "number. Leave it out."
            )
        validation = self.validation and replace(self.validation, stated_positive=options.positive)
        decision = make_decision(classes, options, rule.class_weights, validation)
        evidence = self.fit_evidence.replace(**decision.entries(classes))
        evidence = under_new_rule(evidence, decision, validation)
        return replace(
            self, output_rule=decision.rule, fit_evidence=evidence, validation=validation
        )

    def evaluate(
        self,
        data: Any,
        *,
        by: str | None = None,
        labels: Any = (),
        level: float | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> Evaluated:
        """Check later rows against what the fit expected, as `kccadaml evaluate --json` does.

        `data` and further `labels` are each a table or a list of them.
        """
        files = as_tables(data)
        asked = Request(
            files, as_tables(labels), by, self.read_options(encoding, decimal), self.path
        )
        with keyword_spelling():
            return Evaluated(evaluate(self.at_level(level), asked).to_dict(), files[0])

    @property
    def guesser(self) -> Guesser:
        evidence, classes = self.fit_evidence, self.schema.classes
        rmse = None if classes else evidence.shipped.error
        return Guesser(self.output_rule, classes, evidence.flagged_class, rmse, self.typical_noise)

    def matches_seen(self, data: Table | Matrix, X: Matrix) -> Array:
        """`SeenRows.matches`, for the rows that it or a model that it updates has learned from."""
        found, old = self.seen.matches(X, self.schema.roles), self.schema.old_model
        return np.maximum(found, old.training_rows(data)) if old else found

    @property
    def chance_matches(self) -> ChanceMatches:
        own, old = self.seen.chance_matches, self.schema.old_model
        return own.combined_with(old.chance_matches) if old and old.chance_matches else own

    def suggest(
        self,
        data: Any,
        n: int = 20,
        *,
        labels: Any = (),
        group: str | None = None,
        seed: int = 0,
        encoding: str | None = None,
        decimal: str | None = None,
    ) -> pa.Table:
        """Draw `n` rows to label next: the table that `kccadaml suggest` writes.

        `labels` has the earlier rounds, filled in: a table or a path, or a list of them.
        """
        options = parse_options(DrawOptions, {"n": n, "group": group, "seed": seed})
        target = self._whole_table(data, self.read_options(encoding, decimal))
        earlier = self.read_label_files(as_tables(labels))
        X = self.checked_features(target, may_refuse=False)
        return suggestions_table(self, target, X, earlier, options, Path(), as_text=False)

    def read_label_files(self, labels: Sequence[Any]) -> list[Table]:
        """Each is a table, or the path of a file or of a folder of files."""
        read_options = self.read_options(None, None, no_header=False)
        return [as_table(data, self.schema.headers, read_options) for data in label_files(labels)]

    def _whole_table(self, data: Any, read_options: ReadOptions) -> Table:
        (table,) = given_tables(data, self.schema, read_options)
        return table

    def checked_features(self, data: Table | Matrix, may_refuse: bool = True) -> Matrix:
        """Of a whole batch: see `check_batch`."""
        X = self.features(data, sample := BatchSample())
        check_batch(self, sample, getattr(data, "name", "X"), may_refuse)
        return X

    def at_level(self, level: float | None) -> "Model":
        """With intervals of another coverage."""
        if isinstance(self.output_rule, PredictionInterval):
            return replace(self, output_rule=self.output_rule.at(level))
        if level is not None:
            raise InputError(
                f"{option('level')} is for a number's intervals, and this model predicts classes. "
                "Leave it out."
            )
        return self

    def outputs(self, data: Any, encoding: str | None = None, decimal: str | None = None) -> Array:
        """What `output_rule` takes, (outputs, rows)."""
        if self._takes_as_matrix(data):
            return self.outputs_for_features(self.checked_features(data))
        read_options, sample = self.read_options(encoding, decimal), BatchSample()
        blocks = given_tables(data, self.schema, read_options, self.block_rows)
        found = [self.outputs_for_features(self.features(table, sample)) for table in blocks]
        check_batch(self, sample, file_names([data])[0], may_refuse=True)
        return np.hstack(found)

    def _takes_as_matrix(self, data: Any) -> bool:
        return bool(self.schema.matrix) and (isinstance(data, np.ndarray) or hasattr(data, "tocsr"))

    def read_options(
        self, encoding: str | None, decimal: str | None, no_header: bool | None = None
    ) -> ReadOptions:
        """As the fit's files were read, unless stated otherwise."""
        stated: dict[str, Any] = {"encoding": encoding, "decimal": decimal, "no_header": no_header}
        return replace(
            self.schema.read_options, **{k: v for k, v in stated.items() if v is not None}
        )

    @property
    def block_rows(self) -> int:
        limit = BLOCK_CELLS // len(self.schema.classes or [0])
        return int(np.clip(limit, MIN_BLOCK_ROWS, MAX_BLOCK_ROWS))

    def blocks(
        self, path: Path, read_options: ReadOptions, part: Path | None = None
    ) -> Iterator[Table]:
        return stream_table(path, self.schema.headers, read_options, self.block_rows, part)

    def features(self, data: Table | Matrix, sample: BatchSample) -> Matrix:
        X, summaries = self.schema.encode(data)

        def watched(rows: Array) -> Matrix:
            if not self.schema.old_model:
                return X[rows]
            taken = data.take(rows) if isinstance(data, Table) else data[rows]
            return with_earlier_features(self, taken, X[rows])

        sample.add(X.shape[0], watched, summaries, getattr(data, "start", 0))
        return X

    def outputs_for_features(self, X: Matrix, run: Runner = serial) -> Array:
        blocks = row_blocks(X.shape[0], 1, self.block_rows)
        return np.hstack(run([partial(self._outputs_for_rows, X, rows) for rows in blocks]))

    def _outputs_for_rows(self, X: Matrix, rows: slice) -> Array:
        return self.outputs_for_block(X[rows])

    def outputs_for_block(self, X: Matrix) -> Array:
        outputs = self.output_rule.outputs(self.predictor.predict(X), X)
        if not np.isfinite(outputs).all():
            raise InputError(
                "The model's prediction overflows. Look for huge values in the rows. If there are "
                "none, the model file is damaged: restore it, or fit again."
            )
        return outputs

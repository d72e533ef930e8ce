"""What `adapt` returns: the verdict, the page, and the model with the new rows at hand."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.api.evaluate import evaluate
from kccadaml.core.arrays import Array
from kccadaml.core.errors import keyword_spelling
from kccadaml.core.settings import REASONS
from kccadaml.io.frames import from_frame
from kccadaml.model.fit import Fitted
from kccadaml.model.frames import Evaluated, frame_like, segments_table
from kccadaml.model.model import Model
from kccadaml.model.predictions import table_writer
from kccadaml.outputs.overwriting import Kind, check_outputs
from kccadaml.report.findings import find_all
from kccadaml.report.terminal import verdict_text
from kccadaml.report.verdict import Verdict
from kccadaml.runtime.atomic import text_writer, write_together
from kccadaml.runtime.runner import local_runner
from kccadaml.storage.model_file import write_model
from kccadaml.values.categories import class_key

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Inputs:
    """Paths and frames, as `adapt` got them."""

    tables: Sequence[Any]  # the sources, and last the target
    labels: Sequence[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Where a method takes `data`, the default is the new domain's table.

    A method that gives a table gives a pandas or a polars frame for one, and else an Arrow table.
    """

    _fitted: Fitted
    _inputs: Inputs
    _jobs: int

    @property
    def model(self) -> Model:
        """As `load_model` would return it."""
        return self._fitted.model

    @property
    def evidence(self) -> dict[str, Any]:
        return self.model.evidence

    @cached_property
    def verdict(self) -> Verdict:
        with keyword_spelling():
            return Verdict.of(self.model.fit_evidence, self.model.schema)

    def to_dict(self) -> dict[str, Any]:
        """What `kccadaml fit --json` prints: the verdict, the evidence and the explanations."""
        words = {
            key: getattr(self.verdict, key)
            for key in ("use", "headline", "reason", "weakness", "next_step")
        }
        return words | self.evidence | self._findings

    @cached_property
    def classes(self) -> Array | None:
        """Numbers or truth values if a frame held them so, and else text."""
        if not (names := self.model.classes):
            return None
        label, values = self.model.schema.label, dict[str, Any]()
        frames = [data for data in self._inputs.tables if not isinstance(data, Path)]
        for table in map(from_frame, reversed(frames)):
            if label in table and pa.types.is_primitive(table.column(label).type):
                found = table.column(label).unique().drop_null().to_pylist()
                values |= {class_key(str(value)): value for value in found}
        typed = [values.get(class_key(name)) for name in names]
        return np.array(names, object) if None in typed else np.array(typed)

    def predict(self, data: Any = None) -> Array:
        """Each row's class or value."""
        predicted = self.model.output_rule.point_predictions(self.model.outputs(self._or_new(data)))
        return predicted if self.classes is None else self.classes[predicted]

    def predict_proba(self, data: Any = None) -> Array:
        """(rows, classes), in the order of `classes`."""
        return self.model.predict_proba(self._or_new(data))

    def predict_interval(self, data: Any = None, level: float | None = None) -> Array:
        """The low and the high end of each row's interval, (rows, 2)."""
        return self.model.predict_interval(self._or_new(data), level=level)

    def explain(self, data: Any = None, reasons: int = REASONS) -> Any:
        """Each row's prediction, with its main reasons."""
        data = self._or_new(data)
        table = frame_like(data, self.model.explain(data, reasons))
        return table.set_axis(data.index) if hasattr(data, "iloc") else table

    def suggest(self, n: int = 20, *, seed: int = 0) -> Any:
        """The rows to label next. Fill in their labels, and pass them to `adapt` as `labels`."""
        new = self._or_new(None)
        return frame_like(new, self.model.suggest(new, n, labels=self._inputs.labels, seed=seed))

    def evaluate(self, data: Any, **options: Any) -> Evaluated:
        """Check later rows against what the fit expected. `options` are `kccadaml.evaluate`'s."""
        return evaluate(self.model, data, **options)

    @property
    def segments(self) -> Any:
        """The evidence for each value of `by`, as a frame."""
        return frame_like(self._or_new(None), segments_table(self.evidence.get("segments", {})))

    def with_threshold(self, threshold: float | None = None, **asked: Any) -> "Result":
        """With another threshold, or the one for a `recall` or a `share`. Nothing is refitted."""
        model = self.model.with_threshold(threshold, **asked)
        return replace(self, _fitted=replace(self._fitted, model=model))

    def save(
        self,
        model: FilePath | None,
        predictions: FilePath | None = None,
        report: FilePath | None = None,
    ) -> None:
        """Write the model file, the new rows' predictions and the page: all of them, or none."""
        writers: dict[Path, Callable[[Path], object]] = {}
        paths = output_paths(model, predictions, report)
        check_outputs(paths, [path for path in self._inputs.tables if isinstance(path, Path)])
        if model:
            writers[Path(model)] = partial(write_model, self.model)
        if predictions:
            writers[Path(predictions)] = table_writer([self._predictions()], Path(predictions))
        if report:
            writers[Path(report)] = text_writer(self._page)
        write_together(writers)

    def __repr__(self) -> str:
        with keyword_spelling():
            return verdict_text(self.verdict, self.model.fit_evidence, self.model.schema)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        attributes = 'title="Report" sandbox style="width:100%;height:44rem;border:0"'
        return f'<iframe {attributes} srcdoc="{escape(self._page)}"></iframe>'

    def _or_new(self, data: Any) -> Any:
        return self._inputs.tables[-1] if data is None else data

    def _predictions(self) -> pa.Table:
        if self.model.fit_evidence.sampling.no_new_rows:
            return self.model.table_for(self._or_new(None))
        with local_runner(self._jobs) as runner:
            return self._fitted.target_predictions(0, runner)

    @cached_property
    def _findings(self) -> dict[str, Any]:
        with local_runner(self._jobs) as run:
            return find_all(self._fitted, run)

    @cached_property
    def _page(self) -> str:
        from kccadaml.report.page import render_page  # slow to import, and most fits need no page

        new = self._or_new(None)
        title = new.name if isinstance(new, Path) else "The new domain"
        with keyword_spelling(), local_runner(self._jobs):  # the learning curve is fitted now
            return render_page(title, self._fitted, self._findings)


def output_paths(
    model: FilePath | None, predictions: FilePath | None, report: FilePath | None
) -> dict[Kind, Path]:
    given: dict[Kind, Any] = {"model": model, "predictions": predictions, "report": report}
    return {kind: Path(path) for kind, path in given.items() if path}

"""One self-contained HTML page that says whether a model still holds on later rows."""

from collections.abc import Sequence
from pathlib import Path

from kccadaml.evidence.checks import error_figure
from kccadaml.evidence.metrics import METRICS
from kccadaml.io.table import listed
from kccadaml.model.evaluation import Evaluation
from kccadaml.model.model import Model
from kccadaml.report import later, wording
from kccadaml.report.page.segments import view_of_segments
from kccadaml.report.rendering import render

DRIFT_COLUMNS = 4


def render_evaluation(files: Sequence[str], result: Evaluation, model: Model) -> str:
    schema, evidence, by = model.schema, model.fit_evidence, result.by or "File"
    view = None
    if result.segments:
        view = view_of_segments(result.segments, by, result.are_periods, schema, evidence)
    return render(
        Path(__file__).with_name("later.html.jinja"),
        title=listed([Path(file).name for file in files], 3),
        result=result,
        schema=schema,
        expected=error_figure(result.expected),
        by_fit=evidence.shipped.metrics,
        metrics=METRICS,
        later=later,
        wording=wording,
        by=by,
        view=view,
        drift_columns=_most_changed(result),
    )


def _most_changed(result: Evaluation) -> list[str]:
    """The columns that are broken, or have the largest effect, in any segment."""
    changes = [change for rows in result.segments.values() for change in rows.columns]
    changes.sort(key=lambda change: (not change.is_broken, -abs(change.effect)))
    return list(dict.fromkeys(change.column for change in changes))[:DRIFT_COLUMNS]

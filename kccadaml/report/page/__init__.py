"""One self-contained HTML page that says whether to trust a model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kccadaml.core.problem import ADAPTED, KCCA_DAML
from kccadaml.evidence.metrics import METRICS, ScoredRows
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES
from kccadaml.members.registry import MEMBERS
from kccadaml.model.fit import Fitted
from kccadaml.report import phrases, wording
from kccadaml.report.heat_map import render_heat_map
from kccadaml.report.later import new_site_text, target_level_text
from kccadaml.report.notes import threshold_help
from kccadaml.report.page.charts import class_charts, comparisons, learning_curve, value_chart
from kccadaml.report.page.segments import view_of_segments
from kccadaml.report.plots import held_out_rows, plot_points
from kccadaml.report.rendering import render
from kccadaml.report.verdict import Verdict
from kccadaml.task.segmenting import is_by_period

LEARNERS = {member.name: member.title for member in MEMBERS} | {
    "source_only": "Teachers, fitted to the old rows",
    "kernel": "Kernel model of the same rows",
}
MAX_CLASSES_SHOWN = 20
MAX_HEADER_CHARACTERS = 40  # of all classes' names, for those to head the confusion matrix


def render_page(title: str, fitted: Fitted, findings: Mapping[str, Any]) -> str:
    model, evidence = fitted.model, fitted.model.fit_evidence
    verdict = Verdict.of(evidence, model.schema)
    schema, view = model.schema, None
    if schema.by and evidence.segments:
        in_time = is_by_period(schema, evidence.segments)
        view = view_of_segments(evidence.segments, schema.by, in_time, schema, evidence)
    return render(
        Path(__file__).with_name("page.html.jinja"),
        title=title,
        verdict=verdict,
        evidence=evidence,
        findings=findings,
        view=view,
        level_text=target_level_text(evidence, schema),
        new_site_text=new_site_text(evidence, schema),
        wording=wording,
        phrases=phrases,
        threshold_help=partial(threshold_help, evidence, model.classes or ()),
        metrics=METRICS,
        weights=[(LEARNERS[key], weight) for key, weight in evidence.weights.items() if weight],
        best=model.best_params,
        schema=model.schema,
        layout=fitted.task.problem.layout,
        n_labels=len(fitted.task.splits[0].labels),
        **(_from_held_out_rows(fitted, verdict) if evidence.rows else {}),
    )


def _from_held_out_rows(fitted: Fitted, verdict: Verdict) -> dict[str, Any]:
    evidence, classes = fitted.model.fit_evidence, fitted.model.classes
    (scored, weights), plots = held_out_rows(fitted), plot_points(fitted)
    charts = class_charts(plots, scored, weights, classes) if classes else [value_chart(scored)]
    if plots["learning_curve"]["labels"] and verdict.replies:
        charts.append(learning_curve(plots["learning_curve"], bool(classes)))
    return {
        "models": wording.model_names(evidence),
        "measures": list(
            dict.fromkeys(
                ["brier" if classes else "rmse", evidence.metric, *evidence.shipped.metrics]
            )
        ),
        "comparisons": comparisons(evidence, verdict.replies),
        "charts": charts,
        "confusion": _confusion(scored, classes) if classes else None,
        "heat_map": _heat_map(fitted) if evidence.method in (ADAPTED, KCCA_DAML) else None,
    }


def _confusion(scored: ScoredRows, classes: Sequence[str]) -> dict[str, Any]:
    """Of many classes, those with the most mistakes."""
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (scored.y, scored.point_predictions), 1)
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MAX_CLASSES_SHOWN])
    names = [classes[number] for number in shown]
    are_short = sum(map(len, names)) <= MAX_HEADER_CHARACTERS or max(map(len, names)) <= 3
    return {
        "shown": shown.tolist(),
        "counts": counts[np.ix_(shown, shown)].tolist(),
        "is_numbered": not are_short,
    }


def _heat_map(fitted: Fitted) -> str:
    search, best = fitted.fit[SEARCHES][0], fitted.model.best_params
    measure, values = (
        ("Brier score", search.loss) if fitted.model.classes else ("RMSE", search.error)
    )
    by_cell = values.reshape(len(search.grid.lam), -1).tolist()
    grid, chosen = search.grid, (best["a"], best["lam"])
    default = grid.cell_a[grid.fallback], grid.cell_lam[grid.fallback]
    return render_heat_map(grid.a, grid.lam, by_cell, chosen, measure, default=default)

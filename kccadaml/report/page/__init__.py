"""One self-contained HTML page that says whether to trust a model."""

from collections.abc import Sequence
from pathlib import Path

from kccadaml.evidence.curve import CurvePoint
from kccadaml.evidence.metrics import METRICS, ScoredRows
from kccadaml.model.fit import Fitted
from kccadaml.report import wording
from kccadaml.report.heat_map import render_heat_map
from kccadaml.report.page.charts import class_charts, learning_curve, value_chart
from kccadaml.report.page.findings import confusion, drivers, shifts
from kccadaml.report.rendering import render

LEARNERS = {
    "student": "Student of the teachers",
    "old_model": "Old model",
    "first_model": "First model of the series",
    "score_forest": "Forest with the old scores",
    "pooled": "Pooled model",
    "target_only": "Student with no teachers",
    "kcca_daml": "KCCA-DAML",
}


def render_page(title: str, fitted: Fitted, curve: Sequence[CurvePoint]) -> str:
    model, problem, search = (
        fitted.model,
        fitted.learners.problem,
        fitted.learners.kernel.searches[0],
    )
    evidence, classes, best = model.evidence, model.classes, model.best_params
    held_out = fitted.conclusion.shipped.held_out
    labels = fitted.learners.splits[0].validation.raw_labels
    y, weights = labels.y, labels.weights
    positive = classes.index(evidence["positive"]) if classes and evidence["positive"] else None
    judged, cells = (
        ScoredRows(held_out, model.output_rule.point_predictions(held_out), y, positive),
        search.grid,
    )
    loss_name = "Brier score" if classes else "Squared error ÷ the source's variance"
    losses = search.loss.reshape(len(cells.lam), -1).tolist()
    checked = {}
    if evidence["rows"]:
        checked = {
            "replies": wording.replies(evidence),
            "cautions": wording.cautions(evidence, classes),
            "models": wording.model_names(evidence),
            "curve": learning_curve(curve, bool(classes)) if curve else None,
            "charts": class_charts(judged, weights, classes) if classes else [value_chart(judged)],
            "confusion": confusion(y, judged.point_predictions, classes) if classes else None,
            "heat_map": render_heat_map(
                cells.a, cells.lam, losses, (best["a"], best["lam"]), loss_name
            ),
        }
    return render(
        Path(__file__).with_name("page.html.jinja"),
        title=title,
        evidence=evidence,
        wording=wording,
        metrics=METRICS,
        learners=LEARNERS,
        loss_name=loss_name,
        best=best,
        schema=model.schema,
        layout=problem.layout,
        drivers=drivers(model, problem),
        shifts=shifts(model, problem),
        **checked,
    )

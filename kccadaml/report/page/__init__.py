"""One self-contained HTML page that says whether to trust a model."""

from pathlib import Path

from kccadaml.data.features.schema import Schema
from kccadaml.arrays import Matrix
from kccadaml.numerics.outcome import Outcome
from kccadaml.report.heat_map import render_heat_map
from kccadaml.report.page.findings import confusion, picture, shifts
from kccadaml.report.rendering import METHODS, render
from kccadaml.report.verdict import AGAINST, HEADLINES, estimate_text, reason


def render_page(title: str, schema: Schema, outcome: Outcome, X: Matrix, n_source: int) -> str:
    """`X` holds the source's rows, then the target's."""
    grid, evidence, best = outcome.grid, outcome.evidence, outcome.best_params
    errors = outcome.choice.error.reshape(len(grid.lam), -1).tolist()
    return render(
        Path(__file__).with_name("page.html.jinja"),
        title=title,
        headline=HEADLINES[evidence["verdict"]],
        reason=reason(evidence),
        evidence=evidence,
        estimate_text=estimate_text,
        methods=METHODS,
        against=AGAINST,
        best=best,
        trust=float(outcome.trust[0]),
        heat_map=render_heat_map(grid.a, grid.lam, errors, (best["a"], best["lam"])),
        confusion=confusion(outcome.held_out_y, outcome.choice.honest, schema.classes),
        points=picture(outcome.predictor.kernel, X, n_source),
        shifts=shifts(schema, X, n_source),
        schema=schema,
        n_source=n_source,
        n_target=X.shape[0] - n_source,
    )

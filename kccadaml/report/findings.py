"""All that explains a fit, for its page and its JSON. A plain fit spends no time on it."""

from functools import partial
from typing import Any

from kccadaml.evidence.verdict import baselines_in
from kccadaml.explain.drivers import find_drivers_and_changes
from kccadaml.explain.shifts import column_shifts, compare_labels
from kccadaml.model.fit import Fitted
from kccadaml.outputs.decisions import adjusted_predictions
from kccadaml.runtime.runner import Runner


def find_all(fitted: Fitted, run: Runner) -> dict[str, Any]:
    """`drivers`, `changes` and `shifts`, as plain JSON."""
    model, problem, candidates = fitted.model, fitted.task.problem, fitted.conclusion.candidates
    classes, positive, old = model.classes, model.positive_number, baselines_in(candidates)[0]
    has_new_rows = not model.fit_evidence.sampling.no_new_rows
    findings = find_drivers_and_changes(
        problem,
        model.explainer,
        partial(adjusted_predictions, candidates[old].predictor, model.output_rule),
        classes,
        positive,
        was_adapted=model.fit_evidence.method != old and has_new_rows,
        run=run,
    )
    if findings["changes"]:
        findings["changes"] = {"against": old, **findings["changes"]}
    if not (problem.layout.has_real_source and has_new_rows):
        return findings | {"shifts": None}
    # A profile's last bin has the empty cells, and its first domain is the source.
    pairs = zip(model.schema.columns, model.profiles, strict=False)
    absent = {column.name for column, profile in pairs if profile.shares[0, -1] == 1}
    label = compare_labels(problem.layout, fitted.task.splits[0], classes, positive)
    columns = column_shifts(problem, model.explainer.feature_map, absent)
    return findings | {"shifts": [{"column": model.schema.label, **label}, *columns]}

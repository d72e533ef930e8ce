"""Start from an old model's scores, with no source row: what is lost, and what each part adds."""

import logging
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.common import real
from benchmarks.common.running import error_ratio, means_by_task, over_tasks, print_table
from benchmarks.common.tasks import problem
from benchmarks.tables import families
from kccadaml import AdaptiveClassifier, AdaptiveRegressor
from kccadaml.core.arrays import Array, as_dense
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.learners.old_model import OldModelFit
from kccadaml.members import score_forest
from kccadaml.members.priors import Shares

OLD, WITH_SOURCE, FROM_SCORES = "the old model", "source rows", "its scores"
NO_SHARE = 1e-6


def measure_clustered(name: str, seed: int) -> dict[str, float]:
    """The errors. The old model is a logistic regression on text, and else a random forest."""
    logging.disable()
    task = problem(name, seed)
    in_source, is_text = task.domain > 0, sparse.issparse(task.X)
    old = LogisticRegression(C=10) if is_text else RandomForestClassifier(random_state=0)
    old.fit(task.X[in_source], task.y[in_source])

    def error_without_source(method: str) -> float:
        model = AdaptiveClassifier(old_model=old, method=method)
        return task.error_of(model.fit(task.X[~in_source], task.y[~in_source]))

    return {
        OLD: task.error_of(old),
        WITH_SOURCE: task.error_of(task.fit(AdaptiveClassifier)),
        FROM_SCORES: error_without_source("auto"),
        "its scores, KCCA-DAML alone": error_without_source("kcca_daml"),
        "the new labels alone": error_without_source("target_only"),
    }


def measure_table(name: str, seed: int) -> dict[str, float]:
    """The losses. The old model is gradient boosting."""
    logging.disable()
    task, label = real.real_draw(name, seed), REAL_TABLES[name].label
    domains, classes = task.domains, task.domains.schema.classes
    X, y, in_source = as_dense(domains.X), domains.y, domains.domain >= 0
    old = families(bool(classes))["boosting"].fit(X[in_source], y[in_source])
    scores = old.predict_proba(X).T if classes else old.predict(X)[None]
    probabilities = {f"p_{number}": column for number, column in enumerate(scores)}
    features = pa.concat_tables(real.real_tables(name)).drop_columns(label).to_pydict()

    def loss(columns: dict[str, Array], with_source: bool = False) -> float:
        rows = np.flatnonzero(~in_source | with_source)
        table = pa.table(features | columns)
        kind: Any = AdaptiveClassifier if classes else AdaptiveRegressor
        model = kind(old_scores=list(columns))
        model.fit(table.take(rows), y[rows], sample_domain=domains.domain[rows])
        hidden = table.take(task.hidden)
        return task.loss(model.predict_proba(hidden).T if classes else model.predict(hidden)[None])

    given = probabilities if classes else {"old": scores[0]}
    losses = {
        OLD: task.loss(scores[:, task.hidden]),
        WITH_SOURCE: task.loss(task.fit().model.predictor.predict(task.X)),
        FROM_SCORES: loss(given),
        "its scores and source rows": loss(given, with_source=True),
        "its predicted classes": loss({"old": scores.argmax(axis=0)}) if classes else np.nan,
    }
    all_teachers = vars(OldModelFit)["teachers"].fget
    with patch.object(OldModelFit, "teachers", property(lambda fit: all_teachers(fit)[:1])):
        losses["its scores, without the surrogates"] = loss(given)
    with patch("kccadaml.members.registry.OLD_MODEL_SHARES", Shares(0, 0, NO_SHARE)):
        losses["its scores, without the old model as a member"] = loss(given)
    with patch.dict(vars(score_forest.MEMBER), compute=lambda fit: []):
        losses["its scores, without the score forest"] = np.nan if classes else loss(given)
    return losses


def measure_leaks(name: str, seed: int) -> dict[str, float]:
    """Whether the fit warns that the old model has seen the labelled rows."""
    logging.disable()
    domains = real.real_draw(name, seed).domains
    X, y, in_target = scale(as_dense(domains.X)), domains.y, domains.domain < 0
    of_classes, warned = bool(domains.schema.classes), {}
    kind: Any = AdaptiveClassifier if of_classes else AdaptiveRegressor
    for family, old in families(of_classes).items():
        for rows_name, rows in {"all labels": ~np.isnan(y), "the source": ~in_target}.items():
            model = kind(old_model=old.fit(X[rows], y[rows]), method="kcca_daml")
            evidence = model.fit(X[in_target], y[in_target]).evidence_
            warned[f"{family}, on {rows_name}"] = float(evidence["old_model"]["saw_labels"])
    return warned


def print_clustered(errors: dict[str, Array]) -> None:
    full_gain = errors[OLD] - errors[WITH_SOURCE]
    print_table(
        ["Starting from", "Error", "÷ that with source rows", "Gain kept", "In the median task"],
        [
            [
                way,
                f"{error.mean():.1f}",
                error_ratio(error, errors[WITH_SOURCE]),
                f"{(errors[OLD] - error).sum() / full_gain.sum():.0%}",
                f"{np.median((errors[OLD] - error) / full_gain):.0%}",
            ]
            for way, error in errors.items()
        ],
    )


def print_tables(losses: dict[str, Array], of_classes: Array) -> None:
    def cells(loss: Array, tasks: Array) -> list[str]:
        ours, old = loss[tasks], losses[OLD][tasks]
        if not tasks.any() or np.isnan(ours).any():
            return ["", ""]
        return [f"{error_ratio(ours, old, floor=0):.3f}", f"{max(ours / old):.3f}"]

    print_table(
        ["Loss ÷ the old model's, starting from", "Classes", "Worst", "Numbers", "Worst"],
        [
            [way, *cells(loss, of_classes), *cells(loss, ~of_classes)]
            for way, loss in losses.items()
            if way != OLD
        ],
    )


def main() -> None:
    if clustered := over_tasks(measure_clustered, splits=1):
        print_clustered(means_by_task(clustered))
    if tables := over_tasks(measure_table, 3, real.HELD_OUT, real.TUNING):
        of_classes = np.array([bool(REAL_TABLES[name].classify) for name in tables])
        print_tables(means_by_task(tables), of_classes)
        warned = means_by_task(over_tasks(measure_leaks, 3, real.HELD_OUT, real.TUNING))
        print_table(
            ["Old model", "Fits that warn"], [[k, f"{v.mean():.0%}"] for k, v in warned.items()]
        )


if __name__ == "__main__":
    main()

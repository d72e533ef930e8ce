"""Real tables against forests, boosting and linear models."""

import logging
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, linear_model
from sklearn.preprocessing import scale

from benchmarks.common.real import HELD_OUT, TUNING, RealDraw, real_draw
from benchmarks.common.running import error_ratio, means_by_task, over_tasks, print_table
from kccadaml.core.arrays import Array
from kccadaml.datasets.real_tables import REAL_TABLES

TARGET_WEIGHT = 5
OURS = "combined"


def families(of_classes: bool) -> dict[str, Any]:
    forest = {"n_estimators": 200, "min_samples_leaf": 3, "random_state": 0}
    boosting = {"learning_rate": 0.05, "max_leaf_nodes": 15, "min_samples_leaf": 10}
    if of_classes:
        return {
            "linear": linear_model.LogisticRegression(C=0.3, max_iter=500),
            "forest": ensemble.RandomForestClassifier(**forest),
            "boosting": ensemble.HistGradientBoostingClassifier(**boosting),
        }
    return {
        "linear": linear_model.Ridge(3),
        "forest": ensemble.RandomForestRegressor(max_features=0.5, **forest),
        "boosting": ensemble.HistGradientBoostingRegressor(**boosting),
    }


def peers(task: RealDraw) -> dict[str, Array]:
    """They get our features, standardised, and a flag for the domain."""
    domains, classes = task.domains, task.domains.schema.classes
    in_target, known = domains.domain < 0, ~np.isnan(domains.y)
    X = np.c_[scale(sparse.csr_matrix(domains.X).toarray()), in_target]
    results = {}
    for rows_name, rows in {
        "source": ~in_target,
        "target": known & in_target,
        "pooled": known,
    }.items():
        weights = np.where(in_target[rows] & (rows_name == "pooled"), TARGET_WEIGHT, 1)
        for name, model in families(bool(classes)).items():
            found = np.zeros((len(classes or [0]), len(task.hidden)))
            if classes and np.ptp(domains.y[rows]) == 0:
                found[int(domains.y[rows][0])] = 1
            elif classes:
                model.fit(X[rows], domains.y[rows].astype(int), sample_weight=weights)
                found[model.classes_] = model.predict_proba(X[task.hidden]).T
            else:
                found[0] = model.fit(X[rows], domains.y[rows], weights).predict(X[task.hidden])
            results[f"{rows_name} {name}"] = found
    return results


def measure(name: str, seed: int) -> dict[str, float]:
    """Our loss and the peers'."""
    logging.disable()
    task = real_draw(name, seed)
    model = task.fit().model
    ours = model.outputs_for_features(task.X)
    if not model.classes:
        ours = model.output_rule.point_predictions(ours)[None]
    with warnings.catch_warnings(action="ignore"):
        return {key: task.loss(found) for key, found in {OURS: ours, **peers(task)}.items()}


def main() -> None:
    results = over_tasks(measure, 3, HELD_OUT, TUNING)
    theirs = means_by_task(results)
    ours = theirs.pop(OURS)
    lowest, best = np.min(list(theirs.values()), axis=0), np.argmin(list(theirs.values()), axis=0)
    print_table(
        ["Task", "Shift", "Our loss", "Best peer in hindsight", "Ours ÷ its"],
        [
            [name, REAL_TABLES[name].shift, f"{loss:.3f}", list(theirs)[peer], loss / low]
            for name, loss, peer, low in zip(results, ours, best, lowest, strict=True)
        ],
    )
    of_classes = np.array([bool(REAL_TABLES[name].classify) for name in results])
    kinds = {"Classes": of_classes, "Numbers": ~of_classes}
    titles = [title for title, tasks in kinds.items() if tasks.any()]

    def ratios(top: Array, bottom: Array) -> list[float]:
        return [error_ratio(top[kinds[title]], bottom[kinds[title]], floor=0) for title in titles]

    theirs["each task's best"] = lowest
    print_table(["Our loss ÷ that of", *titles], [[k, *ratios(ours, v)] for k, v in theirs.items()])


if __name__ == "__main__":
    main()

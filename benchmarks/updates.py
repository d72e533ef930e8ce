"""Twelve updates of a model file in a row, each with a few new labels and no old row."""

import logging
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa

from benchmarks.common.real import HELD_OUT, TUNING, real_tables
from benchmarks.common.running import error_ratio, fastest, means_by_task, over_tasks, print_table
from kccadaml import AdaptiveClassifier, AdaptiveRegressor, load_model
from kccadaml.core.arrays import Array
from kccadaml.datasets.real_tables import REAL_TABLES

UPDATES, MAX_LABELS, UNLABELLED, TIMED_ROWS = 12, 40, 200, 10_000


class Series:
    """A task's rows, dealt out to the first fit, to each update and to the test.

    With no `shift`, the source's and the target's rows are shuffled together. With one, the first
    model knows only the source, and the updates and the test have the target's rows.
    """

    def __init__(self, name: str, seed: int, shift: bool, folder: Path) -> None:
        source, target = real_tables(name)
        table, label = pa.concat_tables([source, target]), REAL_TABLES[name].label
        self.of_classes, self.folder = bool(REAL_TABLES[name].classify), folder
        self.X, self.y = table.drop_columns(label), table[label].to_numpy()
        if self.of_classes:
            self.y = np.unique(self.y, return_inverse=True)[1]
        self.rng = np.random.default_rng(seed)
        rows = np.arange(len(table)) if shift else self.rng.permutation(len(table))
        self.old, new = np.split(rows, [len(source) if shift else len(table) // 2])
        new, n_labels = self.rng.permutation(new), min(MAX_LABELS, len(new) // (2 * UPDATES))
        self.months = new[: UPDATES * n_labels].reshape(UPDATES, n_labels)
        self.test = new[UPDATES * n_labels :]

    def fit(self, name: str, rows: Array, y: Array, domain: Any, old: Path | None) -> Path:
        kind: Any = AdaptiveClassifier if self.of_classes else AdaptiveRegressor
        model = kind(old_model=old).fit(self.X.take(rows), y, sample_domain=domain)
        model.save(self.folder / name)
        return self.folder / name

    def fit_first(self) -> Path:
        """A quarter of its rows are its target, with a few labels."""
        position, n_target = np.arange(len(self.old)), len(self.old) // 4
        is_hidden = (position >= MAX_LABELS) & (position < n_target)
        y, domain = np.where(is_hidden, np.nan, self.y[self.old]), -1 * (position < n_target)
        return self.fit("first", self.old, y, domain, None)

    def update(self, old: Path, month: int) -> Path:
        unlabelled = np.random.default_rng(month).permutation(self.test)[:UNLABELLED]
        labelled = self.months[month]
        y = np.r_[self.y[labelled], np.full(len(unlabelled), np.nan)]
        return self.fit(str(month), np.r_[labelled, unlabelled], y, -1, old)

    def run(self, first: Path) -> list[Path]:
        """The first model, and then each update."""
        files = [first]
        for month in range(UPDATES):
            files.append(self.update(files[-1], month))
        return files

    def loss(self, file: Path) -> float:
        model, X, y = load_model(file), self.X.take(self.test), self.y[self.test]
        if not model.classes:
            return float(np.mean((model.predict(X) - y) ** 2))
        truth = y[:, None] == np.array(model.classes, float)
        return float(np.mean(np.sum((model.predict_proba(X) - truth) ** 2, axis=1)))

    def costs(self, files: list[Path], update: int) -> Array:
        """An update's size, its time to predict, and the time of updating it."""
        X = self.X.take(self.rng.choice(self.test, TIMED_ROWS))
        predicting = fastest(lambda: load_model(files[update]).predict(X), 3)[0]
        updating = fastest(lambda: self.update(files[update], 1), 2)[0]
        return np.array([files[update].stat().st_size, predicting, updating])


def measure(name: str, seed: int) -> dict[str, float]:
    """Ratios, of the last update to the first model or to the first update."""
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        series = Series(name, seed, False, Path(folder))
        files = series.run(first := series.fit_first())
        before = series.loss(first)
        ratios = {"Loss ÷ the first model's, with no drift": series.loss(files[-1]) / before}
        costs = series.costs(files, UPDATES) / series.costs(files, 1)
        with patch("kccadaml.members.registry.FIRST_MODEL_PART", 1e-6):
            ablated = series.loss(series.run(first)[-1]) / before
        ratios["The same, without the first model as a member"] = ablated
        series = Series(name, seed, True, Path(folder))
        files = series.run(series.fit_first())
        ratios["The same, after a shift"] = series.loss(files[-1]) / series.loss(files[0])
    titles = ("File size", "Time to predict", "Time to update")
    return ratios | {f"{t} ÷ that after one": cost for t, cost in zip(titles, costs, strict=True)}


def main() -> None:
    rows = []
    for title, ratios in means_by_task(over_tasks(measure, 2, HELD_OUT, TUNING)).items():
        typical = error_ratio(ratios, np.ones(len(ratios)), floor=0)
        rows.append([title, f"{typical:.3f}", f"{ratios.max():.3f}"])
    print_table([f"After {UPDATES} updates", "Mean", "Worst task"], rows)


if __name__ == "__main__":
    main()

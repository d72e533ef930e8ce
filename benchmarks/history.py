"""A monthly update against a refit on all history, on tables that you supply.

Each Parquet file in the folder has the columns `period`, from 0, and `label`. The first model is
fitted to period 0. Each later period brings labels, and the model must then predict the next.
"""

import argparse
import logging
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from joblib import Parallel, delayed

from benchmarks.common.running import error_ratio, print_table
from kccadaml import adapt

LABELS = (50, 500)  # in each period
AGES = {"the first three": slice(3), "the later ones": slice(3, None)}


def loss(result: Any, rows: pa.Table) -> float:
    """Rows of a class that the model lacks count too. No batch is refused."""
    metrics = result.evaluate(rows, jobs=1)["metrics"]
    return float(metrics["brier"]["value"] if "brier" in metrics else metrics["rmse"]["value"] ** 2)


def measure(path: Path, n_labels: int) -> np.ndarray:
    """The losses of the first model, the update and the refit, (periods, 3)."""
    logging.disable()
    table = pq.read_table(path)
    periods = [
        table.filter(pc.equal(table["period"], number)).drop_columns("period")
        for number in range(pc.max(table["period"]).as_py() + 1)
    ]
    kind = "number" if pa.types.is_floating(table["label"].type) else "classes"
    options: dict[str, Any] = {"label": "label", "label_kind": kind, "jobs": 1}
    first = updated = adapt(periods[0], **options)
    history, rng, losses = periods[0], np.random.default_rng(0), []
    for rows, following in pairwise(periods[1:]):
        labelled = rows.take(rng.permutation(len(rows))[:n_labels])
        unlabelled = following.drop_columns("label")
        updated = adapt(updated, [labelled, unlabelled], **options)
        refitted = adapt(history, unlabelled, labels=labelled, **options)
        history = pa.concat_tables([history, labelled])
        losses.append([loss(each, following) for each in (first, updated, refitted)])
    return np.array(losses)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    paths, rows = sorted(parser.parse_args().folder.glob("*.parquet")), []
    for n_labels in LABELS:
        results = Parallel(n_jobs=-1)(delayed(measure)(path, n_labels) for path in paths)
        for name, periods in AGES.items():
            first, update, refit = np.array([each[periods].mean(axis=0) for each in results]).T
            ratios = (error_ratio(each, first, floor=0) for each in (update, refit))
            wins = f"{np.sum(refit < update)} of {len(paths)}"
            spread = f"{min(refit / update):.2f} to {max(refit / update):.2f}"
            rows.append([f"{n_labels} labels, {name}", *ratios, wins, spread])
    titles = "Update ÷ first", "Refit ÷ first", "Refit wins", "Refit ÷ update"
    print_table(["Periods", *titles], rows)


if __name__ == "__main__":
    main()

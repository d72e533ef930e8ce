"""The labelled target rows of each split, as a Parquet table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kccadaml.numerics.base.layout import Labels, Split
from kccadaml.pipeline.parquet import read_parquet, write_parquet


@dataclass(frozen=True)
class Splits:
    each: list[Split]
    hide_labels: bool  # whether further labels are sealed away for scoring


def save_splits(work: Path, splits: Splits) -> None:
    columns = {
        "split": np.repeat(np.arange(len(splits.each)), [len(s.labels) for s in splits.each]),
        "row": np.concatenate([split.labels.rows for split in splits.each]),
        "class": np.concatenate([split.labels.y for split in splits.each]),
        "fold": np.concatenate([split.fold for split in splits.each]),
    }
    note = {"splits": len(splits.each), "hide_labels": splits.hide_labels}
    write_parquet(work / "splits.parquet", columns, note)


def load_splits(work: Path) -> Splits:
    columns, note = read_parquet(work / "splits.parquet")
    split, rows, y, fold = (np.array(column, np.int64) for column in columns.values())
    masks = [split == number for number in range(note["splits"])]
    return Splits([Split(Labels(rows[m], y[m]), fold[m]) for m in masks], note["hide_labels"])

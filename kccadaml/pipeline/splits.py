"""The labelled target rows of each split, as a Parquet table."""

from pathlib import Path

import numpy as np

from kccadaml.pipeline.parquet import read_parquet, write_parquet
from kccadaml.problem import Labels, Split, Splits


def save_splits(work: Path, splits: Splits) -> None:
    columns = {
        "split": np.repeat(np.arange(len(splits.each)), [len(s.labels) for s in splits.each]),
        "row": np.concatenate([split.labels.rows for split in splits.each]),
        "label": np.concatenate([split.labels.y for split in splits.each]),
        "weight": np.concatenate([split.labels.weights for split in splits.each]),
        "fold": np.concatenate([split.fold for split in splits.each]),
    }
    note = {
        "splits": len(splits.each),
        "hide_labels": splits.hide_labels,
        "type": columns["label"].dtype.name,
    }
    write_parquet(work / "splits.parquet", columns, note)


def load_splits(work: Path) -> Splits:
    columns, note = read_parquet(work / "splits.parquet")
    split, rows, fold = (np.array(columns[name], np.int64) for name in ("split", "row", "fold"))
    labels = Labels(rows, np.array(columns["label"], note["type"]), np.array(columns["weight"]))
    masks = [split == number for number in range(note["splits"])]
    return Splits([Split(labels[m], fold[m]) for m in masks], note["hide_labels"])

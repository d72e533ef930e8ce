"""The labelled target rows of each split, as a Parquet table."""

from pathlib import Path

import numpy as np

from kccadaml.pipeline.parquet import read_parquet, write_parquet
from kccadaml.problem import Labels, Split, Splits


def save_splits(work: Path, splits: Splits) -> None:
    each = splits.each
    columns = {
        "split": np.repeat(np.arange(len(each)), [len(split.labels) for split in each]),
        "row": np.concatenate([split.labels.rows for split in each]),
        "label": np.concatenate([split.labels.y for split in each]),
        "weight": np.concatenate([split.labels.weights for split in each]),
        "given_label": np.concatenate([split.as_given.y for split in each]),
        "given_weight": np.concatenate([split.as_given.weights for split in each]),
        "fold": np.concatenate([split.fold for split in each]),
        "seen_by": [seen for split in each for seen in split.seen.T.tolist()],
    }
    if groups := [split.labels.groups for split in each if split.labels.groups is not None]:
        columns["group"] = np.concatenate(groups)
    note = {
        "sampling": [split.sampling for split in each],
        "hide_labels": splits.hide_labels,
        "type": each[0].labels.y.dtype.name,
    }
    write_parquet(work / "splits.parquet", columns, note)


def load_splits(work: Path) -> Splits:
    columns, note = read_parquet(work / "splits.parquet")
    number, rows, fold = (np.array(columns[name], np.int64) for name in ("split", "row", "fold"))
    groups = np.array(columns["group"], np.int64) if "group" in columns else None
    labels, as_given = (
        Labels(rows, np.array(columns[y], note["type"]), np.array(columns[weights]), groups)
        for y, weights in (("label", "weight"), ("given_label", "given_weight"))
    )
    splits = []
    for place, sampling in enumerate(note["sampling"]):
        kept = np.flatnonzero(number == place)
        shape = len(kept), fold[kept].max(initial=-1) + 2
        seen = np.array([columns["seen_by"][row] for row in kept], bool).reshape(shape).T.copy()
        splits.append(Split(labels[kept], fold[kept], seen, as_given[kept], sampling))
    return Splits(splits, note["hide_labels"])

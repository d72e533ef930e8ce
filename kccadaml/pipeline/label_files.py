"""A task's target labels as Parquet tables: those that each split may use, and the sealed ones."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.draws import Draws
from kccadaml.core.problem import Labels, Sampling, Split, Splits
from kccadaml.pipeline.parquet import read_parquet, write_parquet


def save_splits(path: Path, splits: Splits) -> None:
    columns = {
        "split": np.repeat(np.arange(len(splits)), [len(split.labels) for split in splits]),
        "row": np.concatenate([split.labels.rows for split in splits]),
        "label": np.concatenate([split.labels.y for split in splits]),
        "weight": np.concatenate([split.labels.weights for split in splits]),
        "raw_label": np.concatenate([split.raw_labels.y for split in splits]),
        "raw_weight": np.concatenate([split.raw_labels.weights for split in splits]),
        "fold": np.concatenate([split.fold for split in splits]),
        "in_training": [row for split in splits for row in split.train_masks.T.tolist()],
    }
    if groups := [split.labels.groups for split in splits if split.labels.groups is not None]:
        columns["group"] = np.concatenate(groups)
    if any(split.draws for split in splits):
        marks = [s.draws.marks() if s.draws else np.full(len(s.labels), "", object) for s in splits]
        columns["mark"] = np.concatenate(marks).tolist()
    metadata = {
        "sampling": [asdict(split.sampling) for split in splits],
        "has_hidden_labels": splits.has_hidden_labels,
        "has_sites": splits.has_sites,
        "type": splits[0].labels.y.dtype.name,
    }
    write_parquet(path, columns, metadata)


def load_splits(path: Path) -> Splits:
    columns, metadata = read_parquet(path)
    number, rows, fold = (np.array(columns[name], np.int64) for name in ("split", "row", "fold"))
    groups = np.array(columns["group"], np.int64) if "group" in columns else None
    labels, raw_labels = (
        Labels(rows, np.array(columns[y], metadata["type"]), np.array(columns[weights]), groups)
        for y, weights in (("label", "weight"), ("raw_label", "raw_weight"))
    )
    splits = []
    for index, sampling in enumerate(metadata["sampling"]):
        kept = np.flatnonzero(number == index)
        shape = len(kept), fold[kept].max(initial=-1) + 2
        train_masks = (
            np.array([columns["in_training"][row] for row in kept], bool).reshape(shape).T.copy()
        )
        marks = np.array(columns.get("mark", [""] * len(rows)), object)[kept]
        draws = Draws.from_marks(marks) if any(marks) else None
        splits.append(
            Split(
                labels[kept], fold[kept], train_masks, raw_labels[kept], Sampling(**sampling), draws
            )
        )
    return Splits(splits, metadata["has_hidden_labels"], metadata["has_sites"])


def save_sealed_labels(path: Path, labels: Array) -> None:
    write_parquet(path, {"label": labels})


def load_sealed_labels(path: Path) -> Array:
    """Each of the problem's target rows' label, or NaN."""
    columns, _ = read_parquet(path)
    return np.array(columns["label"], float)

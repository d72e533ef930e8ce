"""Split public data sets into source and target: the paper's tasks (section 6) and real tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kccadaml.columns.options import TableOptions
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, check_choice
from kccadaml.datasets.datasets import (
    DERMATOLOGY_FEATURES,
    read_dermatology,
    read_mnist,
    read_newsgroups,
)
from kccadaml.datasets.options import (
    DermatologyOptions,
    MnistOptions,
    NewsgroupOptions,
    PublicOptions,
    RealTableOptions,
)
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.io.frames import from_arrow
from kccadaml.io.table import ReadOptions
from kccadaml.task.domains import Domains
from kccadaml.task.reading import domains_from_tables

BIAS_FEATURES = (
    "acanthosis", "hyperkeratosis", "parakeratosis", "clubbing of the rete ridges",
    "elongation of the rete ridges", "exocytosis", "PNL infiltrate", "spongiosis",
    "follicular horn plug",
)  # fmt: skip


def public_domains(
    dataset: str, files: Sequence[Path], options: PublicOptions, seed: int
) -> Domains:
    rng = np.random.default_rng(seed)
    if isinstance(options, RealTableOptions):
        names = [name for name, table in REAL_TABLES.items() if table.dataset == dataset]
        check_choice("table", options.table, names)
        real = REAL_TABLES[options.table]
        return _domains(*real.read(files[0]), label=real.label, label_kind=real.label_kind)
    if isinstance(options, NewsgroupOptions):
        return newsgroup_domains(read_newsgroups(files), options)
    if isinstance(options, MnistOptions):
        return mnist_domains(*read_mnist(files), options, rng)
    return _dermatology_domains(*read_dermatology(files), options, rng)


def newsgroup_domains(posts: Sequence[tuple[str, str]], options: NewsgroupOptions) -> Domains:
    """Split posts so that each class is one newsgroup in the source and another in the target."""
    known = sorted({group for group, _ in posts})
    pairs = zip(options.source_groups, options.target_groups, strict=True)
    classes = [f"{source} / {target}" for source, target in pairs]
    tables = []
    for groups in (options.source_groups, options.target_groups):
        for group in groups:
            check_choice("group", group, known)
        label = dict(zip(groups, classes, strict=True))
        rows = [{"label": label[group], "text": text} for group, text in posts if group in label]
        tables.append(pa.Table.from_pylist(rows))
    terms = {"min_count": options.min_count, "max_terms": options.max_terms, "word_pairs": False}
    return _domains(tables[0], tables[1], text=["text"], **terms)


def mnist_domains(X: Array, y: Array, options: MnistOptions, rng: np.random.Generator) -> Domains:
    """Split images X, (n_rows, n_pixels), with digits y, (n_rows,), by a sampling bias.

    The source is the rows with the highest total intensity over a random subset of the pixels.
    """
    rows = rng.permutation(np.flatnonzero(np.isin(y, options.classes)))[: options.rows]
    for name, requested, available in (
        ("rows", options.rows, len(rows)),
        ("bias_columns", options.bias_columns, X.shape[1]),
    ):
        if requested > available:
            raise InputError(
                f"{name} is {requested}, but this copy has only {available}. Lower it."
            )
    X, y = X[rows], y[rows]
    ink = X[:, rng.choice(X.shape[1], options.bias_columns, replace=False)].sum(axis=1, dtype=float)
    source = np.argsort(-ink, kind="stable")[: options.source_rows]
    return _numeric_domains(X, y, [f"pixel{i:03}" for i in range(X.shape[1])], source)


def _dermatology_domains(
    X: Array, y: Array, options: DermatologyOptions, rng: np.random.Generator
) -> Domains:
    """Split features X, (n_rows, 33), with diseases y, (n_rows,), by a sampling bias.

    For each of BIAS_FEATURES in turn, the remaining rows with the highest values join the source.
    """
    if options.rows_per_feature * len(BIAS_FEATURES) >= len(y):
        raise InputError(f"rows_per_feature leaves none of the {len(y)} rows as target. Lower it.")
    remaining, source = rng.permutation(len(y)), []
    for feature in BIAS_FEATURES:
        values = X[remaining, DERMATOLOGY_FEATURES.index(feature)]
        highest = np.argsort(-values, kind="stable")[: options.rows_per_feature]
        source.append(remaining[highest])
        remaining = np.delete(remaining, highest)
    return _numeric_domains(X, y, DERMATOLOGY_FEATURES, np.concatenate(source))


def _numeric_domains(X: Array, y: Array, names: Sequence[str], source: Array) -> Domains:
    """Split X, (n_rows, n_features), and y, (n_rows,), given the source's row indices."""
    table = pa.table({"label": y, **dict(zip(names, X.T, strict=True))})
    in_source = np.isin(np.arange(len(y)), source)
    return _domains(table.filter(in_source), table.filter(~in_source), number=names)


def _domains(source: pa.Table, target: pa.Table, **overrides: Any) -> Domains:
    """Build the domains. `labelled=0` keeps the target's labels from influencing the features."""
    options = TableOptions(
        **{"label": "label", "label_kind": "classes", "labelled": 0, **overrides}
    )
    tables = [from_arrow("the source", source)], [from_arrow("the target", target)]
    return domains_from_tables(*tables, options, ReadOptions())

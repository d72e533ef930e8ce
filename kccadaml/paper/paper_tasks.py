"""The paper's source and target domains (its section 6), built from the public data sets."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from kccadaml.data.domains.build import Domains, build_domains
from kccadaml.data.options import DermatologyOptions, MnistOptions, NewsgroupOptions, TableOptions
from kccadaml.paper.datasets import (
    DERMATOLOGY_FEATURES,
    read_dermatology,
    read_mnist,
    read_newsgroups,
)
from kccadaml.tables.reader import from_arrow
from kccadaml.errors import InputError
from kccadaml.arrays import Array
from kccadaml.numerics.base.settings import check_choice

BIAS_FEATURES = (
    "acanthosis", "hyperkeratosis", "parakeratosis", "clubbing of the rete ridges",
    "elongation of the rete ridges", "exocytosis", "PNL infiltrate", "spongiosis",
    "follicular horn plug",
)  # fmt: skip


def paper_domains(
    files: Sequence[Path], options: NewsgroupOptions | MnistOptions | DermatologyOptions, seed: int
) -> Domains:
    rng = np.random.default_rng(seed)
    if isinstance(options, NewsgroupOptions):
        return newsgroup_domains(read_newsgroups(files), options)
    if isinstance(options, MnistOptions):
        return mnist_domains(*read_mnist(files), options, rng)
    return _dermatology_domains(*read_dermatology(files), options, rng)


def newsgroup_domains(posts: Sequence[tuple[str, str]], options: NewsgroupOptions) -> Domains:
    known = sorted({group for group, _ in posts})
    pairs = zip(options.source_groups, options.target_groups, strict=True)
    classes = [f"{old} / {new}" for old, new in pairs]
    tables = []
    for name, groups in (
        ("the source", options.source_groups),
        ("the target", options.target_groups),
    ):
        for group in groups:
            check_choice("group", group, known)
        label = dict(zip(groups, classes, strict=True))
        rows = [{"label": label[group], "text": text} for group, text in posts if group in label]
        tables.append(from_arrow(name, pa.Table.from_pylist(rows)))
    terms = TableOptions(
        "label", text=["text"], min_count=options.min_count, max_terms=options.max_terms
    )
    return build_domains(tables[0], tables[1], terms)


def mnist_domains(X: Array, y: Array, options: MnistOptions, rng: np.random.Generator) -> Domains:
    """The rows with the most ink in a random set of pixels are the source."""
    rows = rng.permutation(np.flatnonzero(np.isin(y, options.classes)))[: options.rows]
    for name, asked, most in (
        ("rows", options.rows, len(rows)),
        ("bias_columns", options.bias_columns, X.shape[1]),
    ):
        if asked > most:
            raise InputError(f"{name} is {asked}, but this copy has only {most}. Lower it.")
    X, y = X[rows], y[rows]
    ink = X[:, rng.choice(X.shape[1], options.bias_columns, replace=False)].sum(axis=1, dtype=float)
    source = np.argsort(-ink, kind="stable")[: options.source_rows]
    return _numeric_domains(X, y, [f"pixel{i:03}" for i in range(X.shape[1])], source)


def _dermatology_domains(
    X: Array, y: Array, options: DermatologyOptions, rng: np.random.Generator
) -> Domains:
    """For each of nine features, the highest rows not yet taken join the source."""
    if options.rows_per_feature * len(BIAS_FEATURES) >= len(y):
        raise InputError(f"rows_per_feature leaves none of the {len(y)} rows as target. Lower it.")
    left, source = rng.permutation(len(y)), []
    for feature in BIAS_FEATURES:
        values = X[left, DERMATOLOGY_FEATURES.index(feature)]
        highest = np.argsort(-values, kind="stable")[: options.rows_per_feature]
        source.append(left[highest])
        left = np.delete(left, highest)
    return _numeric_domains(X, y, DERMATOLOGY_FEATURES, np.concatenate(source))


def _numeric_domains(X: Array, y: Array, names: Sequence[str], source: Array) -> Domains:
    table = pa.table({"label": y, **dict(zip(names, X.T, strict=True))})
    in_source = np.isin(np.arange(len(y)), source)
    return build_domains(
        from_arrow("the source", table.filter(in_source)),
        from_arrow("the target", table.filter(~in_source)),
        TableOptions("label", number=names),
    )

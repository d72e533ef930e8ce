"""`kccadaml example`."""

from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.ensemble import HistGradientBoostingRegressor

from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.datasets.catalogue import Origin, remotes
from kccadaml.datasets.downloads import fetch
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.model.predictions import table_writer
from kccadaml.runtime.atomic import write_together
from kccadaml.runtime.console import print_result

LABELLED, LATER = 50, 150


def run(arguments: Namespace) -> None:
    paths = [arguments.dir / f"{name}.csv" for name in ("slow", "fast", "later", "scored")]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already. Name another folder.")
    real = REAL_TABLES["airfoil"]
    slow, fast = real.read(fetch(remotes(real.dataset, Origin())[0]))
    fast, later = fast[:-LATER], fast[-LATER:]
    fast = fast.set_column(
        0, real.label, pc.if_else(np.arange(len(fast)) < LABELLED, fast[0], None)
    )
    scored = fast.append_column("old", pa.array(_old_predictions(slow, fast, real.label)))
    tables = zip(paths, (slow, fast, later, scored), strict=True)
    write_together({path: table_writer([table], path) for path, table in tables})
    print_result(
        "The noise of aerofoils in a wind tunnel, in decibels (Brooks, Pope and Marcolini, NASA).\n"
        f"{paths[0]}: {len(slow):,} measurements at 32 to 56 m/s\n"
        f"{paths[1]}: {len(fast):,} settings at 71 m/s, {LABELLED} of them measured\n"
        f"{paths[2]}: {LATER} more measurements at 71 m/s, to check a model by\n"
        f"{paths[3]}: {paths[1].name}, with a column of predictions from a model of {paths[0].name}"
    )


def _old_predictions(source: pa.Table, target: pa.Table, label: str) -> Array:
    """Those of a model that the user might have in production."""
    source_X, target_X = (np.column_stack(table.drop_columns(label)) for table in (source, target))
    model = HistGradientBoostingRegressor().fit(source_X, source[label].to_numpy())
    return np.asarray(model.predict(target_X).round(1))

"""`kccadaml example`."""

from argparse import Namespace

import numpy as np
import pyarrow.compute as pc

from kccadaml.atomic import write_together
from kccadaml.cli.common import check_outputs, table_writer
from kccadaml.console import print_result
from kccadaml.errors import InputError
from kccadaml.public.catalogue import Origin, remotes
from kccadaml.public.downloads import fetch
from kccadaml.public.real_tables import REAL_TABLES

LABELLED, LATER = 50, 150


def run(arguments: Namespace) -> None:
    paths = [arguments.dir / f"{name}.csv" for name in ("slow", "fast", "later")]
    check_outputs(paths, [])
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already. Name another folder.")
    real = REAL_TABLES["airfoil"]
    slow, fast = real.read(fetch(remotes(real.dataset, Origin())[0]))
    fast, later = fast[:-LATER], fast[-LATER:]
    fast = fast.set_column(
        0, real.label, pc.if_else(np.arange(len(fast)) < LABELLED, fast[0], None)
    )
    tables = zip(paths, (slow, fast, later), strict=True)
    write_together({path: table_writer([table], path) for path, table in tables})
    print_result(
        "The noise of aerofoils in a wind tunnel, in decibels (Brooks, Pope and Marcolini, NASA).\n"
        f"{paths[0]}: {len(slow):,} measurements at 32 to 56 m/s\n"
        f"{paths[1]}: {len(fast):,} settings at 71 m/s, {LABELLED} of them measured\n"
        f"{paths[2]}: {LATER} more measurements at 71 m/s, to check a model by"
    )

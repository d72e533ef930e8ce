"""`kccadaml example`."""

from argparse import Namespace

import numpy as np
import pyarrow.compute as pc

from kccadaml.atomic import write_together
from kccadaml.cli.common import check_outputs, table_writer
from kccadaml.console import show
from kccadaml.errors import InputError
from kccadaml.paper.catalogue import Origin, remotes
from kccadaml.paper.downloads import fetch
from kccadaml.paper.real_tables import REAL_TABLES

LABELLED, LATER = 100, 500
CREDIT = "Wine Quality, by P. Cortez, A. Cerdeira, F. Almeida, T. Matos and J. Reis (2009)"


def run(arguments: Namespace) -> None:
    paths = [arguments.dir / f"{name}.csv" for name in ("white", "red", "later")]
    check_outputs(paths, [])
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists already. Name another folder.")
    wine = REAL_TABLES["wine"]
    white, red = wine.read(fetch(remotes(wine.dataset, Origin())[0]))
    red, later = red[:-LATER], red[-LATER:]
    red = red.set_column(0, wine.label, pc.if_else(np.arange(len(red)) < LABELLED, red[0], None))
    tables = zip(paths, (white, red, later), strict=True)
    write_together({path: table_writer([table], path) for path, table in tables})
    show(
        f"{paths[0]}: {len(white):,} white wines, rated good or poor\n"
        f"{paths[1]}: {len(red):,} red wines, {LABELLED} of them rated\n"
        f"{paths[2]}: {LATER} more red wines with their ratings, to check a model by\n"
        f"The data is {CREDIT}. Good is a score of 6 or more."
    )

"""`kccadaml suggest`."""

from argparse import Namespace

from kccadaml.cli.common import check_outputs, emit
from kccadaml.tables.labels import unlabelled_rows
from kccadaml.data.features.apply import featurise, row_ids
from kccadaml.errors import InputError
from kccadaml.model.file import load_model
from kccadaml.model.predictions import predictions_csv
from kccadaml.numerics.base.settings import check_whole
from kccadaml.numerics.suggest import suggest_rows


def run(arguments: Namespace) -> None:
    check_outputs([arguments.output], [arguments.model, arguments.file])
    count, model = check_whole("-n", arguments.n, 1), load_model(arguments.model)
    table = model.read(arguments.file, arguments.encoding, arguments.decimal)
    rows = unlabelled_rows(table, model.schema.label, model.classes)
    if not len(rows):
        raise InputError(
            f"Every row of {table.name} has a label. Give a file with some left empty."
        )
    X = featurise(table, model.schema.columns)[rows]
    p = model.predictor.probabilities(X)
    picks = suggest_rows(model.predictor.kernel, X, p, count)
    id_name, ids = row_ids(table, model.schema.id)
    chosen = [ids[row] for row in rows[picks]]
    emit(predictions_csv(id_name, chosen, model.classes, p[:, picks]), arguments.output)

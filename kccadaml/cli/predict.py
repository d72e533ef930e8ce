"""`kccadaml predict`."""

from argparse import Namespace

from kccadaml.cli.common import check_outputs, emit
from kccadaml.data.features.apply import featurise, row_ids
from kccadaml.model.file import load_model
from kccadaml.model.predictions import predictions_csv


def run(arguments: Namespace) -> None:
    check_outputs([arguments.output], [arguments.model, arguments.file])
    model = load_model(arguments.model)
    table = model.read(arguments.file, arguments.encoding, arguments.decimal)
    p = model.predictor.probabilities(featurise(table, model.schema.columns))
    emit(predictions_csv(*row_ids(table, model.schema.id), model.classes, p), arguments.output)

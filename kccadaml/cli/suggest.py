"""`kccadaml suggest`."""

from argparse import Namespace
from pathlib import Path

from kccadaml.cli.common import check_outputs, given_flags, job_count, output_tables
from kccadaml.draws import SUGGESTED
from kccadaml.errors import InputError
from kccadaml.model.labelling import suggestions_table
from kccadaml.model.suggest import DrawOptions
from kccadaml.parallel.runner import local_runner
from kccadaml.settings import parse_options
from kccadaml.storage.model_file import load_model
from kccadaml.tables.reader import read_table


def run(arguments: Namespace) -> None:
    output, jobs = arguments.output, job_count(arguments)
    inputs = [arguments.model, arguments.file, *arguments.labels]
    check_outputs([output], inputs, may_replace_suggestions=True)
    if arguments.n < 1:
        raise InputError(f"-n must be 1 or more, not {arguments.n}.")
    options = parse_options(DrawOptions, given_flags(DrawOptions, arguments))
    model = load_model(arguments.model)
    if output and _may_hold_labels(output, model.schema.label):
        raise InputError(
            f"{output} may hold labels, which would be overwritten. Name a new file for "
            f"--output, and pass the filled-in one with --labels."
        )
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    target = read_table(arguments.file, model.schema.headers, read_options)
    as_parquet = output is not None and output.suffix.lower() == ".parquet"
    with local_runner(jobs):
        table = suggestions_table(
            model,
            target,
            model.checked_features(target),
            model.read_label_files(arguments.labels),
            options,
            folder=output.parent if output else Path(),
            as_text=not as_parquet,
        )
    output_tables([table], output)


def _may_hold_labels(path: Path, label: str) -> bool:
    """A file that cannot be read may have been damaged while its labels were typed."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        table = read_table(path, [label, SUGGESTED])
    except InputError:
        return True
    return any(table.text(label).to_pylist()) if label in table else SUGGESTED in table

"""`kccadaml suggest`."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from kccadaml.cli.common import given_flags, output_tables, use_jobs
from kccadaml.core.draws import SUGGESTED
from kccadaml.core.errors import InputError
from kccadaml.core.settings import parse_options
from kccadaml.io.reader import read_table
from kccadaml.io.table import normalise_text
from kccadaml.model.labelling import suggestions_table
from kccadaml.model.suggest import DrawOptions
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.runner import local_runner
from kccadaml.storage.model_file import load_model


def run(arguments: Namespace) -> None:
    output, jobs = arguments.output, use_jobs(arguments)
    inputs = [arguments.model, arguments.file, *arguments.labels]
    check_outputs({"suggestions": output}, inputs)
    if arguments.n < 1:
        raise InputError(f"-n must be 1 or more, not {arguments.n}.")
    options = parse_options(DrawOptions, given_flags(DrawOptions, arguments))
    model = load_model(arguments.model)
    read_options = model.read_options(arguments.encoding, arguments.decimal, arguments.no_header)
    target = read_table(arguments.file, model.schema.headers, read_options)
    as_parquet = output is not None and output.suffix.lower() == ".parquet"
    with local_runner(jobs):
        table = suggestions_table(
            model,
            target,
            model.checked_features(target, may_refuse=False),
            model.read_label_files(arguments.labels),
            options,
            folder=output.parent if output else Path(),
            as_text=not as_parquet,
        )
    if output and _may_hold_labels(output, model.schema.label, table.column_names):
        raise InputError(
            f"{output} may hold labels, which would be overwritten. Name a new file for "
            "--output, and pass the filled-in one with --labels."
        )
    output_tables([table], output)


def _may_hold_labels(path: Path, label: str, written: Sequence[str]) -> bool:
    """In its label, or in a column that someone added. `written` has this command's columns."""
    if not path.is_file() or not path.stat().st_size:
        return False
    try:
        table = read_table(path, [label, SUGGESTED])
    except InputError:  # it may have been damaged while its labels were typed
        return True
    ours = set(map(normalise_text, written)) - {normalise_text(label)}
    typed = [header for key, header in table.headers.items() if key not in ours]
    return any(any(table.text(header).to_pylist()) for header in typed)

"""What several commands do with their arguments."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kccadaml.core.settings import DecisionOptions, Options
from kccadaml.encoders.threads import use_threads
from kccadaml.io.csv_writer import as_csv
from kccadaml.model.model import Model
from kccadaml.model.predictions import table_writer
from kccadaml.runtime.atomic import write_together
from kccadaml.runtime.console import write_stdout
from kccadaml.runtime.runner import job_count
from kccadaml.storage.model_file import load_model


def given_flags(kind: type[Options], arguments: Namespace) -> dict[str, Any]:
    """The flags that were given, of those that `kind` has."""
    given = {name: getattr(arguments, name, None) for name in kind.model_fields}
    return {name: value for name, value in given.items() if value is not None}


def use_jobs(arguments: Namespace) -> int:
    count = job_count(arguments.jobs)
    use_threads(count)
    return count


def model_as_asked(arguments: Namespace) -> Model:
    """The file's model, under any flags that change its decisions or its intervals."""
    model = load_model(arguments.model).at_level(arguments.level)
    decision = given_flags(DecisionOptions, arguments)
    return model.with_threshold(**decision) if decision else model


def output_tables(tables: Iterable[Any], output: Path | None) -> None:
    """To the file, or as CSV to standard output."""
    if output:
        write_together({output: table_writer(tables, output)})
    else:
        for number, table in enumerate(tables):
            write_stdout(as_csv(table, header=not number))

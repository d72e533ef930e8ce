"""What several commands do with their arguments."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from kccadaml.atomic import write_together
from kccadaml.console import write_stdout
from kccadaml.draws import SUGGESTED
from kccadaml.errors import InputError
from kccadaml.model.predictions import as_csv, write_tables
from kccadaml.pretrained.encoder import use_threads
from kccadaml.settings import Options
from kccadaml.tables.reader import stream_table


def given_flags(kind: type[Options], arguments: Namespace) -> dict[str, Any]:
    """The flags that were given, of those that `kind` has."""
    given = {name: getattr(arguments, name, None) for name in kind.model_fields}
    return {name: value for name, value in given.items() if value is not None}


def job_count(arguments: Namespace) -> int:
    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {arguments.jobs}.")
    count = int(min(arguments.jobs or cpu_count(), cpu_count()))
    use_threads(count)
    return count


def check_outputs(
    outputs: Sequence[Path | None], inputs: Sequence[Path], may_replace_suggestions: bool = False
) -> None:
    """Check that they can be written, and would overwrite no input, before any work is done."""
    taken = {Path(os.path.realpath(path)) for path in inputs}
    for path in filter(None, outputs):
        try:
            _check_output(path, taken)
            if not may_replace_suggestions and _is_from_suggest(path):
                raise InputError(f"{path} is from suggest, and may hold labels. Name another file.")
        except InputError:
            raise
        except (OSError, RuntimeError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"Cannot write {path}: {cause}. Choose another place.") from None


def _check_output(path: Path, taken: set[Path]) -> None:
    if path.resolve() in taken:
        raise InputError(f"{path} is named twice, and would be overwritten. Choose another.")
    taken.add(path.resolve())
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise InputError(
            f"{path} would not be a {path.suffix} file. Tables are written as .csv or .parquet."
        )
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path} inside {folder}. Choose another place.")


def _is_from_suggest(path: Path) -> bool:
    if not (path.is_file() and path.suffix.lower() in (".csv", ".parquet")):
        return False
    try:
        return SUGGESTED in next(stream_table(path, [SUGGESTED], rows=1))
    except InputError:
        return False


def table_writer(tables: Iterable[Any], output: Path) -> Callable[[Path], None]:
    return partial(write_tables, tables, as_parquet=output.suffix.lower() == ".parquet")


def output_tables(tables: Iterable[Any], output: Path | None) -> None:
    """To the file, or as CSV to standard output."""

    if output:
        write_together({output: table_writer(tables, output)})
    else:
        for number, table in enumerate(tables):
            write_stdout(as_csv(table, header=not number))

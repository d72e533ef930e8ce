"""`kccadaml init`."""

import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from kccadaml.cli.common import given_flags
from kccadaml.columns.options import TableOptions
from kccadaml.columns.schema import Schema
from kccadaml.columns.vectors import ImageColumn
from kccadaml.core.errors import InputError
from kccadaml.core.settings import OutputOptions, parse_options
from kccadaml.io.reader import stream_table
from kccadaml.model.fit import check_output_options
from kccadaml.pipeline.params import check_test_is_apart
from kccadaml.pipeline.project import UserTask, create_project, upgrade_project
from kccadaml.runtime.console import print_result
from kccadaml.storage.old_model import load_domains


def run(arguments: Namespace) -> None:
    options, output_options, user_task = (
        given_flags(TableOptions, arguments),
        given_flags(OutputOptions, arguments),
        None,
    )
    files = [*arguments.source, *filter(None, [arguments.target])]
    has_task = any(
        [files, arguments.labels, arguments.test, arguments.later, options, output_options]
    )
    if arguments.upgrade and has_task:
        raise InputError("--upgrade takes only the project's folder. Leave the other flags out.")
    if has_task:
        has_old = arguments.source or arguments.old_scores or arguments.old_model
        has_target = arguments.target or len(arguments.source) == 1
        if not (has_old and has_target and arguments.label):
            raise InputError(
                "For your own files, give all of --source, --target and --label. "
                "--old-scores or --old-model may stand for --source. With no new rows yet, one "
                "--source is enough."
            )
        valid = parse_options(OutputOptions, output_options)
        data = load_domains(
            files, arguments.labels, parse_options(TableOptions, options), valid.positive
        ).description
        check_output_options(valid, data)
        if arguments.test:
            _check_test(arguments.test, files, data.schema)
        print_result(data.schema.as_text())
        if images := [c.name for c in data.schema.columns if isinstance(c, ImageColumn)]:
            options["image"] = images  # also those that an old model implies, to be copied in
        user_task = UserTask(
            arguments.source,
            arguments.target,
            options,
            valid.model_dump(exclude_unset=True),
            arguments.labels,
            arguments.test,
            arguments.later,
        )
    if arguments.upgrade:
        upgrade_project(arguments.dir)
    elif repository := create_project(arguments.dir, user_task):
        print_result(
            f"The project is a part of the git repository {repository}. Its files are staged: "
            "commit them before `dvc exp run`."
        )
    print_result(f"Ready. Next: cd {shlex.quote(str(arguments.dir))} && dvc repro")


def _check_test(test: Path, files: Sequence[Path], schema: Schema) -> None:
    """Only the last stage reads it, so a mistake would otherwise show after the whole fit."""
    check_test_is_apart(test, files)
    first_rows = next(stream_table(test, schema.headers, schema.read_options, rows=1))
    for name in (schema.label, *schema.names):
        first_rows.column(name, "The test file needs it: add it.")

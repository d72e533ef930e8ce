"""`kccadaml init`."""

import shlex
from argparse import Namespace

from kccadaml.cli.common import given_flags
from kccadaml.columns.domains import read_domains
from kccadaml.columns.options import TableOptions
from kccadaml.console import print_result
from kccadaml.errors import InputError
from kccadaml.evidence.decisions import check_output_options
from kccadaml.pipeline.project import UserTask, create_project, upgrade_project
from kccadaml.settings import OutputOptions, parse_options


def run(arguments: Namespace) -> None:
    options, output_options, user_task = (
        given_flags(TableOptions, arguments),
        given_flags(OutputOptions, arguments),
        None,
    )
    files = [*arguments.source, *filter(None, [arguments.target])]
    if arguments.upgrade and (files or options or output_options):
        raise InputError("--upgrade takes only the project's folder. Leave the other flags out.")
    if files or options or output_options:
        if not (arguments.source and (arguments.target or arguments.domain) and arguments.label):
            raise InputError("For your own files, give all of --source, --target and --label.")
        schema = read_domains(files, [], parse_options(TableOptions, options)).schema
        valid = parse_options(OutputOptions, output_options)
        check_output_options(valid, schema.classes)
        print_result(schema.as_text())
        user_task = UserTask(
            arguments.source, arguments.target, options, valid.model_dump(exclude_unset=True)
        )
    if arguments.upgrade:
        upgrade_project(arguments.dir)
    else:
        create_project(arguments.dir, user_task)
    print_result(f"Ready. Next: cd {shlex.quote(str(arguments.dir))} && dvc repro")

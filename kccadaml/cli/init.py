"""`kccadaml init`."""

import shlex
from argparse import Namespace

from kccadaml.cli.common import stated
from kccadaml.columns.domains import read_domains
from kccadaml.columns.options import TableOptions
from kccadaml.console import show
from kccadaml.errors import InputError
from kccadaml.evidence.answers import check_shipping
from kccadaml.pipeline.project import OwnTask, create_project, upgrade_project
from kccadaml.settings import Shipping, checked


def run(arguments: Namespace) -> None:
    options, shipping, own = stated(TableOptions, arguments), stated(Shipping, arguments), None
    files = [*arguments.source, *filter(None, [arguments.target])]
    if arguments.upgrade and (files or options or shipping):
        raise InputError("--upgrade takes only the project's folder. Leave the other flags out.")
    if files or options or shipping:
        if not (arguments.source and (arguments.target or arguments.domain) and arguments.label):
            raise InputError("For your own files, give all of --source, --target and --label.")
        schema = read_domains(files, [], checked(TableOptions, options)).schema
        valid = checked(Shipping, shipping)
        check_shipping(valid, schema.classes)
        show(schema.as_text())
        own = OwnTask(
            arguments.source, arguments.target, options, valid.model_dump(exclude_unset=True)
        )
    if arguments.upgrade:
        upgrade_project(arguments.dir)
    else:
        create_project(arguments.dir, own)
    show(f"Ready. Next: cd {shlex.quote(str(arguments.dir))} && dvc repro")

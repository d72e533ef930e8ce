"""`kccadaml init`."""

import shlex
from argparse import Namespace

from kccadaml.cli.common import stated_options
from kccadaml.console import printable
from kccadaml.data.domains.build import read_domains
from kccadaml.data.options import TableOptions
from kccadaml.errors import InputError
from kccadaml.pipeline.project import OwnTask, create_project


def run(arguments: Namespace) -> None:
    options, own = stated_options(arguments), None
    if arguments.source or arguments.target or options:
        if not (arguments.source and arguments.target and arguments.label):
            raise InputError("For your own files, give all of --source, --target and --label.")
        schema = read_domains(arguments.source, arguments.target, TableOptions(**options)).schema
        print(printable(schema.as_text()))
        own = OwnTask(arguments.source, arguments.target, options)
    create_project(arguments.dir, own)
    print(printable(f"Ready. Next: cd {shlex.quote(str(arguments.dir))} && dvc repro"))

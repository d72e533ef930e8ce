"""Parse the command line and run one command."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from kccadaml import __version__
from kccadaml.console import speaking_plainly


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    with speaking_plainly():
        # Imported late, so that --help is instant.
        import_module(f"kccadaml.cli.{arguments.command}").run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kccadaml",
        description="Adapt a classifier to a new domain from a few labels. "
        "Tables may be CSV, TSV, Parquet or Excel files.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kccadaml {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    fit = command("fit", "Fit a model, and say what adapting gained.")
    fit.add_argument("source", type=Path, help="the old domain's labelled rows")
    fit.add_argument("target", type=Path, help="the new domain's rows; leave unknown labels empty")
    fit.add_argument("--model", type=Path, metavar="FILE", required=True, help="write the model")
    fit.add_argument("--predictions", type=Path, metavar="FILE", help="write the target's, as CSV")
    fit.add_argument("--report", type=Path, metavar="FILE", help="write an HTML page")
    _add_columns(fit, label_required=True)
    _add_reading(fit)
    _add_method(fit)

    predict = command("predict", "Write each row's class and probabilities as CSV.")
    suggest = command("suggest", "List the unlabelled rows most worth labelling next, as CSV.")
    suggest.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    for user in (predict, suggest):
        user.add_argument("model", type=Path, help="a file from fit, or from the pipeline")
        user.add_argument("file", type=Path, help="a table with the model's columns")
        user.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
        _add_reading(user)

    init = command("init", "Write a DVC project, for the paper's tasks or for your two files.")
    init.add_argument("dir", type=Path, help="the project's folder")
    init.add_argument("--source", type=Path, metavar="FILE", help="copied into the project")
    init.add_argument("--target", type=Path, metavar="FILE", help="likewise")
    _add_columns(init, label_required=False)
    _add_reading(init)

    stage = command("stage", "Run one stage of such a project, as its dvc.yaml does.")
    stage.add_argument("name")
    stage.add_argument("task", nargs="?")
    return parser


def _add_columns(parser: argparse.ArgumentParser, label_required: bool) -> None:
    group = parser.add_argument_group("columns", "Kinds are inferred unless stated. Flags repeat.")
    group.add_argument("--label", metavar="COLUMN", required=label_required, help="the classes")
    group.add_argument("--id", metavar="COLUMN", help="names rows in the output; not a feature")
    for flag, text in {
        "--text": "free text",
        "--category": "categories, even if they look like numbers",
        "--number": "numbers, even if they look like ids",
        "--ignore": "not used",
    }.items():
        group.add_argument(flag, metavar="COLUMN", action="extend", nargs="+", help=text)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "Both are inferred unless stated.")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 or gb18030")
    group.add_argument(
        "--decimal", metavar="MARK", choices=(".", ","), help="the decimal mark: . or ,"
    )


def _add_method(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("method", "The defaults suit most tasks.")
    for flag, name in (("--a", "a"), ("--lambda", "lam")):
        text = "values to search (default: the paper's)"
        group.add_argument(flag, dest=name, type=float, nargs="+", metavar="X", help=text)
    group.add_argument(
        "--kernel", default="rbf", help="rbf (default), linear, polynomial or cosine"
    )
    group.add_argument("--scale", default="auto", help="auto (default), none, standard or range")
    group.add_argument(
        "--n-landmarks",
        type=lambda text: int(text) if text.isdecimal() else text,
        default="auto",
        metavar="N",
        help="rows that stand in for all others (default: auto, exact up to 10,000 rows)",
    )
    group.add_argument("--seed", type=int, default=0, help="decides folds and landmarks")

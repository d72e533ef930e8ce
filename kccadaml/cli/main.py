"""Parse the command line and run one command."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from kccadaml import __version__
from kccadaml.core.errors import ONE_LABEL
from kccadaml.runtime.console import user_messages
from kccadaml.runtime.startup import import_arrow_alone, import_xgboost_alone, tune_process

BY_HELP = "also give the figures for each of its values, or for each month of dates"


def main(argv: Sequence[str] | None = None) -> None:
    """`argv` is None when this is the `kccadaml` command itself."""
    if argv is None:
        tune_process()
    parser = _parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse gives up on a list of files at the first flag, and flags may stand between them.
    if arguments.command in ("fit", "evaluate") and not any(word.startswith("-") for word in rest):
        arguments.files += map(Path, rest)
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if argv is None and arguments.command in ("fit", "predict", "evaluate", "suggest"):
        import_arrow_alone()
    if argv is None and arguments.command == "fit":
        import_xgboost_alone()
    with user_messages(lambda name: f"--{name.replace('_', '-')}"):
        # Imported late, so that --help is instant.
        import_module(f"kccadaml.cli.{arguments.command}").run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kccadaml",
        description="Adapt a model to a new domain from a few labels. "
        "Tables may be CSV, TSV, Parquet, JSON or spreadsheet files.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"kccadaml {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text, allow_abbrev=False)

    fit = command("fit", "Fit a model, and say what adapting gained.")
    text = (
        "the old domain's labelled rows, in one file or several, or in none with an old model; "
        "and last the new domain's rows, with unknown labels empty, if there are any yet"
    )
    fit.add_argument("files", type=Path, nargs="+", metavar="FILE", help=text)
    _add_file(fit, "--model", "write the model", required=True)
    _add_file(fit, "--predictions", "write the target's, as CSV or Parquet")
    _add_file(fit, "--report", "write an HTML page")
    text = "also print every model's figures, each class's, and the thresholds"
    fit.add_argument("--verbose", action="store_true", help=text)
    _add_old_model(fit)
    _add_columns(fit, label_required=True)
    _add_shipping(fit)
    _add_kernel(fit)

    predict = command("predict", "Write each row's prediction, as CSV or Parquet.")
    evaluate = command(
        "evaluate", "Say whether a model holds on later rows, with any labels or none."
    )
    suggest = command("suggest", "Draw the rows to label next, and write them ready to fill in.")
    suggest.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    text = "each row's entity, to spread the rows over entities (default: the fit's)"
    suggest.add_argument("--group", metavar="COLUMN", help=text)
    suggest.add_argument("--seed", type=int, help="decides the draw (default: 0)")
    export = command("export", "Write a model as an ONNX graph, which needs only ONNX Runtime.")
    _add_file(export, "--output", "such as model.onnx", required=True)
    for subparser in (predict, evaluate, suggest, export):
        subparser.add_argument("model", type=Path, help="a file from fit, or from the pipeline")
    for subparser in (predict, suggest):
        subparser.add_argument("file", type=Path, help="a table with the model's columns")
    text = "tables with the model's columns, and with all, some or none of their labels"
    evaluate.add_argument("files", type=Path, nargs="+", metavar="FILE", help=text)
    text = f"{BY_HELP} (default: the fit's, or else each file)"
    evaluate.add_argument("--by", action=_SingleValue, metavar="COLUMN", help=text)
    _add_file(evaluate, "--report", "write an HTML page")
    for subparser in (predict, evaluate, export):
        text = "the coverage of a number's intervals (default: the fit's)"
        subparser.add_argument("--level", metavar="SHARE", help=text)
        _add_threshold(subparser.add_argument_group("the threshold", "No refit is needed."))
    text = "add each row's main reasons, which add up to its probability or value"
    predict.add_argument("--explain", action="store_true", help=text)
    predict.add_argument("--reasons", type=int, metavar="N", help="how many (default: 3)")
    text = "exit with 3 if the model is worse than expected or a column is broken"
    evaluate.add_argument("--fail-if-worse", action="store_true", help=text)
    for writer in (predict, suggest):
        _add_file(writer, "--output", "default: standard output")
    for subparser in (fit, evaluate, suggest):
        _add_labels(subparser)
    for subparser in (fit, evaluate):
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
    for subparser in (fit, predict, evaluate, suggest):
        subparser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
        _add_reading(subparser)

    example = command(
        "example", "Write real tables to try it on: aerofoil noise at two wind speeds."
    )
    example.add_argument("dir", type=Path, help="the folder for them")

    init = command(
        "init", "Write a DVC project, for the public tasks or with copies of your files."
    )
    init.add_argument("dir", type=Path, help="the project's folder")
    _add_file(
        init, "--source", "the old domain's labelled rows; repeats", action="append", default=[]
    )
    _add_file(
        init, "--target", "the new domain's rows; leave unknown labels empty", action=_SingleValue
    )
    _add_file(
        init,
        "--test",
        "fixed labelled rows, on which every run is scored",
        action=_SingleValue,
    )
    text = "later rows to watch the model on, with any labels or none; repeats"
    _add_file(init, "--later", text, action="append", default=[])
    _add_labels(init)
    text = "give a project from an earlier release today's stages"
    init.add_argument("--upgrade", action="store_true", help=text)
    _add_old_model(init)
    _add_columns(init, label_required=False)
    _add_shipping(init)
    _add_reading(init)

    stage = command("stage", "Run one stage of such a project, as its dvc.yaml does.")
    stage.add_argument("name")
    stage.add_argument("task", nargs="?")
    return parser


def _add_file(parser: argparse.ArgumentParser, name: str, text: str, **rest: Any) -> None:
    parser.add_argument(name, type=Path, metavar="FILE" if "-" in name else None, help=text, **rest)


def _add_labels(parser: argparse.ArgumentParser) -> None:
    text = "labels of new rows, by their id or as from suggest, or a folder of such files; repeats"
    _add_file(parser, "--labels", text, action="append", default=[])


def _add_old_model(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("an old model", "With one, the target's file is enough.")
    text = (
        "the target's columns with its scores: probabilities named p_CLASS, one probability for "
        "--positive, predicted classes, or a predicted number"
    )
    group.add_argument("--old-scores", metavar="COLUMN", action="extend", nargs="+", help=text)
    group.add_argument(
        "--old-model", action=_SingleValue, metavar="FILE", help="a model from kccadaml, to update"
    )


def _add_columns(parser: argparse.ArgumentParser, label_required: bool) -> None:
    group = parser.add_argument_group("columns", "Kinds are inferred unless stated.")
    text = "what to predict; one at a time"
    group.add_argument(
        "--label", action=_SingleValue, metavar="COLUMN", required=label_required, help=text
    )
    group.add_argument("--label-kind", choices=("classes", "number"))
    text = "names rows in the output; not a feature"
    group.add_argument("--id", action=_SingleValue, metavar="COLUMN", help=text)
    for flag, text in {
        "--text": "free text",
        "--category": "categories, even if they look like numbers",
        "--number": "numbers, even if they look like ids",
        "--date": "dates or times",
        "--image": "images' paths, or their bytes",
        "--ignore": "not used",
    }.items():
        group.add_argument(flag, metavar="COLUMN", action="extend", nargs="+", help=text)
    for flag, name, text in (
        ("--group", "COLUMN", "each row's entity, such as a patient; judge on new entities"),
        ("--time", "COLUMN", "dates or numbers; judge on later rows than were learned from"),
        ("--site", "COLUMN", "each row's hospital or store; one model, and a figure for each"),
        ("--by", "COLUMN", BY_HELP),
        ("--domain", "COLUMN", "tells several domains in one file apart"),
        ("--target-domain", "VALUE", "the target's value there, if that file is the only one"),
        ("--encoder", "NAME_OR_FOLDER", "for the text, such as Xenova/all-MiniLM-L6-v2"),
        ("--image-encoder", "NAME_OR_FOLDER", "default: facebook/dinov2-small"),
    ):
        group.add_argument(flag, action=_SingleValue, metavar=name, help=text)
    text = "also tune the encoder on the source's labels; needs torch, and is slow without a GPU"
    group.add_argument("--fine-tune", action="store_const", const=True, help=text)


def _add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading", "A model remembers these from its fit.")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 or gb18030")
    group.add_argument(
        "--decimal", metavar="MARK", choices=(".", ","), help="the decimal mark: . or ,"
    )
    text = "the first row is data, and the columns are named 1, 2, ..."
    group.add_argument("--no-header", action="store_const", const=True, help=text)
    if not parser.prog.endswith(("fit", "init")):
        text = "the first row is a header, though the fit's files had none"
        group.add_argument(
            "--header", dest="no_header", action="store_const", const=False, help=text
        )


def _add_shipping(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the model")
    text = "auto (default: all learners combined), kcca_daml, source_only, target_only or pooled"
    group.add_argument("--method", help=text)
    text = (
        "the figure that leads: error, auc, average_precision, balanced_accuracy, log_loss or "
        "brier; for a number rmse, mae or r2"
    )
    group.add_argument("--metric", help=text)
    _add_threshold(group)
    text = "the cost of missing a row of that class, where others cost 1; repeats"
    group.add_argument("--cost", action=_Costs, metavar="CLASS=COST", help=text)
    text = "the coverage of a number's intervals (default: 0.9)"
    group.add_argument("--level", metavar="SHARE", help=text)


def _add_threshold(group: Any) -> None:
    text = "the class of interest, for recall, precision and the curves (default: the rarer of two)"
    group.add_argument("--positive", action=_SingleValue, metavar="CLASS", help=text)
    text = "predict --positive, or else the second of two classes, from this probability on"
    group.add_argument("--threshold", type=float, metavar="P", help=text)
    text = "instead, the threshold that finds this share of the positive class, such as 0.9"
    group.add_argument("--recall", metavar="SHARE", help=text)
    text = "instead, the threshold that flags this share of the fit's target rows, such as 0.05"
    group.add_argument("--share", metavar="SHARE", help=text)


class _SingleValue(argparse.Action):
    """For a flag that looks as if it could repeat. argparse would keep the last in silence."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if (earlier := getattr(namespace, self.dest)) not in (None, values):
            remedy = ONE_LABEL if self.dest == "label" else "Leave one out."
            parser.error(f"{option_string} is given as {earlier} and as {values}. {remedy}")
        setattr(namespace, self.dest, values)


class _Costs(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        name, equals, cost = values.rpartition("=")
        if not equals:
            parser.error(f"--cost takes CLASS=COST, such as yes=5, not {values!r}")
        namespace.cost = {**(namespace.cost or {}), name: cost}


def _add_kernel(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("KCCA-DAML", "The defaults suit most tasks.")
    for flag, name in (("--a", "a"), ("--lambda", "lam")):
        text = "values to search (default: the paper's)"
        group.add_argument(flag, dest=name, type=float, nargs="+", metavar="X", help=text)
    group.add_argument("--kernel", help="rbf (default), linear, polynomial or cosine")
    group.add_argument("--scale", help="auto (default), none, standard or range")
    text = "rows that stand in for all others in the fit (default: auto)"
    group.add_argument("--n-landmarks", metavar="N", help=text)
    group.add_argument("--seed", type=int, default=0, help="decides folds and landmarks")

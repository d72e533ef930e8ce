"""`kccadaml evaluate` as a function."""

import os
from pathlib import Path
from typing import Any

from kccadaml.core.errors import keyword_spelling
from kccadaml.encoders.threads import use_threads
from kccadaml.model import evaluation
from kccadaml.model.frames import Evaluated
from kccadaml.model.inputs import as_paths_or_frames
from kccadaml.model.later_rows import Request, file_names
from kccadaml.model.model import Model
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.runtime.atomic import text_writer, write_together
from kccadaml.runtime.runner import job_count, local_runner
from kccadaml.storage.model_file import load_model


def evaluate(
    model: Model | str | os.PathLike[str],
    data: Any,
    *,
    by: str | None = None,
    labels: Any = (),
    report: str | os.PathLike[str] | None = None,
    level: float | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    jobs: int | None = None,
) -> Evaluated:
    """Say whether a model still holds on later rows, of which all, some or none have a label.

    Parameters
    ----------
    model : a model from `load_model`, its path, or a result from `adapt`
    data : a frame, a path, or a list of them
    by : a column, for each of whose values the figures are given too
    labels : a frame, a path, or a list of them, with labels for some of those rows
    report : the path of an HTML page to write
    """
    with keyword_spelling():
        model = getattr(model, "model", model)  # of a result
        model = model if isinstance(model, Model) else load_model(model)
        files, read_options = as_paths_or_frames(data), model.read_options(encoding, decimal)
        asked = Request(files, as_paths_or_frames(labels), by, read_options, model.path)
        result = evaluate_and_report(
            model.at_level(level), asked, Path(report) if report else None, jobs
        )
        return Evaluated(result.to_dict(), files[0])


def evaluate_and_report(
    model: Model, asked: Request, report: Path | None, jobs: int | None
) -> evaluation.Evaluation:
    read = [*asked.files, *asked.labels]
    check_outputs({"report": report}, [path for path in read if isinstance(path, Path)])
    use_threads(jobs := job_count(jobs))
    with local_runner(jobs) as runner:
        result = evaluation.evaluate(model, asked, runner, jobs)
    if report:
        from kccadaml.report.page.later import render_evaluation  # slow to import

        page = render_evaluation(file_names(asked.files), result, model)
        write_together({report: text_writer(page)})
    return result

"""Score every method. No other stage of a default run reads the sealed labels."""

from pathlib import Path

from kccadaml.members.steps import FitOptions
from kccadaml.model.fit import build_model
from kccadaml.pipeline.artefacts import StoredFit, require_file
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_sealed_labels
from kccadaml.pipeline.later import evaluate_later, later_summary
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.scoring import rounded, score_task
from kccadaml.pipeline.shipped import describe_shipped
from kccadaml.pipeline.stored_task import load_task
from kccadaml.report.plots import plot_points
from kccadaml.runtime.atomic import write_json


def score(task: str) -> None:
    given = read_params().task(task)
    fit = StoredFit(task, FitOptions(output=given.model))
    hidden = load_sealed_labels(require_file(fit.files.sealed_labels))
    scores = score_task(fit, hidden)

    fitted = build_model(load_task(fit), fit)
    scores["summary"] |= describe_shipped(fitted, hidden, given.test)
    scores["plots"] = plot_points(fitted)
    if later := evaluate_later(fitted.model, task, given.later):
        scores["summary"]["later"], scores["later"] = later_summary(later), later.to_dict()
    write_json(Path("metrics/tasks", f"{task}.json"), rounded(scores))


if __name__ == "__main__":
    start(score)

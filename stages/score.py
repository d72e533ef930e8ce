"""Score every method. No other stage of a default run reads the sealed labels."""

from pathlib import Path

from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_sealed_labels
from kccadaml.pipeline.learner_files import load_curve, load_learners, shipped_model
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.scoring import rounded, score_task
from kccadaml.pipeline.shipped import describe_shipped
from kccadaml.report.plots import plot_points
from kccadaml.runtime.atomic import write_json


def score(task: str) -> None:
    given, files = read_params().task(task), TaskFiles(task)
    hidden, learners = load_sealed_labels(files.sealed_labels), load_learners(files)
    scores = score_task(learners, files.baselines.load().textbook, hidden)

    fitted = shipped_model(files, learners, given.model)
    scores["summary"] |= describe_shipped(fitted, hidden, given.test)
    scores["plots"] = plot_points(fitted, load_curve(files, fitted.learners))
    write_json(Path("metrics/tasks", f"{task}.json"), rounded(scores))


if __name__ == "__main__":
    start(score)

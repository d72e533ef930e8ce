"""Score every method. No other stage of a default run reads the sealed labels."""

from pathlib import Path

from kccadaml.atomic import write_json
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_sealed_labels
from kccadaml.pipeline.learner_files import load_learners
from kccadaml.pipeline.scoring import score_task


def score(task: str) -> None:
    files = TaskFiles(task)
    hidden = load_sealed_labels(files.sealed_labels)
    scores = score_task(load_learners(files), files.baselines.load().textbook, hidden)
    write_json(Path("metrics/tasks", f"{task}.json"), scores)


if __name__ == "__main__":
    start(score)

"""Step 1: w_S, and the source's fits under the baselines' other penalties."""

from kccadaml.members.kcca_daml.step1_source import fit_source
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start


def source(task: str) -> None:
    files = TaskFiles(task)
    files.source_weights.save(fit_source(files.geometry.load()))


if __name__ == "__main__":
    start(source)

"""The paper's baselines: the kernel model without adapting, and the two textbook models."""

from kccadaml.members.kcca_daml.baselines import fit_kernel_baselines
from kccadaml.paper.textbook import predict_textbook
from kccadaml.pipeline.artefacts import Baselines, TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_splits
from kccadaml.runtime.runner import local_runner


def baselines(task: str) -> None:
    files = TaskFiles(task)
    geometry, splits = files.geometry.load(), load_splits(files.splits)
    with local_runner() as run:
        kernel = fit_kernel_baselines(geometry, files.source_weights.load(), splits, run)
        textbook = predict_textbook(files.problem.load(), geometry, splits)
    files.baselines.save(Baselines(kernel, textbook))


if __name__ == "__main__":
    start(baselines)

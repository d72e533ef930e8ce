"""Steps 2 and 3: ŵ_T, the learned pairing and w_KCCA, for each split and fold."""

from kccadaml.members.kcca_daml.step3_kcca import fit_kcca
from kccadaml.pipeline.artefacts import TaskFiles
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.label_files import load_splits
from kccadaml.runtime.scheduler import dask_runner


def kcca(task: str) -> None:
    files = TaskFiles(task)
    geometry, splits = files.geometry.load(), load_splits(files.splits)
    with dask_runner() as run:
        files.kcca_fits.save(fit_kcca(geometry, files.source_weights.load(), splits, run))


if __name__ == "__main__":
    start(kcca)

"""S-KLLM, T-KLLM and ST-KLLM; and the textbook models, where hidden labels will judge them."""

import numpy as np

from kccadaml.numerics.baselines import fit_baselines
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.textbook import predict_textbook
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.results import BaselineResult
from kccadaml.pipeline.splits import load_splits
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import load, save


def baselines(params: Params, name: str) -> None:
    work = work_folder(name)
    gram, layout = load_gram(work)
    splits, source_weights = load_splits(work), load(work / "source.npz", np.ndarray)
    X = None
    if splits.hide_labels:
        kernel = load(work / "gram/kernel.npz", Kernel)
        X = kernel.points(load(work / "rows/features.npz", object)).columns
    results = [
        BaselineResult(
            fit_baselines(gram, layout, source_weights, split),
            {} if X is None else predict_textbook(X, layout, split.labels),
        )
        for split in splits.each
    ]
    save(work / "baselines.npz", results)


if __name__ == "__main__":
    start(baselines)

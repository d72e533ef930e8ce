"""The Gram matrix as an npy file that readers map into memory."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kccadaml.atomic import replacing
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.gram import Gram
from kccadaml.pipeline.stage.store import load, save


def save_gram(work: Path, gram: Gram, layout: Layout) -> None:
    with replacing(work / "gram/design.npy") as temporary, temporary.open("wb") as file:
        np.save(file, gram.design)
    save(work / "gram/basis.npz", replace(gram, design=gram.design[:0]))
    save(work / "gram/layout.npz", layout)


def load_gram(work: Path) -> tuple[Gram, Layout]:
    design = np.asarray(np.load(work / "gram/design.npy", mmap_mode="r"))
    gram = replace(load(work / "gram/basis.npz", Gram), design=design)
    return gram, load(work / "gram/layout.npz", Layout)

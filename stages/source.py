"""Step 1: w_S, and the source's fits under the baseline's other penalties."""

from kccadaml.numerics.supervised import fit_source
from kccadaml.pipeline.gram_file import load_gram
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start, work_folder
from kccadaml.pipeline.stage.store import save


def source(params: Params, name: str) -> None:
    work = work_folder(name)
    save(work / "source.npz", fit_source(*load_gram(work)))


if __name__ == "__main__":
    start(source)

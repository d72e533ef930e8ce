"""Steps 2 and 3: ŵ_T, the learned pairing and w_KCCA, for each split and fold."""

from kccadaml.members.kcca_daml.step3_kcca import KCCA_FITS
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start


def kcca(task: str) -> None:
    run_steps(task, [KCCA_FITS])


if __name__ == "__main__":
    start(kcca)

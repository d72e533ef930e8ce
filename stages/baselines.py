"""The paper's baselines: the kernel model without adapting, and the two textbook models."""

from kccadaml.members.kcca_daml.baselines import KERNEL_BASELINES
from kccadaml.paper.textbook import TEXTBOOK
from kccadaml.pipeline.artefacts import run_steps
from kccadaml.pipeline.entry import start


def baselines(task: str) -> None:
    run_steps(task, [KERNEL_BASELINES, TEXTBOOK], local=True)


if __name__ == "__main__":
    start(baselines)

"""Read a task's files, of which one may be a model file to update."""

from collections.abc import Sequence
from pathlib import Path

from kccadaml.columns.domains import Domains, read_domains
from kccadaml.columns.options import TableOptions


def read_task(
    paths: Sequence[Path], labels: Sequence[Path], options: TableOptions, positive: str | None
) -> Domains:
    """As `read_domains`, which cannot open a model file."""
    old_model = None
    if options.old_model:
        # These load every learner, which most runs of the `domains` stage have no use for.
        from kccadaml.model.updating import EarlierModel
        from kccadaml.storage.model_file import load_model

        old_model = EarlierModel.of(load_model(options.old_model))
    return read_domains(paths, labels, options, old_model, positive)

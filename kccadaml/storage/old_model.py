"""Read a task's files, and open any model file that it updates."""

from collections.abc import Sequence
from typing import Any

from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import TableOptions
from kccadaml.task.domains import Domains
from kccadaml.task.reading import read_domains


def load_domains(
    tables: Sequence[Any],
    labels: Sequence[Any],
    options: TableOptions,
    positive: str | None,
    old_model: OldModel | None = None,
) -> Domains:
    """As `read_domains`, which cannot open a model file."""
    if options.old_model:
        # These load every learner, which most runs of the `domains` stage have no use for.
        from kccadaml.model.updating import EarlierModel
        from kccadaml.storage.model_file import load_model

        old_model = EarlierModel.of(load_model(options.old_model))
    return read_domains(tables, labels, options, old_model, positive)

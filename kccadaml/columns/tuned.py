"""A fine-tuned encoder's predictions, as features that only its own teacher reads.

It is tuned on the source's labels alone, so its predictions on the target need no folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from kccadaml.columns.column import Column
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError, option, option_with
from kccadaml.core.problem import ScoreFeatures
from kccadaml.encoders.encoder import RECOMMENDED_TO_TUNE, Cell, Locate, Pretrained
from kccadaml.encoders.fine_tuning import TunedEncoder, fine_tune
from kccadaml.encoders.libraries import INSTALL_TORCH
from kccadaml.io.table import Table
from kccadaml.values.vectors import image_cells

CLIPPED_SHARE = 0.01  # of a number's labels at each end, so that a few cannot rule the training


@dataclass(frozen=True)
class TunedColumns:
    """One image column, or all text columns, which the network reads as one text."""

    names: list[str]
    network: TunedEncoder
    classes: list[str] | None  # those of the source; None for a number
    centre: float = 0.0  # a number is centre + scale * its score
    scale: float = 1.0

    @property
    def n_features(self) -> int:
        return len(self.network.head_bias)

    def encode(self, table: Table) -> Array:
        cells, locate = _read_cells(self.network.encoder, self.names, [table])
        return self._features(self.network.scores(cells, locate))

    def unscored(self, n_rows: int) -> Array:
        """Features that say nothing, as an empty cell's do."""
        return self._features(np.zeros((n_rows, self.n_features)))

    def score_features(self, classes: Sequence[str] | None, n_later_features: int) -> ScoreFeatures:
        outputs = [classes.index(name) for name in self.classes or ()] if classes else [0]
        n_outputs = len(classes) if classes else 1
        return ScoreFeatures(
            np.array(outputs), n_outputs, n_later_features, has_presence_flag=False
        )

    def _features(self, scores: Array) -> Array:
        scores = scores.astype(np.float64)
        return softmax(scores, axis=1) if self.classes else self.centre + self.scale * scores


def tune_columns(
    columns: Sequence[Column], sources: Sequence[Table], y: Array, classes: Sequence[str] | None
) -> list[TunedColumns]:
    """`y` has the labels of the sources' rows."""
    encoders: dict[str, Pretrained] = {
        column.name: encoder
        for column in columns
        if (encoder := getattr(column, "encoder", None))
        and any(any(_read_cells(encoder, [column.name], [table])[0]) for table in sources)
    }
    _check_can_tune(list(encoders.values()), sources, y)
    texts = [name for name, encoder in encoders.items() if encoder.modality == "text"]
    # The shortest first, so that a long body cannot push its title out of what is read.
    texts.sort(key=lambda name: sum(t.text(name).nbytes for t in sources if name in t))
    groups = [[name] for name in encoders if name not in texts] + ([texts] if texts else [])

    centre, scale = 0.0, 1.0
    if classes:
        present = np.unique(y)
        targets = (y[:, None] == present).astype(np.float32)
        classes = [classes[int(number)] for number in present]
    else:
        clipped = np.clip(y, *np.quantile(y, [CLIPPED_SHARE, 1 - CLIPPED_SHARE]))
        in_order = np.sort(clipped)  # so that the rows' order cannot change the sums' last bits
        centre, scale = float(in_order.mean()), float(in_order.std()) or 1.0
        targets = ((clipped[:, None] - centre) / scale).astype(np.float32)
    tuned = []
    for names in groups:
        cells, locate = _read_cells(encoders[names[0]], names, sources)
        network = fine_tune(encoders[names[0]], cells, targets, locate)
        tuned.append(
            TunedColumns(names, network, list(classes) if classes else None, centre, scale)
        )
    return tuned


def _check_can_tune(encoders: Sequence[Pretrained], sources: Sequence[Table], y: Array) -> None:
    flag = option("fine_tune")
    if not sources or np.ptp(y) == 0:
        raise InputError(
            f"{flag} learns from source rows with different labels, and there are none. Give "
            "such rows, or leave it out."
        )
    if not encoders:
        raise InputError(
            f"{flag} needs text with an encoder, or images, in the source. Add "
            f"{option_with('encoder', RECOMMENDED_TO_TUNE)} and perhaps {option('text')}, or "
            f"add {option('image')}."
        )
    if onnx := [encoder.name for encoder in encoders if encoder.onnx]:
        raise InputError(
            f"{flag} needs torch and safetensors weights, but {onnx[0]} runs on ONNX Runtime "
            f"here. Run `{INSTALL_TORCH}`, and give an encoder such as {RECOMMENDED_TO_TUNE}."
        )


def _read_cells(
    encoder: Pretrained, names: Sequence[str], tables: Sequence[Table]
) -> tuple[list[Cell | None], Locate]:
    """The network's input for each of the tables' rows, and where such a row is."""
    cells: list[Cell | None] = []
    for table in tables:
        if not (present := [name for name in names if name in table]):
            cells += [None] * len(table)
        elif encoder.modality == "image":
            cells += image_cells(table, present[0])
        else:
            rows = zip(*(table.text(name).to_pylist() for name in present), strict=True)
            cells += ["\n".join(filter(None, texts)) for texts in rows]
    starts = np.cumsum([0, *map(len, tables)])

    def locate(row: int) -> str:
        number = int(np.searchsorted(starts, row, "right")) - 1
        return tables[number].cell_location(row - int(starts[number]), names[0])

    return cells, locate

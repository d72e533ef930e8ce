"""Each row's main reasons, as further columns for the table of predictions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kccadaml.core.arrays import Matrix
from kccadaml.explain.shapley import Explainer


def reasons_table(
    explainer: Explainer, X: Matrix, classes: Sequence[str] | None, positive: int | None, count: int
) -> pa.Table:
    """`baseline`, the effects and `other` add up to the column that `explains` names.

    That is the value; the positive class's probability; or with none, the likeliest class's.
    """
    features, n_rows = explainer.feature_map, X.shape[0]
    explained, totals = np.zeros(n_rows, int), np.zeros(n_rows)
    names, values = np.full((2, count, n_rows), None, object)
    effects = np.zeros((count, n_rows))
    for row, found in enumerate(explainer.attribute(X)):
        (predictions,) = found.predictions
        output = predictions.argmax() if positive is None else positive
        explained[row], totals[row] = output, predictions[output]
        of_inputs, owners = found.effects[0, output], features.input_of[found.features]
        largest = np.argsort(-np.abs(of_inputs), kind="stable")[:count]
        for place, index in enumerate(largest[of_inputs[largest] != 0]):
            is_own = owners == found.inputs[index]
            names[place, row] = features.column_name(found.inputs[index])
            values[place, row] = features.value_text(found.features[is_own], found.values[is_own])
            effects[place, row] = of_inputs[index]
    baselines = explainer.baseline[0, explained]
    headers = [f"p_{name}" for name in classes] if classes else ["prediction"]
    precision = np.float32 if classes else np.float64  # that of the explained column
    columns = {
        "explains": pa.array(headers).take(explained),
        "baseline": pa.array(baselines.astype(precision)),
    }
    for place in range(count):
        columns[f"reason_{place + 1}"] = pa.array(names[place], pa.string())
        columns[f"value_{place + 1}"] = pa.array(values[place], pa.string())
        columns[f"effect_{place + 1}"] = pa.array(effects[place].astype(precision))
    other = totals - baselines - effects.sum(axis=0)
    return pa.table(columns | {"other": other.astype(precision)})

"""Score a saved model on newly labelled rows, in memory that does not grow with them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kccadaml.arrays import Array
from kccadaml.errors import InputError
from kccadaml.evidence.answers import Interval
from kccadaml.evidence.metrics import Judged
from kccadaml.evidence.verdict import KCCA_DAML, estimate, exact_interval
from kccadaml.model.model import Model
from kccadaml.responses import Classes, Number

AS_EXPECTED, WORSE, BETTER = "as expected", "worse than expected", "better than expected"
MOST_KEPT_CELLS = 200_000  # of predictions; past this, only the error is of every row


def evaluate(model: Model, blocks: Iterable[tuple[Array, Array]], name: str) -> dict[str, Any]:
    """`blocks` are labelled rows' outputs and labels. The result is plain JSON."""
    response = Classes(len(model.classes)) if model.classes else Number(0, 1)
    rng, most = np.random.default_rng(0), max(2000, MOST_KEPT_CELLS // response.n_outputs)
    kept, rows, loss = np.zeros((response.n_outputs + 2, 0)), 0, 0.0
    for outputs, y in blocks:
        misses = model.answering.answers(outputs) - y
        rows, loss = (
            rows + len(y),
            loss + float(np.sum(misses != 0 if model.classes else misses**2)),
        )
        kept = np.hstack([kept, np.vstack([outputs, y, rng.random(len(y))])])
        kept = kept[:, np.sort(np.argsort(kept[-1])[:most])]
    if not rows:
        raise InputError(
            f"{name} has no label in column {model.schema.label!r}. Label some rows, "
            "or use `kccadaml predict`."
        )
    outputs, y = kept[:-2], response.labels(kept[-2])
    result = estimate(
        response, Judged(outputs, model.answering.answers(outputs), y), np.ones(len(y))
    )
    if isinstance(model.answering, Interval):
        low, high = model.answering.bounds(outputs)
        result["coverage"] = 100 * float(np.mean((low <= y) & (y <= high)))
        result["error"] = (loss / rows) ** 0.5
    else:
        result["error"] = 100 * loss / rows
        result["low"], result["high"] = exact_interval(loss, rows)
    next(iter(result["metrics"].values())).update(
        value=result["error"], low=result["low"], high=result["high"]
    )
    foretold = model.evidence[model.evidence.get("method", KCCA_DAML)]
    expected = {key: foretold[key] for key in ("error", "low", "high")}
    return {**result, "rows": rows, "expected": expected, "verdict": _against(result, expected)}


def _against(found: dict[str, Any], expected: dict[str, Any]) -> str | None:
    if expected["error"] is None:
        return None
    low, high = (found["error"] if found[end] is None else found[end] for end in ("low", "high"))
    return WORSE if low > expected["high"] else BETTER if high < expected["low"] else AS_EXPECTED

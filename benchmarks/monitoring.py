"""What `evaluate` says of later rows with few labels or none, and which broken feeds it finds."""

import logging
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.common import data
from benchmarks.common.panels import BY_ENTITY, TUNING_ENTITIES
from benchmarks.common.real import HELD_OUT, TUNING
from benchmarks.common.running import error_ratio, over_tasks, print_table
from kccadaml import adapt
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.io.frames import from_frame
from kccadaml.model.evaluation import response_of

LABELS, ENTITIES, DRAWS, LATER_ROWS, BROKEN_COLUMNS = 30, 8, 5, 500, 6
HARMS = {"under 10%": (0, 1.1), "10% to 50%": (1.1, 1.5), "over 50%": (1.5, np.inf)}


def tables(name: str) -> tuple[pa.Table, pa.Table, dict[str, Any]]:
    real = {**REAL_TABLES, **BY_ENTITY}[name]
    options = {"label": real.label, "label_kind": real.label_kind}
    options |= {"group": real.columns.split(",")[1]} if name in BY_ENTITY else {}
    return *real.read(data.wheel(real.dataset)), options


def showing(rows: pa.Table, is_shown: Any) -> pa.Table:
    """The label is the first column."""
    return rows.set_column(0, rows.column_names[0], pc.if_else(is_shown, rows[0], None))


def levels(found: dict[str, Any]) -> np.ndarray:
    """(classes or 1, 3)."""
    figures = found["shares"].values() if "shares" in found else [found["mean"]]
    return np.array([[each[key] for key in ("value", "low", "high")] for each in figures])


def scores(found: dict[str, Any], truth: dict[str, Any], plain: float) -> dict[str, float]:
    (_, low, high), real = levels(found).T, levels(truth)[:, 0]
    return {
        "miss": abs(found["error"] - truth["error"]),
        "plain miss": abs(plain - truth["error"]),
        "error held": found["low"] <= truth["error"] <= found["high"],
        "level held": np.mean((low <= real) & (real <= high)),
    }


def with_few_labels(
    model: Any, rows: pa.Table, group: str | None, rng: Any
) -> dict[str, list[Any]]:
    truth, blank = model.evaluate(rows), showing(rows, np.zeros(len(rows), bool))
    results = {"no label": [scores(model.evaluate(blank), truth, truth["expected"]["error"])]}
    for seed in range(DRAWS):
        if group:
            drawn = rng.permutation(np.unique(rows[group]))[:ENTITIES]
            ways = {
                f"{ENTITIES} whole entities": model.evaluate(
                    showing(rows, np.isin(rows[group], drawn))
                )
            }
        else:
            asked = model.suggest(blank, LABELS, seed=seed)
            filled = rows[0].take(asked["row"].cast("i8").to_numpy() - 1)
            asked = asked.set_column(asked.num_columns - 1, rows.column_names[0], filled)
            ways = {
                f"{LABELS} at random": model.evaluate(
                    showing(rows, rng.permutation(len(rows)) < LABELS)
                ),
                f"{LABELS} from `suggest`": model.evaluate(blank, labels=asked),
            }
        for way, found in ways.items():
            if "labelled_error" in found:
                results.setdefault(way, []).append(
                    scores(found, truth, found["labelled_error"]["value"])
                )
    return results


def broken_feeds(model: Any, rows: pa.Table, rng: Any) -> list[tuple[float, bool]]:
    """For each fault, the factor by which it raises the loss, and whether no label shows it."""

    def loss(table: pa.Table) -> float:
        cells, response = from_frame(table), response_of(model.schema)
        predictions = model.output_rule.adjusted(
            model.predictor.predict(model.schema.encode(cells)[0])
        )
        return float(
            response.squared_losses(
                predictions, response.cast_labels(model.schema.known_labels(cells))
            ).mean()
        )

    usual, results = loss(rows), []
    for name in rng.permutation(model.schema.names)[:BROKEN_COLUMNS].tolist():
        cells = rows[name].to_numpy()
        faults = [np.repeat(cells[:1], len(cells)), [None] * len(cells)]
        faults += [0 * cells, 100 * cells] if cells.dtype.kind in "fi" else []
        for fault in faults:
            broken = rows.drop_columns(name).append_column(name, pa.array(fault))
            decision = model.evaluate(broken.drop_columns(rows.column_names[0]))["decision"]
            results.append((loss(broken) / usual, decision["action"] == "mend"))
    return results


def measure(name: str, seed: int) -> dict[str, Any]:
    """The model knows two thirds of the source. Later rows are the rest of it, and the target."""
    logging.disable()
    (source, target, options), rng = tables(name), np.random.default_rng(seed)
    group = options.get("group")
    units = source[group].to_numpy() if group else np.arange(len(source))
    is_later = np.isin(units, rng.permutation(np.unique(units))[::3])
    model = adapt(source.filter(~is_later), jobs=1, **options).model
    same, shifted = source.filter(is_later), target
    if not group:
        same, shifted = (t.take(rng.permutation(len(t))[:LATER_ROWS]) for t in (same, shifted))
    truth = model.evaluate(same)
    expected = truth["expected"]
    blind = [model.evaluate(t.drop_columns(options["label"])) for t in (same, shifted)]
    return {
        "ways": [with_few_labels(model, rows, group, rng) for rows in (same, shifted)],
        "faults": [] if group else broken_feeds(model, same, rng),
        "old rows alone: the expected interval held": expected["low"]
        <= truth["error"]
        <= expected["high"],
        "a sound feed was called broken": blind[0]["decision"]["action"] == "mend",
        "the shifted rows' feed was called broken": blind[1]["decision"]["action"] == "mend",
    }


def main() -> None:
    panels = [name for name in BY_ENTITY if name not in TUNING_ENTITIES]
    results = over_tasks(measure, 2, [*HELD_OUT, *panels], [*TUNING, *TUNING_ENTITIES])
    runs, by_way = [run for each in results.values() for run in each], dict[str, list[Any]]()
    for each in results.values():
        ways = [way for run in each for way in run["ways"]]
        for name in ways[0]:
            found = [list(draw.values()) for way in ways for draw in way.get(name, [])]
            by_way.setdefault(name, []).append(np.mean(found, axis=0))
    rows = []
    for name, tasks in by_way.items():
        miss, plain, *held = np.array(tasks).T
        rows.append([name, error_ratio(miss, plain, floor=0), *(f"{h.mean():.0%}" for h in held)])
    print_table(["Labels", "Miss ÷ the plain answer's", "Error held", "Level held"], rows)
    factors, named = np.array([fault for run in runs for fault in run["faults"]]).T
    bands = {
        name: named[(low <= factors) & (factors < high)] for name, (low, high) in HARMS.items()
    }
    print_table(
        ["Loss added", "Faults", "Found"],
        [[k, len(v), f"{v.mean():.0%}"] for k, v in bands.items()],
    )
    events = [[key, sum(run[key] for run in runs)] for key in list(runs[0])[2:]]
    print_table(["Event", f"Fits of {len(runs)}"], events)


if __name__ == "__main__":
    main()

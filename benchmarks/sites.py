"""One fit for many sites, on tables that you supply; and its time with 20 and with 500 sites.

Each Parquet file in the folder has the columns `site` and `label`. A quarter of the sites are the
source, and an eighth are new. The others have from 0 to 40 labels.
"""

import argparse
import logging
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.common.running import error_ratio, fastest, print_table
from kccadaml import adapt
from kccadaml.core.arrays import Array
from kccadaml.io.frames import from_frame
from kccadaml.model.model import Model

LABELS, SEEDS, MORE_LABELS = (0, 5, 10, 20, 40), (2, 3), 60
KINDS = ("new", "no label", "5 or 10", "20 or 40")
LOSSES = {
    "the site as a plain category": ("site", "category"),
    "no site column": ("site", "ignored"),
    "no site column, where the column is shuffled": ("shuffled", "ignored"),
    f"{MORE_LABELS} more random labels, where they are suggested": ("suggested", "random"),
}


def _draw(table: pd.DataFrame, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Masks of the source's rows, the new sites' rows and the labelled target rows."""
    names, sites = rng.permutation(np.unique(table["site"])), table["site"].to_numpy()
    old, rest = np.split(names, [len(names) // 4])
    new, seen = np.split(rest, [len(names) // 8])
    is_labelled = np.zeros(len(table), bool)
    for name, count in zip(seen, cycle(LABELS)):
        is_labelled[rng.permutation(np.flatnonzero(sites == name))[:count]] = True
    return np.isin(sites, old), np.isin(sites, new), is_labelled


def _outputs(model: Model, rows: pd.DataFrame) -> Array:
    """No batch is refused."""
    return model.outputs_for_features(model.schema.encode(from_frame(rows))[0])


def _row_losses(result: Any, rows: pd.DataFrame, as_error: bool = False) -> Array:
    y, model = rows["label"].to_numpy(), result.model
    predicted = model.output_rule.point_predictions(outputs := _outputs(model, rows))
    if not model.classes:
        return np.asarray((predicted - y) ** 2)
    is_true = np.array(model.classes)[:, None] == y
    if as_error:
        return np.asarray(100.0 * ~is_true[predicted, np.arange(len(y))])
    return np.asarray(((outputs - is_true) ** 2).sum(axis=0))


def measure(path: Path, seed: int) -> dict[str, float]:
    logging.disable()
    table, rng = pd.read_parquet(path), np.random.default_rng(seed)
    old, new, is_labelled = _draw(table, rng)
    kind, target = "number" if table["label"].dtype.kind == "f" else "classes", ~old & ~new

    def fit(rows: pd.DataFrame, shown: Array = is_labelled, **options: Any) -> Any:
        given = rows.assign(label=rows["label"].where(shown))[target]
        return adapt(rows[old], given, label="label", label_kind=kind, jobs=1, **options)

    hidden, shuffled = ~old & ~is_labelled, table.assign(site=rng.permutation(table["site"]))
    fits = {"site": fit(table, site="site"), "category": fit(table)}
    fits["ignored"] = fit(table, ignore="site")
    found = {name: _row_losses(each, table[hidden]).mean() for name, each in fits.items()}
    found["shuffled"] = _row_losses(fit(shuffled, site="site"), shuffled[hidden]).mean()
    suggested = np.array(fits["site"].suggest(MORE_LABELS).iloc[:, 0], int) - 1
    at_random = rng.permutation(np.flatnonzero(target & hidden))[:MORE_LABELS]
    more = {"suggested": np.flatnonzero(target)[suggested], "random": at_random}
    left = np.setdiff1d(np.flatnonzero(target & hidden), np.concatenate(list(more.values())))
    for name, rows in more.items():
        shown = is_labelled | np.isin(np.arange(len(table)), rows)
        found[name] = _row_losses(fit(table, shown, site="site"), table.iloc[left]).mean()

    def error(result: Any, rows: Array) -> float:
        mean = _row_losses(result, table[rows], as_error=True).mean()
        return float(np.sqrt(mean) if result.classes is None else mean)

    for name in ("site", "category"):
        expected = fits[name].evidence["adapted"]["error"] or np.nan
        found[f"expected {name}"] = expected / error(fits[name], target & hidden)
    result, sites = fits["site"], table["site"].to_numpy()
    counts = table["site"].map(table["site"][is_labelled].value_counts()).fillna(0).to_numpy()
    kinds = np.where(new, 0, np.digitize(counts, [0, 1, 11]))
    for number, name in enumerate(KINDS):
        rows, evidence = hidden & (kinds == number), result.evidence
        said = {site: evidence["segments"].get(site, evidence["new_site"]) for site in sites[rows]}
        real = {site: error(result, rows & (sites == site)) for site in said}
        found[f"held {name}"] = np.mean([s["low"] <= real[n] <= s["high"] for n, s in said.items()])
        if result.classes is None:
            low, high = result.model.output_rule.bounds(_outputs(result.model, table[rows]))
            found[f"covered {name}"] = table["label"][rows].between(low, high).mean()
    return found


def seconds(n_sites: int) -> list[float]:
    """To fit 10,000 source and 10,000 target rows with 400 labels, and to predict the target."""
    logging.disable()
    rng, count = np.random.default_rng(0), 20_000
    X, sites = rng.normal(size=(count, 12)), rng.integers(n_sites, size=count)
    y = X[:, 0] + np.abs(X[:, 1]) + rng.normal(size=n_sites)[sites] + rng.normal(size=count)
    rows = pd.DataFrame(X).add_prefix("x").assign(site=sites, label=y)
    old, new = rows[: count // 2], rows[count // 2 :]
    new = new.assign(label=new["label"].where(np.arange(len(new)) < 400))
    to_fit, result = fastest(lambda: adapt(old, new, label="label", site="site", jobs=1), 2)
    plain = fastest(lambda: adapt(old, new, label="label", ignore="site", jobs=1), 1)[0]
    return [to_fit, fastest(result.predict)[0], plain]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.parquet"))
    jobs = (delayed(measure)(path, seed) for path in paths for seed in SEEDS)
    runs = pd.DataFrame(Parallel(n_jobs=-1)(jobs))
    ratios = [[name, f"{error_ratio(runs[a], runs[b], 0):.3f}"] for name, (a, b) in LOSSES.items()]
    print_table(["Our loss ÷ that with", "Ratio"], ratios)
    shares = [
        [kind, *(f"{runs[f'{k} {kind}'].mean():.0%}" for k in ("held", "covered"))]
        for kind in KINDS
    ]
    print_table(["Site", "Its error's 95% interval held", "Its 90% intervals covered"], shares)
    expected = np.exp(np.log(runs[["expected site", "expected category"]]).mean())
    print_table(["Expected ÷ real error: with --site", "with no flag"], [expected.tolist()])
    times = [[count, *seconds(count)] for count in (20, 500)]
    print_table(["Sites", "Seconds to fit", "To predict", "To fit with no site"], times)


if __name__ == "__main__":
    main()

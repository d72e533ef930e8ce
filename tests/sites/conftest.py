from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from kccadaml import adapt

NOISE = {0: 2.0, 10: 4.0, 20: 2.0, 40: 1.0}  # by a site's labels: the busy ones are quiet


def hospitals(n_sites=22, rows=120, spread=4.0, labels=tuple(NOISE), seed=0):
    """Four sites are the source, and the last two are new. `truth` has every label."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(n_sites), rows)
    counts = np.array([count for count, _ in zip(cycle(labels), range(n_sites))])
    noise = np.array([NOISE.get(count, 2.0) for count in counts])
    a, b, c = rng.normal(size=(3, len(site)))
    y = 5 * a + 2 * np.abs(b) + rng.normal(0, spread, n_sites)[site]
    y += noise[site] * rng.normal(size=len(site))
    truth = pd.DataFrame({"a": a, "b": b, "c": c, "hospital": [f"H{n}" for n in site], "y": y})
    is_old, is_new = site < 4, site >= n_sites - 2
    is_shown = np.tile(rng.permutation(rows), n_sites) < counts[site]
    return SimpleNamespace(
        old=truth[is_old],
        target=truth.assign(y=truth.y.where(is_shown))[~is_old & ~is_new],
        hidden=truth[~is_old & ~is_new & ~is_shown],
        new=truth[is_new],
    )


def as_classes(task):
    def cut(y):
        return pd.cut(y, [-np.inf, -1, 4, np.inf], labels=["low", "mid", "high"]).astype(object)

    return SimpleNamespace(**{k: rows.assign(y=cut(rows.y)) for k, rows in vars(task).items()})


def rmse(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows.y) ** 2)))


@pytest.fixture(scope="session")
def fitted():
    task = hospitals()
    return task, adapt(task.old, task.target, label="y", site="hospital")

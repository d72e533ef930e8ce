import numpy as np
import pandas as pd
import pytest

from kccadaml import adapt, load_model


def bookings(count, seed, shift=0.0, number=False):
    """`shift` moves the label and no column, so only labels can show it. `shop` is no feature."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "booking": [f"B{seed}-{n:05}" for n in range(count)],
            "lead_time": rng.normal(100, 20, count).round(3),
            "price": rng.uniform(40, 120, count).round(2),
            "deposit": rng.choice(["none", "paid"], count, p=[0.7, 0.3]),
            "colour": rng.choice(["red", "blue"], count),
        }
    )
    signal = (table.lead_time - 100) / 10 + (table.price - 80) / 30 + 4 * (table.deposit == "paid")
    signal += shift - 2 + rng.logistic(size=count)
    return table.assign(y=signal + 20 if number else np.where(signal > 0, "yes", "no"))


def showing(rows, count, seed=0):
    """With so many labels, at random."""
    return rows.assign(y=rows.y.where(np.random.default_rng(seed).permutation(len(rows)) < count))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Of classes and of a number, by whether it is a number."""
    folder = tmp_path_factory.mktemp("watched")
    for number in (False, True):
        adapt(bookings(2000, 0, number=number), label="y", model=folder / f"{number}.kcca")
    return {number: load_model(folder / f"{number}.kcca") for number in (False, True)}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

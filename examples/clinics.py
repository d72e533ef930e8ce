"""Write made-up clinic visits for docs/sites.md: python examples/clinics.py FOLDER"""

import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

rng = np.random.default_rng(0)
TOWNS = [
    "Alder",
    "Birch",
    "Cedar",
    "Elm",
    "Fir",
    "Hazel",
    "Larch",
    "Maple",
    "Oak",
    "Pine",
    "Rowan",
    "Willow",
    "Yew",
]
NUMBERS = iter(10_000 + rng.permutation(90_000))


def visits(clinic: str, count: int, n_labels: int) -> pa.Table:
    """Each clinic has its own usual wait, pace and disorder."""
    usual, pace, disorder = rng.normal(40, 8), rng.normal(3, 0.5), 6 * rng.lognormal(0, 0.35)
    queue, staff = rng.poisson(6, count), rng.integers(2, 7, count)
    urgency = rng.choice(["routine", "urgent"], count, p=[0.8, 0.2])
    wait = usual + pace * queue - 3 * staff - 12 * (urgency == "urgent")
    wait = (wait + disorder * rng.normal(size=count)).clip(0).round(1)
    return pa.table(
        {
            "visit": [f"V{next(NUMBERS)}" for _ in range(count)],
            "clinic": [clinic] * count,
            "hour": rng.uniform(8, 18, count).round(2),
            "queue": queue,
            "staff": staff,
            "urgency": urgency,
            "wait": pa.array(wait, mask=rng.permutation(count) >= n_labels),
        }
    )


def main(folder: Path) -> None:
    joining = zip(TOWNS[3:-1], cycle([40, 20, 0, 10, 5]))
    tables = {
        "pilot": [visits(clinic, 300, 300) for clinic in TOWNS[:3]],
        "rollout": [visits(clinic, 200, n_labels) for clinic, n_labels in joining],
        "newcomer": [visits(TOWNS[-1], 200, 40)],
    }
    folder.mkdir()
    for name, parts in tables.items():
        pyarrow.csv.write_csv(pa.concat_tables(parts), folder / f"{name}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
